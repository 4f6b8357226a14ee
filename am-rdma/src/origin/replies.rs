//! Reading the replies to an origin's requests.

use shm::Message;

use super::operations::Stage;
use super::plan::Method;
use super::{State, Work};
use crate::wire::{Reply, Ticket, reply};
use crate::{Error, Malformed};

impl<O, T> State<O, T> {
    #[inline(always)]
    pub(super) fn read_reply(
        &mut self,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Result<(), Malformed> {
        let Reply { ticket, value } = bytes.take().ok_or(Malformed)?;
        let operation =
            self.operations.get(ticket).filter(|held| held.to == from).ok_or(Malformed)?;
        let peer = &mut self.peers[from.index()];
        peer.patience.reset();
        let unsettled = (operation.work.bytes() - operation.settled) as u64;
        match (tag, &mut operation.work, operation.stage) {
            (reply::DONE, Work::Put(_) | Work::Atomic(_, None), Stage::Asked) => {
                self.complete(ticket, Ok(()))
            }
            (reply::DONE, Work::Atomic(atomic, Some(result)), Stage::Asked) => {
                atomic.store(value, result);
                self.complete(ticket, Ok(()));
            }
            (reply::DATA, Work::Get(sink), Stage::Asked | Stage::Offered { .. })
                if bytes.len() as u64 <= unsettled =>
            {
                self.policy.chunks.store(sink, value, bytes).ok_or(Malformed)?;
                self.settle(ticket, bytes.len(), true);
            }
            (reply::COPIED, _, Stage::Offered { .. }) if value <= unsettled => {
                self.settle(ticket, value as usize, true);
            }
            (reply::UNABLE, work, Stage::Offered { .. }) if value <= unsettled => {
                peer.knowledge.note_unable(work.direction());
                self.settle(ticket, value as usize, false);
            }
            (reply::FAILED, _, Stage::Asked) => {
                self.complete(ticket, Err(Error::from_code(value).ok_or(Malformed)?));
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// Accounts for `bytes` of a transfer. Once all are, neither side touches it any more.
    #[inline(always)]
    pub(super) fn settle(&mut self, ticket: Ticket, bytes: usize, were_copied: bool) {
        let Some(operation) = self.operations.get(ticket) else { return };
        operation.settled += bytes;
        if let Stage::Offered { spoiled, .. } = &mut operation.stage {
            *spoiled |= !were_copied;
        }
        if operation.settled < operation.work.bytes() {
            return;
        }
        if let Stage::Offered { method: Method::Split, share, .. } = operation.stage {
            self.peers[operation.to.index()].knowledge.note_help(!share.is_all_taken());
        }
        if let Stage::Offered { spoiled: true, .. } = operation.stage {
            (operation.stage, operation.settled) = (Stage::Sending(0), 0);
            self.peers[operation.to.index()].unsent.push_back(ticket);
        } else {
            self.complete(ticket, Ok(()));
        }
    }
}
