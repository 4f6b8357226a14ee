//! Eager messages that lie in the arena. Their sender waits a moment for the receiver to copy them from there, and
//! else recalls the loan and sends them as usual. Until it is copied, no receive or probe can see a loan.

use policy::tuning;
use shm::{Arena, PeerId, entry};

use super::{Outgoing, OutgoingMessage, Owner, PendingSend, Stage};
use crate::open_mpi::Pending;
use crate::wire::Serial;

/// A zero-copy send whose receiver has been told of it.
#[derive(Clone, Copy)]
pub struct ZeroCopySend {
    key: usize,
    serial: Serial,
}

impl Outgoing {
    #[inline(always)]
    pub fn may_go_zero_copy(&mut self, arena: &Arena, message: &OutgoingMessage) -> bool {
        policy::is_zero_copy(message.len)
            && message.is_blocking
            && message.to != PeerId::OWN
            && arena.holds(message.address(), message.len)
            && self.may_go_now(message)
            && self.serials.has_word()
            && {
                let zero_copy_pauses = entry(&mut self.zero_copy_pauses, message.to);
                std::mem::replace(zero_copy_pauses, zero_copy_pauses.saturating_sub(1)) == 0
            }
    }

    /// Takes over a send that [`Self::may_go_zero_copy`]. Returns its key and serial, unless there was no room to lend it.
    pub fn start_zero_copy(
        &mut self,
        message: OutgoingMessage,
        request: Pending,
    ) -> Option<ZeroCopySend> {
        let (key, serial, owner) =
            (self.sends.vacant_key(), self.serials.take(), Owner::Request(request));
        let Ok(rts) = self.encoder.send_zero_copy(&message, key, serial) else {
            self.serials.give_back(serial);
            self.keep(message, owner);
            return None;
        };
        self.sends.insert(PendingSend { message, stage: Stage::RtsSent(rts), owner });
        Some(ZeroCopySend { key, serial })
    }

    /// Queues a send that has been lent, unless its receiver has begun to copy it.
    pub fn recall(&mut self, ZeroCopySend { key, serial }: ZeroCopySend) {
        if serial.decide(&self.serials.rts_table) == Some(true) {
            self.serials.give_back(serial);
            self.sends[key].stage = Stage::Queued;
            let to = self.sends[key].message.to;
            self.queued.push_back(to, key);
            *entry(&mut self.zero_copy_pauses, to) = tuning::SENDS_WITHOUT_ZERO_COPY;
        }
    }
}
