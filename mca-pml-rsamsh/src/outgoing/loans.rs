//! Eager messages that lie in the arena. Their sender waits a moment for the receiver to copy them from there, and
//! else recalls the loan and sends them as usual. Until it is copied, no receive or probe can see a loan.

use engine::{Chunks, entry};
use opal::pml::request::Pending;
use shm::{Arena, Offers, PeerId};

use super::{Message, Outgoing, Owner, Send, Stage};

/// After a recall, so many messages to that peer go without a loan.
const UNLENT: u32 = 32;

impl Outgoing {
    #[inline(always)]
    pub fn would_lend(&mut self, arena: &Arena, message: &Message) -> bool {
        Chunks::is_worth_lending(message.len)
            && message.is_blocking
            && message.to != PeerId::OWN
            && arena.holds(message.address(), message.len)
            && self.encoder.is_eager(message)
            && !self.has_queued(message.to)
            && self.sends.vacant_key() < Offers::LEN
            && {
                let unlent = &mut entry(&mut self.backlogs, message.to).unlent;
                std::mem::replace(unlent, unlent.saturating_sub(1)) == 0
            }
    }

    /// Takes over a send that [`Self::would_lend`]. Returns its key and serial, unless there was no room to lend it.
    pub fn lend(&mut self, message: Message, request: Pending) -> Option<(usize, u64)> {
        self.last_serial += 1;
        let (key, owner) = (self.sends.vacant_key(), Owner::Request(request));
        let Ok(offer) = self.encoder.lend(&message, key, self.last_serial) else {
            self.keep(message, owner);
            return None;
        };
        self.sends.insert(Send { message, stage: Stage::Offered(offer), owner });
        Some((key, offer.serial))
    }

    /// Queues a send that has been lent, unless its receiver has begun to copy it.
    pub fn recall(&mut self, (key, serial): (usize, u64)) {
        if self.offers.decide(key, serial) {
            self.sends[key].stage = Stage::Queued;
            let backlog = self.backlog(self.sends[key].message.to);
            backlog.queued.push_back(key);
            backlog.unlent = UNLENT;
        }
    }
}
