//! Encodes operations as the request messages of `wire`, and sends them.

use std::collections::VecDeque;
use std::ops::Range;

use policy::tuning;
use shm::{Layout, PeerId, Refusal, Run, Source};
use zerocopy::IntoBytes;

use crate::channel::Outlet;
use crate::place::Rights;
use crate::task::{Kind, Task};
use crate::wire::{
    Call, Part, PartHead, Post, Span, Start, Ticket, VECTOR_LEN_SHIFT, WordAt, request,
};

/// The outlet for requests, with the buffers that encoding reuses.
pub struct Encoder<O> {
    pub outlet: O,
    /// Holds the input of a request while it is gathered from several pieces.
    scratch: Vec<u8>,
    /// Holds the header of a strided part, followed by its runs.
    head: Vec<u8>,
    /// The operations with `awaits_sending` whose last request has gone, for `Origin::take_sent`.
    pub sent: VecDeque<Ticket>,
}

impl<O: Outlet> Encoder<O> {
    pub fn new(outlet: O) -> Self {
        Self { outlet, scratch: Vec::new(), head: Vec::new(), sent: VecDeque::new() }
    }

    /// Sends an operation for which `Request::is_plain` holds as a single request.
    #[inline(always)]
    pub fn ask(&mut self, to: PeerId, ticket: Ticket, task: &impl Task) -> Result<(), Refusal> {
        let (whole, Self { outlet, scratch, .. }) = (task.request().whole, &mut *self);
        let start = Start::new(ticket, whole.start);
        match task.request().kind {
            Kind::Put => task.input(
                0..whole.len,
                scratch,
                #[inline(always)]
                |bytes| outlet.try_send(to, request::PUT, start.as_bytes(), bytes),
            ),
            Kind::Get => outlet.try_send(
                to,
                request::GET,
                Span::new(ticket, whole).as_bytes(),
                Source::EMPTY,
            ),
            Kind::Word(word) => {
                let (operand, compare) = (word.operand, word.compare);
                let head = WordAt { start, action: word.action.code(), operand, compare };
                outlet.try_send(to, request::WORD, head.as_bytes(), Source::EMPTY)
            }
            Kind::Call(handler) => task.input(0..whole.len, scratch, |bytes| {
                outlet.try_send(to, request::CALL, Call { ticket, handler }.as_bytes(), bytes)
            }),
            Kind::Vector(_) => unreachable!("a vector atomic was sent as a single-message request"),
        }?;
        self.note_sent(ticket, task);
        Ok(())
    }

    /// Sends `task` as a `POST` request, and returns the result of [`Outlet::post`]. Returns `None` unless the task is
    /// a put, or a vector atomic that neither fetches nor compares.
    #[inline(always)]
    pub fn post(&mut self, to: PeerId, task: &impl Task) -> Option<u64> {
        let (request, Self { outlet, scratch, .. }) = (task.request(), self);
        let action = match request.kind {
            Kind::Put => Post::PUT,
            Kind::Vector(action)
                if Kind::Vector(action).rights() == Rights::Write && action.inputs() == 1 =>
            {
                action.code()
            }
            _ => return None,
        };
        let start = request.whole.start;
        let head = Post { action, key: start.key.to_bits(), address: start.address };
        task.input(
            0..request.len,
            scratch,
            #[inline(always)]
            |bytes| outlet.post(to, request::POST, head.as_bytes(), bytes),
        )
    }

    /// Sends the next part of `task`, with at most `chunk` bytes of data, and returns the offset at which that part
    /// ends. `unanswered` is the range that has been requested but not yet answered, and the part starts at its end.
    pub fn send_part(
        &mut self,
        to: PeerId,
        ticket: Ticket,
        task: &impl Task,
        unanswered: Range<usize>,
        chunk: usize,
    ) -> Result<usize, Refusal> {
        let (sent, request) = (unanswered.end, task.request());
        let (size, inputs) = match request.kind {
            Kind::Vector(action) => (action.datatype.size(), action.inputs().max(1)),
            _ => (1, 1),
        };
        // A part holds whole elements, and each element may need both an operand and a compare value.
        let most = |capacity: usize| capacity / inputs / size * size;
        let first = task.run(sent..request.len);
        // Short blocks share a message, with a list of their runs. A long block goes alone.
        let is_strided = request.is_scattered
            && !policy::is_block_sent_alone(first.size)
            && first.size < (request.len - sent).min(most(chunk) / 2);
        let (offset, len) = match (task.layout(), request.kind) {
            (Some(layout), _) if is_strided => self.list_runs(layout, sent, chunk, most),
            (_, Kind::Get) => (first.start, first.size),
            _ => (first.start, first.size.min(most(chunk))),
        };
        let (mut kind, word, is_answered) = match request.kind {
            Kind::Get => (request::GET_PART, Some(len as u64), true),
            Kind::Vector(action) => (
                request::VECTOR_PART,
                Some(action.code() | (len as u64) << VECTOR_LEN_SHIFT),
                action.fetches,
            ),
            _ => (request::PUT_PART, None, false),
        };
        // The target may have to queue each reply, so only a limited amount may be requested ahead.
        if is_answered
            && unanswered.len() > len.saturating_mul(tuning::PARTS_AHEAD).min(tuning::BYTES_AHEAD)
        {
            return Err(Refusal::Full);
        }
        let is_last = sent + len == task.request().len;
        let data = task.request().data.filter(|_| is_last);
        kind |= if is_last { request::LAST } else { 0 };
        kind |= if data.is_some() { request::WITH_DATA } else { 0 };
        let part = Part { whole: Span::new(ticket, request.whole), offset };
        let head = PartHead { part, words: [word.or(data), data].map(|word| word.unwrap_or(0)) };
        let words = usize::from(word.is_some()) + usize::from(data.is_some());
        let mut head = &head.as_bytes()[..size_of::<Part>() + words * size_of::<u64>()];
        if is_strided {
            self.head.splice(0..0, head.iter().copied());
            (kind, head) = (kind | request::STRIDED, &self.head);
        }
        task.input(sent..sent + len, &mut self.scratch, |bytes| {
            self.outlet.try_send(to, kind, head, bytes)
        })?;
        if is_last {
            self.note_sent(ticket, task);
        }
        Ok(sent + len)
    }

    /// Writes to `self.head` the runs that follow the first `sent` bytes of `layout`, for as long as the runs and their
    /// data fit `capacity` bytes. `most(n)` is how many of the operation's bytes fit `n` bytes of message. Returns the
    /// number of runs, and the number of bytes that they cover.
    fn list_runs(
        &mut self,
        layout: &Layout,
        sent: usize,
        capacity: usize,
        most: impl Fn(usize) -> usize,
    ) -> (usize, usize) {
        let (mut runs, mut len) = (layout.runs(sent..layout.len()), 0);
        self.head.clear();
        while let Some(run) = runs.next()
            && let left @ 1.. = most(capacity.saturating_sub(self.head.len() + size_of::<Run>()))
                .saturating_sub(len)
        {
            let part = run.after(0, left);
            self.head.extend_from_slice(part.as_bytes());
            len += part.len();
            if part != run {
                break;
            }
        }
        (self.head.len() / size_of::<Run>(), len)
    }

    fn note_sent(&mut self, ticket: Ticket, task: &impl Task) {
        if task.request().awaits_sending {
            self.sent.push_back(ticket);
        }
    }
}
