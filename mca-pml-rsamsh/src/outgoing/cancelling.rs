//! Cancelling sends, and the words by which an offer is withdrawn with no help from its receiver.

use shm::PeerId;

use super::{Outgoing, Owner, PendingSend, Stage};
use crate::open_mpi::Request;
use crate::wire::ControlMessage;

impl Outgoing {
    /// Cancels the send of `request`, if none of it has gone or its receiver has yet to match it.
    pub fn cancel(&mut self, request: Request<'_>) {
        let key = request.key();
        let Some(PendingSend { message, stage, owner: Owner::Request(pending) }) =
            self.sends.get(key)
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
            (Stage::RtsSent(rts), to) => {
                let is_cancelled = rts.serial.decide(&self.serials.rts_table);
                // An offer without a word stands until its receiver says that it has dropped it.
                if is_cancelled != Some(false) {
                    self.send_control(to, ControlMessage::Cancel(rts));
                }
                if is_cancelled == Some(true) {
                    self.end_as_cancelled(to, key);
                }
            }
            _ => {}
        }
    }

    /// Ends a send as cancelled. It fails if there is no such offer.
    pub fn end_as_cancelled(&mut self, from: PeerId, key: usize) -> Option<()> {
        self.awaiting_answer(from, key)?;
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
