//! Decodes each request that reaches a target, and serves it at once or leaves a job for it.

use kernels::{Action, Word};
use shm::{Message, Share, Source};

use super::server::{Get, Job, Server, Step};
use crate::channel::Outlet;
use crate::fault::{Fault, Malformed};
use crate::host::{Host, apply_to_run};
use crate::place::{Extent, Key, Location, Rights};
use crate::task::Kind;
use crate::wire::{Call, Post, ShareRequest, Span, Start, WordAt, reply, request};

impl<O: Outlet, H: Host> Server<O, H> {
    /// Serves the requests of the fast path, and passes all other kinds to [`Self::serve_rare`].
    #[inline(always)]
    pub(super) fn serve(&mut self, message: Message<'_>) -> Result<(), Malformed> {
        let Message { from, tag, mut bytes } = message;
        match tag {
            request::PUT => {
                let start: Start = bytes.take().ok_or(Malformed)?;
                let whole = start.extent(bytes.len());
                let outcome = self.host.write(
                    whole,
                    0..whole.len,
                    Rights::Write,
                    #[inline(always)]
                    |mut sink| sink.put(bytes),
                );
                if outcome.is_ok() {
                    self.host.finished(from, whole, Rights::Write, None);
                }
                self.answer(from, start.ticket, outcome.map(|()| 0));
            }
            request::POST => {
                let Post { action, key, address } = bytes.take().ok_or(Malformed)?;
                let whole = Extent {
                    start: Location { key: Key::from_bits(key), address },
                    len: bytes.len(),
                };
                let outcome = match action {
                    Post::PUT => self.host.write(
                        whole,
                        0..whole.len,
                        Rights::Write,
                        #[inline(always)]
                        |mut sink| sink.put(bytes),
                    ),
                    code => self.serve_posted_vector(whole, code, bytes).ok_or(Malformed)?,
                };
                // A post has no reply to carry a fault, so a failure counts as a protocol error.
                return outcome.map_err(|_| Malformed);
            }
            request::WORD => {
                let WordAt { start, action, operand, compare } = bytes.take().ok_or(Malformed)?;
                let action = Action::from_code(action).ok_or(Malformed)?;
                let word = Word { action, operand, compare };
                let (whole, rights) = (start.extent(word.size()), Kind::Vector(action).rights());
                if !self.lock_or_postpone(whole.start.key, message) {
                    return Ok(());
                }
                let outcome =
                    self.host.write(whole, 0..whole.len, rights, |sink| Ok(word.apply(sink)?));
                self.host.unlock(whole.start.key);
                let outcome = outcome.flatten();
                if outcome.is_ok() {
                    self.host.finished(from, whole, rights, None);
                }
                self.answer(from, start.ticket, outcome);
            }
            request::GET => {
                let span: Span = bytes.take().ok_or(Malformed)?;
                let mut get = Get { span, rest: 0..span.len, reply: reply::DATA, is_last: true };
                if !matches!(self.send_data(from, &mut get), Ok(Step::Finished)) {
                    self.defer(from, Job::Get(get));
                }
            }
            _ => return self.serve_rare(Message { from, tag, bytes }),
        }
        Ok(())
    }

    /// Applies a posted vector atomic under its lock. Returns `None` if `code` is no action that may be posted, or
    /// `bytes` are not whole elements.
    #[inline(never)]
    fn serve_posted_vector(
        &mut self,
        whole: Extent,
        code: u64,
        bytes: Source<'_>,
    ) -> Option<Result<(), Fault>> {
        let is_valid = |action: &Action| {
            !action.fetches
                && action.inputs() == 1
                && whole.len.is_multiple_of(action.datatype.size())
        };
        let kind = Kind::Vector(Action::from_code(code).filter(is_valid)?);
        self.lock_for_post(whole.start.key);
        let outcome = apply_to_run(
            &mut self.host,
            kind,
            whole,
            (0..whole.len).into(),
            [bytes; 2],
            &mut self.output,
        );
        self.host.unlock(whole.start.key);
        Some(outcome)
    }

    /// Serves calls, shared transfers, DMA and parts, out of line so that the polling loop stays small.
    #[inline(never)]
    fn serve_rare(&mut self, message: Message<'_>) -> Result<(), Malformed> {
        let Message { from, tag, mut bytes } = message;
        match tag {
            request::CALL => {
                let Call { ticket, handler } = bytes.take().ok_or(Malformed)?;
                self.output.clear();
                let outcome = self.host.call(from, handler, bytes, &mut self.output);
                self.answer_in_turn(from, ticket, outcome);
            }
            request::SHARE_STREAM | request::SHARE_GET | request::SHARE_PUT => {
                let head =
                    bytes.take().filter(|head: &ShareRequest| head.chunk > 0).ok_or(Malformed)?;
                let share = Share::of_target(head.counter_start, head.span.len);
                let get = Get { span: head.span, rest: 0..0, reply: reply::DATA, is_last: false };
                let job = match tag {
                    request::SHARE_STREAM => Job::Stream(get, share),
                    _ => Job::Copy { head, share, is_put: tag == request::SHARE_PUT },
                };
                self.defer(from, job);
            }
            request::DMA_COPY | request::DMA_REGISTER => {
                self.serve_dma(from, tag, bytes.take().ok_or(Malformed)?)
            }
            request::DMA_UNREGISTER => {
                return self.unregister_window(from, bytes.take().ok_or(Malformed)?);
            }
            _ => return self.serve_part(message),
        }
        Ok(())
    }
}
