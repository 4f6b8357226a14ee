//! `MPI_Cancel` for sends. An RTS that has a word in the RTS table is cancelled with no help from its receiver.

use shm::PeerId;

use super::{Outgoing, Owner, PendingSend, Stage};
use crate::open_mpi::Request;
use crate::wire::ControlMessage;

impl Outgoing {
    /// Cancels the send of `request` if none of it has gone, or if its RTS has not been matched. Otherwise it does
    /// nothing, and the send completes as usual.
    pub fn cancel(&mut self, request: Request<'_>) {
        let key = request.key();
        let Some(PendingSend { message, stage, owner: Owner::Request(pending), .. }) =
            self.sends.get(key)
        else {
            return;
        };
        match (*stage, message.to) {
            _ if pending.request() != request => {}
            // Finding the key in the backlog would take a linear search. So the send only loses its owner, and is
            // dropped when it comes to either end of the backlog.
            (Stage::Queued, to) if !message.is_begun => {
                let owner = std::mem::replace(&mut self.sends[key].owner, Owner::Nobody);
                self.sends[key].lease = None;
                self.end_cancelled(owner);
                while let Some(&last) = self.queued.back(to)
                    && let Owner::Nobody = self.sends[last].owner
                {
                    self.queued.pop_back(to);
                    self.remove(last);
                }
            }
            (Stage::RtsSent(rts), to) => {
                let is_cancelled = rts.serial.decide(&self.serials.rts_table);
                // An RTS without a word (`None`) stands until the receiver answers the CANCEL with a CANCEL_ACK.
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

    /// Completes the send `key` as cancelled. `None` means that no such send awaits an answer from this peer.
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
