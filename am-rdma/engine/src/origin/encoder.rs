//! Turning operations into messages.

use std::collections::VecDeque;
use std::ops::Range;

use shm::{PeerId, Refusal, Source};
use zerocopy::IntoBytes;

use crate::channel::Outlet;
use crate::task::{Kind, Task};
use crate::wire::{Call, Part, PartHead, Place, Span, Ticket, VECTOR_LEN_SHIFT, WordAt, request};

/// How many parts, and bytes, an operation may ask for before it has had their replies. This bounds
/// what a target holds when those find no room.
const PARTS_AHEAD: usize = 64;
const BYTES_AHEAD: usize = 256 * 1024;

pub struct Encoder<O> {
    pub outlet: O,
    scratch: Vec<u8>,
    /// Operations that await their sending, and have been sent.
    pub sent: VecDeque<Ticket>,
}

impl<O: Outlet> Encoder<O> {
    pub fn new(outlet: O) -> Self {
        Self { outlet, scratch: Vec::new(), sent: VecDeque::new() }
    }

    /// Sends a plain operation as one message.
    #[inline(always)]
    pub fn ask(&mut self, to: PeerId, ticket: Ticket, task: &impl Task) -> Result<(), Refusal> {
        let (whole, Self { outlet, scratch, .. }) = (task.request().whole, &mut *self);
        let place = Place::new(ticket, whole.start);
        match task.request().kind {
            Kind::Put => task.input(
                0..whole.len,
                scratch,
                #[inline(always)]
                |bytes| outlet.try_send(to, request::PUT, place.as_bytes(), bytes),
            ),
            Kind::Get => outlet.try_send(
                to,
                request::GET,
                Span::new(ticket, whole).as_bytes(),
                Source::EMPTY,
            ),
            Kind::Word(word) => {
                let (operand, compare) = (word.operand, word.compare);
                let head = WordAt { place, action: word.action.code(), operand, compare };
                outlet.try_send(to, request::WORD, head.as_bytes(), Source::EMPTY)
            }
            Kind::Call(handler) => task.input(0..whole.len, scratch, |bytes| {
                outlet.try_send(to, request::CALL, Call { ticket, handler }.as_bytes(), bytes)
            }),
            Kind::Vector(_) => unreachable!("a vector is not plain"),
        }?;
        self.note_sent(ticket, task);
        Ok(())
    }

    /// Sends the part that follows the bytes that are `unanswered`, and returns where it ends.
    pub fn send_part(
        &mut self,
        to: PeerId,
        ticket: Ticket,
        task: &impl Task,
        unanswered: Range<usize>,
        chunk: usize,
    ) -> Result<usize, Refusal> {
        let (sent, run) = (unanswered.end, task.run(unanswered.end));
        let (mut kind, len, word, is_answered) = match task.request().kind {
            Kind::Get => (request::GET_PART, run.len(), Some(run.len() as u64), true),
            Kind::Vector(action) => {
                let size = action.datatype.size();
                let len = run.len().min(chunk / action.inputs().max(1) / size * size);
                let word = action.code() | (len as u64) << VECTOR_LEN_SHIFT;
                (request::VECTOR_PART, len, Some(word), action.fetches)
            }
            _ => (request::PUT_PART, run.len().min(chunk), None, false),
        };
        if is_answered && unanswered.len() > len.saturating_mul(PARTS_AHEAD).min(BYTES_AHEAD) {
            return Err(Refusal::Full);
        }
        let is_last = sent + len == task.request().len;
        let data = task.request().data.filter(|_| is_last);
        kind |= if is_last { request::LAST } else { 0 };
        kind |= if data.is_some() { request::WITH_DATA } else { 0 };
        let part = Part { whole: Span::new(ticket, task.request().whole), offset: run.start };
        let head = PartHead { part, words: [word.or(data), data].map(|word| word.unwrap_or(0)) };
        let words = usize::from(word.is_some()) + usize::from(data.is_some());
        let head = &head.as_bytes()[..size_of::<Part>() + words * size_of::<u64>()];
        task.input(sent..sent + len, &mut self.scratch, |bytes| {
            self.outlet.try_send(to, kind, head, bytes)
        })?;
        if is_last {
            self.note_sent(ticket, task);
        }
        Ok(sent + len)
    }

    #[inline(always)]
    fn note_sent(&mut self, ticket: Ticket, task: &impl Task) {
        if task.request().awaits_sending {
            self.sent.push_back(ticket);
        }
    }
}
