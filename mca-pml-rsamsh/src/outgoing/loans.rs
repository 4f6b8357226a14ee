//! Eager messages that lie in the arena. Their sender waits a moment for the receiver to copy them from there, and
//! else recalls the loan and sends them as usual. Until it is copied, no receive or probe can see a loan.

use opal::pml::request::Pending;
use policy::tuning;
use shm::{Arena, PeerId, entry};

use super::{Message, Outgoing, Owner, Send, Stage};
use crate::wire::Serial;

impl Outgoing {
    #[inline(always)]
    pub fn would_lend(&mut self, arena: &Arena, message: &Message) -> bool {
        policy::is_zero_copy(message.len)
            && message.is_blocking
            && message.to != PeerId::OWN
            && arena.holds(message.address(), message.len)
            && self.may_go_now(message)
            && self.serials.has_word()
            && {
                let unlent = entry(&mut self.unlent, message.to);
                std::mem::replace(unlent, unlent.saturating_sub(1)) == 0
            }
    }

    /// Takes over a send that [`Self::would_lend`]. Returns its key and serial, unless there was no room to lend it.
    pub fn lend(&mut self, message: Message, request: Pending) -> Option<(usize, Serial)> {
        let (key, serial, owner) =
            (self.sends.vacant_key(), self.serials.take(), Owner::Request(request));
        let Ok(offer) = self.encoder.lend(&message, key, serial) else {
            self.serials.give_back(serial);
            self.keep(message, owner);
            return None;
        };
        self.sends.insert(Send { message, stage: Stage::Offered(offer), owner });
        Some((key, serial))
    }

    /// Queues a send that has been lent, unless its receiver has begun to copy it.
    pub fn recall(&mut self, (key, serial): (usize, Serial)) {
        if serial.decide(&self.serials.rts_table) == Some(true) {
            self.serials.give_back(serial);
            self.sends[key].stage = Stage::Queued;
            let to = self.sends[key].message.to;
            self.queued.push_back(to, key);
            *entry(&mut self.unlent, to) = tuning::SENDS_WITHOUT_ZERO_COPY;
        }
    }
}
