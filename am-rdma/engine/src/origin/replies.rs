//! Reads the replies to an origin's requests, and checks each against the stage of its operation.

use kernels::Action;
use policy::Chunks;
use shm::{Message, Refused, Source};

use super::operations::{Operation, Stage};
use super::state::State;
use crate::channel::Outlet;
use crate::fault::{Fault, Malformed};
use crate::task::{Kind, Task};
use crate::wire::{Reply, reply};

impl<T: Task> Operation<T> {
    /// Stores fetched `bytes` at `offset` of the task's output. More bytes than the operation still awaits are
    /// malformed.
    #[inline(always)]
    fn store(&mut self, offset: usize, bytes: Source<'_>, chunks: Chunks) -> Result<(), Malformed> {
        let len = self.task.request().len;
        if bytes.len() > len - self.settled {
            return Err(Malformed);
        }
        self.task
            .output(
                offset,
                bytes,
                #[inline(always)]
                |mut sink, bytes| sink.put_maybe_uncached(bytes, chunks.is_uncached(len)),
            )
            .ok_or(Malformed)
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Handles `DONE` and `DATA`, the replies of the fast path, and passes other kinds to [`Self::read_rare_reply`].
    #[inline(always)]
    pub(super) fn read_reply(
        &mut self,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Result<(), Malformed> {
        let Reply { ticket, value } = bytes.take().ok_or(Malformed)?;
        let Some(operation) = self.operations.get(ticket).filter(|held| held.to == from) else {
            // Each part of a refused operation gets a `FAILED`, and the first of those has already completed it.
            return if tag == reply::FAILED { Ok(()) } else { Err(Malformed) };
        };
        self.peers[from.index()].patience.reset();
        let task = &mut operation.task;
        match (tag, operation.stage) {
            (reply::DONE, Stage::Asked) => {
                match task.request().kind {
                    Kind::Word(word) if word.action.fetches => word.with_bytes(
                        value,
                        #[inline(always)]
                        |bytes| {
                            task.output(0, bytes, |mut sink, bytes| sink.put(bytes))
                                .ok_or(Malformed)
                        },
                    )?,
                    Kind::Put | Kind::Word(_) | Kind::Vector(Action { fetches: false, .. }) => {}
                    _ => return Err(Malformed),
                }
                self.complete(ticket, Ok(()));
                Ok(())
            }
            (reply::DATA, Stage::Asked | Stage::Shared { .. })
                if matches!(task.request().kind, Kind::Get) =>
            {
                operation.store(value as usize, bytes, self.tuner.chunks)?;
                self.settle(ticket, bytes.len(), Ok(()));
                Ok(())
            }
            _ => self.read_rare_reply(tag, Reply { ticket, value }, bytes),
        }
    }

    /// Handles all other replies, out of line so that the polling loop stays small.
    #[inline(never)]
    fn read_rare_reply(
        &mut self,
        tag: u8,
        Reply { ticket, value }: Reply,
        bytes: Source<'_>,
    ) -> Result<(), Malformed> {
        let operation = self.operations.get(ticket).ok_or(Malformed)?;
        let unsettled = operation.task.request().len - operation.settled;
        match (tag, operation.task.request().kind, operation.stage) {
            (_, _, Stage::Dma) => return self.read_dma_reply(tag, Reply { ticket, value }),
            (reply::NEXT, Kind::Call(_), Stage::Asked) => {
                operation
                    .task
                    .output(0, bytes, |mut sink, bytes| sink.put(bytes))
                    .ok_or(Malformed)?;
                self.complete(ticket, Ok(()));
            }
            (reply::NEXT, Kind::Get | Kind::Vector(_), Stage::Sending(_) | Stage::Asked) => {
                operation.store(operation.settled, bytes, self.tuner.chunks)?;
                self.settle(ticket, bytes.len(), Ok(()));
            }
            (reply::COPIED, _, Stage::Shared { .. }) if value as usize <= unsettled => {
                self.settle(ticket, value as usize, Ok(()));
            }
            (reply::UNABLE, _, Stage::Shared { .. }) if value as usize <= unsettled => {
                self.peers[operation.to.index()]
                    .history
                    .note_unable(operation.task.request().direction());
                self.settle(ticket, value as usize, Err(Refused));
            }
            (reply::FAILED, _, Stage::Sending(_) | Stage::Asked | Stage::Shared { .. }) => {
                self.complete(ticket, Err(Fault::from_code(value).ok_or(Malformed)?));
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}
