//! Serving operations that come in parts. A target remembers nothing from one part to the next.

use std::ops::Range;

use shm::Message;

use super::server::{Get, Job, Server};
use crate::atomic::Action;
use crate::channel::Outlet;
use crate::fault::Malformed;
use crate::host::Host;
use crate::place::Rights;
use crate::wire::{Part, VECTOR_LEN_SHIFT, reply, request};

impl Part {
    /// Where in the whole its `len` bytes lie.
    fn range(&self, len: usize) -> Result<Range<usize>, Malformed> {
        let end = self.offset.checked_add(len).filter(|end| *end <= self.whole.len);
        Ok(self.offset..end.ok_or(Malformed)?)
    }
}

impl<O: Outlet, H: Host> Server<O, H> {
    pub(super) fn serve_part(
        &mut self,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Result<(), Malformed> {
        let (kind, is_last) =
            (tag & !(request::LAST | request::WITH_DATA), tag & request::LAST != 0);
        let part: Part = bytes.take().ok_or(Malformed)?;
        let mut word_if = |is_there| match is_there {
            true => bytes.take::<u64>().map(Some).ok_or(Malformed),
            false => Ok(None),
        };
        let word = word_if(kind != request::PUT_PART)?.unwrap_or(0);
        let data = word_if(tag & request::WITH_DATA != 0)?;
        let (whole, ticket, chunks) = (part.whole.extent(), part.whole.place.ticket, self.chunks);
        let (outcome, used) = match kind {
            request::PUT_PART => {
                let put = |sink: shm::Sink<'_>| chunks.put(whole.len, sink, bytes);
                (
                    self.host.write(whole, part.range(bytes.len())?, Rights::Write, put),
                    Rights::Write,
                )
            }
            request::GET_PART => {
                let rest = part.range(word as usize)?;
                self.defer(
                    from,
                    Job::Get(Get { span: part.whole, rest, reply: reply::NEXT, is_last }),
                );
                return Ok(());
            }
            request::VECTOR_PART => {
                let action = Action::from_code(word).ok_or(Malformed)?;
                let len = (word >> VECTOR_LEN_SHIFT) as usize;
                if len > config::MAX_PAYLOAD
                    || !len.is_multiple_of(action.datatype.size())
                    || len * action.inputs() != bytes.len()
                {
                    return Err(Malformed);
                }
                self.output.clear();
                let range = part.range(len)?;
                (self.host.combine(whole, range, action, bytes, &mut self.output), action.rights())
            }
            _ => return Err(Malformed),
        };
        if is_last && outcome.is_ok() {
            self.host.finished(from, whole, used, data);
        }
        if used != Rights::Write {
            self.answer_in_turn(from, ticket, outcome);
        } else if is_last || outcome.is_err() {
            self.answer(from, ticket, outcome.map(|()| 0));
        }
        Ok(())
    }
}
