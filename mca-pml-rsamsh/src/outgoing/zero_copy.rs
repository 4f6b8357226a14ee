//! Zero-copy sends: blocking eager sends whose data lies in the arena, which the receiver has mapped.
//!
//! The sender waits up to the parameter `patience` for the receiver to copy the data from there. After that it recalls
//! the send, and sends the data through the ring as usual. No receive or probe sees the message until it has been
//! copied, so a recall never undoes a match.

use policy::tuning;
use shm::{Arena, PeerId, entry};

use super::{Outgoing, OutgoingMessage, Owner, PendingSend, Stage};
use crate::open_mpi::Pending;
use crate::wire::Serial;

/// Identifies a send whose `ZERO_COPY` record has gone, for [`Outgoing::recall`].
#[derive(Clone, Copy)]
pub struct ZeroCopySend {
    key: usize,
    serial: Serial,
}

impl Outgoing {
    /// Whether `message` is to go zero-copy. Each send that otherwise qualifies also counts down the pause that a
    /// recall has started for its peer.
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

    /// Starts a send for which [`Self::may_go_zero_copy`] held. If the ring has no room for the record, the message
    /// joins the backlog as a plain eager send, and the result is `None`.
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
        self.insert(PendingSend { message, stage: Stage::RtsSent(rts), owner, lease: None });
        Some(ZeroCopySend { key, serial })
    }

    /// Turns a zero-copy send into a queued eager send, unless the receiver has begun to copy it. The next
    /// `SENDS_WITHOUT_ZERO_COPY` sends to that peer then skip zero-copy, since the peer is probably computing.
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
