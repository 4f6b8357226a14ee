//! Serves the operations that come in parts. Each part describes itself fully, so the target keeps nothing between
//! parts.

use kernels::Action;
use shm::{Message, Run, Source};

use super::server::{Get, Job, Server};
use crate::channel::Outlet;
use crate::fault::{Fault, Malformed};
use crate::host::{Host, apply_to_run};
use crate::place::{Extent, Rights};
use crate::task::Kind;
use crate::wire::{Part, VECTOR_LEN_SHIFT, reply, request};

/// Moves `count` runs from the front of `bytes` into `runs`. They are copied so that the peer cannot change them after
/// they have been checked. Returns `None` if `bytes` is too short.
fn take_runs(bytes: &mut Source<'_>, count: usize, runs: &mut Vec<Run>) -> Option<()> {
    (0..count).try_for_each(|_| bytes.take().map(|run| runs.push(run)))
}

/// Whether a peer's `runs` lie inside `whole`, cover `len` bytes in all, and hold only whole elements of `size` bytes.
fn are_valid(runs: &[Run], whole: Extent, len: usize, size: usize) -> bool {
    let is_valid = |run: &Run| {
        let has_bytes = run.size > 0 || run.count == 1;
        has_bytes
            && run.size.is_multiple_of(size)
            && run.span().is_some_and(|span| span.end <= whole.len)
    };
    runs.iter().all(is_valid)
        && runs.iter().fold(0, |sum: usize, run| sum.saturating_add(run.len())) == len
}

impl<O: Outlet, H: Host> Server<O, H> {
    /// Checks and serves a `PUT_PART`, `GET_PART` or `VECTOR_PART` request. Any other kind is malformed.
    pub(super) fn serve_part(&mut self, message: Message<'_>) -> Result<(), Malformed> {
        let Message { from, tag, mut bytes } = message;
        let [is_last, has_data, is_strided] =
            [request::LAST, request::WITH_DATA, request::STRIDED].map(|mark| tag & mark != 0);
        let (code, part) = (tag & !request::MARKS, bytes.take::<Part>().ok_or(Malformed)?);
        let mut word_if = |is_there| match is_there {
            true => bytes.take::<u64>().map(Some).ok_or(Malformed),
            false => Ok(None),
        };
        let (word, data) = (word_if(code != request::PUT_PART)?.unwrap_or(0), word_if(has_data)?);
        self.runs.clear();
        if is_strided {
            take_runs(&mut bytes, part.offset, &mut self.runs).ok_or(Malformed)?;
        }
        let (kind, len, size, inputs) = match code {
            request::PUT_PART => (Kind::Put, bytes.len(), 1, 1),
            request::GET_PART => (Kind::Get, word as usize, 1, 0),
            request::VECTOR_PART => {
                let action = Action::from_code(word).ok_or(Malformed)?;
                let len = (word >> VECTOR_LEN_SHIFT) as usize;
                (Kind::Vector(action), len, action.datatype.size(), action.inputs())
            }
            _ => return Err(Malformed),
        };
        if !is_strided {
            self.runs.push(Run { start: part.offset, size: len, stride: 0, count: 1 });
        }
        let (whole, ticket) = (part.whole.extent(), part.whole.start.ticket);
        let is_streamed = code == request::GET_PART && !is_strided;
        // `MAX_PAYLOAD` limits only a part whose reply must fit one message. A put over another BTL may have longer
        // parts.
        let fetches = kind.rights() != Rights::Write;
        if !are_valid(&self.runs, whole, len, size)
            || (len > config::MAX_PAYLOAD && fetches && !is_streamed)
            || len * inputs != bytes.len()
        {
            return Err(Malformed);
        }
        let range = part.offset..part.offset + len;
        let outcome = match kind {
            Kind::Get if is_streamed => {
                let get = Get { span: part.whole, rest: range, reply: reply::NEXT, is_last };
                self.defer(from, Job::Get(get));
                return Ok(());
            }
            Kind::Put if !is_strided => self.host.write(whole, range, Rights::Write, |mut sink| {
                sink.put_maybe_uncached(bytes, self.chunks.is_uncached(whole.len))
            }),
            Kind::Vector(_) if !self.lock_or_postpone(whole.start.key, message) => return Ok(()),
            Kind::Vector(action) => {
                let outcome = self.apply_to_runs(kind, whole, action.split(bytes));
                self.host.unlock(whole.start.key);
                outcome
            }
            _ => self.apply_to_runs(kind, whole, [bytes; 2]),
        };
        if is_last && outcome.is_ok() {
            self.host.finished(from, whole, kind.rights(), data);
        }
        if fetches {
            self.answer_in_turn(from, ticket, outcome);
        } else if is_last || outcome.is_err() {
            self.answer(from, ticket, outcome.map(|()| 0));
        }
        Ok(())
    }

    /// Applies the operation to each of `self.runs` in turn, and collects any fetched bytes in `self.output`.
    fn apply_to_runs(
        &mut self,
        kind: Kind,
        whole: Extent,
        mut input: [Source<'_>; 2],
    ) -> Result<(), Fault> {
        self.output.clear();
        self.runs.iter().try_for_each(|run| {
            let own = input.each_mut().map(|bytes| bytes.skip(run.len().min(bytes.len())));
            apply_to_run(&mut self.host, kind, whole, *run, own, &mut self.output)
        })
    }
}
