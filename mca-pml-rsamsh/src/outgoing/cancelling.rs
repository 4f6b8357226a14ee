//! Cancelling sends, and the words by which an offer is withdrawn with no help from its receiver.

use opal::pml::request::Request;
use shm::{PeerId, RtsTable};

use super::{Outgoing, Owner, Send, Stage};
use crate::wire::{Control, Serial};

/// Hands out the words of this process's table.
pub struct Serials {
    pub rts_table: RtsTable,
    last: Serial,
    /// The words from here on have never been used, and so take no memory.
    unused: usize,
    free: Vec<usize>,
}

impl Serials {
    pub fn new(rts_table: RtsTable) -> Self {
        Self { rts_table, last: Serial::NONE, unused: 0, free: Vec::new() }
    }

    /// Whether the next serial will have a word.
    pub fn has_word(&self) -> bool {
        !self.free.is_empty() || self.unused < RtsTable::LEN
    }

    pub fn take(&mut self) -> Serial {
        if self.free.is_empty() && self.has_word() {
            self.free.push(self.unused);
            self.unused += 1;
        }
        self.last = self.last.next(self.free.pop());
        self.last
    }

    /// For one whose offer has been settled, or never went.
    pub fn give_back(&mut self, serial: Serial) {
        self.free.extend(serial.word());
    }
}

impl Outgoing {
    /// Cancels the send of `request`, if none of it has gone or its receiver has yet to match it.
    pub fn cancel(&mut self, request: Request<'_>) {
        let key = request.key();
        let Some(Send { message, stage, owner: Owner::Request(pending) }) = self.sends.get(key)
        else {
            return;
        };
        match (*stage, message.to) {
            _ if pending.request() != request => {}
            // Its key stays in the backlog until that gets to it, since a search would take long.
            (Stage::Queued, to) if !message.is_begun => {
                let owner = std::mem::replace(&mut self.sends[key].owner, Owner::Nobody);
                self.end_cancelled(owner);
                while let Some(&last) = self.queued.back(to)
                    && let Owner::Nobody = self.sends[last].owner
                {
                    self.queued.pop_back(to);
                    self.sends.remove(last);
                }
            }
            (Stage::Offered(offer), to) => {
                let is_withdrawn = offer.serial.decide(&self.serials.rts_table);
                // An offer without a word stands until its receiver says that it has dropped it.
                if is_withdrawn != Some(false) {
                    self.send_control(to, Control::Withdrawn(offer));
                }
                if is_withdrawn == Some(true) {
                    self.note_dropped(to, key);
                }
            }
            _ => {}
        }
    }

    /// Ends a send as cancelled. It fails if there is no such offer.
    pub fn note_dropped(&mut self, from: PeerId, key: usize) -> Option<()> {
        self.offered(from, key)?;
        let owner = self.remove(key).owner;
        self.end_cancelled(owner);
        Some(())
    }

    fn end_cancelled(&mut self, owner: Owner) {
        if let Owner::Request(pending) = owner {
            self.requests.cancel(pending);
        }
    }
}
