//! Reading the replies to an origin's requests.

use kernels::Action;
use policy::Chunks;
use shm::{Message, Source};

use super::operations::{Operation, Stage};
use super::state::State;
use crate::channel::Outlet;
use crate::fault::{Fault, Malformed};
use crate::task::{Kind, Task};
use crate::wire::{Reply, reply};

impl<T: Task> Operation<T> {
    /// Stores bytes that came back, unless they are more than it waits for.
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
    #[inline(always)]
    pub(super) fn read_reply(
        &mut self,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Result<(), Malformed> {
        let Reply { ticket, value } = bytes.take().ok_or(Malformed)?;
        let Some(operation) = self.operations.get(ticket).filter(|held| held.to == from) else {
            // Every part that was on its way fails, and the first has ended the operation.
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
            (reply::DATA, Stage::Asked | Stage::Offered { .. })
                if matches!(task.request().kind, Kind::Get) =>
            {
                operation.store(value as usize, bytes, self.tuner.chunks)?;
                self.settle(ticket, bytes.len(), true);
                Ok(())
            }
            _ => self.read_rare_reply(tag, Reply { ticket, value }, bytes),
        }
    }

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
                self.settle(ticket, bytes.len(), true);
            }
            (reply::COPIED, _, Stage::Offered { .. }) if value as usize <= unsettled => {
                self.settle(ticket, value as usize, true);
            }
            (reply::UNABLE, _, Stage::Offered { .. }) if value as usize <= unsettled => {
                self.peers[operation.to.index()]
                    .history
                    .note_unable(operation.task.request().direction());
                self.settle(ticket, value as usize, false);
            }
            (reply::FAILED, _, Stage::Sending(_) | Stage::Asked | Stage::Offered { .. }) => {
                self.complete(ticket, Err(Fault::from_code(value).ok_or(Malformed)?));
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}
