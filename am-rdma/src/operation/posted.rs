//! [`Posted`], an operation that has been started, as the [`Task`] that the engine runs.

use std::ops::Range;

use engine::{Exposure, Kind, Request, Task};
use kernels::{Action, Word};
use shm::{Layout, PeerId, Sink, Source};

use super::description::{Operation, What};
use super::local::{Input, Output};
use super::remote::Remote;
use crate::{Counter, Form, Op, Peer};

/// The number of the built-in handler that answers greetings and queries. A program's handlers have 32-bit numbers.
pub const GREETING: u64 = u64::MAX;

/// Where an operation goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RouteKey {
    pub peer: Peer,
    /// The number of the peer's context, or `None` for whoever answers at the peer's address.
    pub context: Option<usize>,
}

/// How to report an operation's success.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// A read, write or atomic, which gives `Completion::Done`.
    Transfer,
    /// An active message, which gives `Completion::Reply`.
    Message,
    /// The program's query, which gives `Completion::Contexts`.
    Query,
    /// The context's own greeting, which opens this route and gives no completion.
    Greeting(RouteKey),
    /// The success has been reported already by local completion, so only a failure is still reported.
    Reported,
}

/// What the completion queue needs to report an operation's outcome.
pub struct Report {
    pub purpose: Purpose,
    pub tag: u64,
    pub is_quiet: bool,
    pub counter: Option<Counter>,
    /// The bytes that the handler of a message, a query or a greeting has returned.
    pub reply: Vec<u8>,
    /// The link that carried the operation, for finding out why its peer has gone.
    pub link: PeerId,
}

pub struct Posted {
    request: Request,
    input: Input,
    compare: Option<Input>,
    output: Option<Output>,
    remote: Remote,
    pub report: Report,
}

impl Posted {
    /// Makes the task for an `operation` that has passed `Operation::check`. A query sends `greeting` as its input.
    #[inline]
    pub fn new(operation: &Operation, greeting: &Input) -> Self {
        let Operation { what, input, compare, output, remote, data, .. } = operation;
        let (kind, purpose, input) = match *what {
            What::Write => (Kind::Put, Purpose::Transfer, input),
            What::Read => (Kind::Get, Purpose::Transfer, input),
            What::Atomic(form, op, datatype) => {
                let action = Action { op, datatype, fetches: form != Form::Write };
                (atomic(operation, action), Purpose::Transfer, input)
            }
            What::Message(handler) => (Kind::Call(handler.into()), Purpose::Message, input),
            What::Query => (Kind::Call(GREETING), Purpose::Query, greeting),
        };
        let is_call = matches!(kind, Kind::Call(_));
        let len = if is_call { input.len() } else { operation.len() };
        Self {
            request: Request {
                kind,
                len,
                whole: remote.extent(len),
                is_scattered: remote.layout().is_some(),
                data: *data,
                awaits_sending: operation.ends_locally && output.is_none() && !is_call,
            },
            input: input.clone(),
            compare: compare.clone(),
            output: output.clone(),
            remote: remote.clone(),
            report: Report {
                purpose,
                tag: operation.tag,
                is_quiet: operation.is_quiet,
                counter: operation.counter.clone(),
                reply: Vec::new(),
                link: PeerId::OWN,
            },
        }
    }
}

/// Picks [`Kind::Word`] for a single element of 4 or 8 bytes, whose operands then travel in the request's header, and
/// [`Kind::Vector`] for any other atomic.
#[inline]
fn atomic(operation: &Operation, action: Action) -> Kind {
    let size = action.datatype.size();
    let is_plain = operation.remote.layout().is_none() && operation.data.is_none();
    if !is_plain || operation.len() != size || !Word::suits(action.datatype) {
        return Kind::Vector(action);
    }
    let bits = |input: &Input| input.with(0..size, &mut Vec::new(), Word::bits);
    let operand = if action.op == Op::Read { 0 } else { bits(&operation.input) };
    Kind::Word(Word { action, operand, compare: operation.compare.as_ref().map_or(0, bits) })
}

impl Task for Posted {
    type Done = Report;

    #[inline]
    fn request(&self) -> Request {
        self.request
    }

    #[inline]
    fn layout(&self) -> Option<&Layout> {
        self.remote.layout()
    }

    #[inline]
    fn input<T>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> T {
        match (self.request.kind, &self.compare) {
            (Kind::Get | Kind::Word(_) | Kind::Vector(Action { op: Op::Read, .. }), _) => {
                with(Source::EMPTY)
            }
            (_, None) => self.input.with(range, scratch, with),
            (_, Some(compare)) => {
                scratch.clear();
                self.input.append(range.clone(), scratch);
                compare.append(range, scratch);
                with(scratch.as_slice().into())
            }
        }
    }

    #[inline]
    fn output(
        &mut self,
        offset: usize,
        bytes: Source<'_>,
        put: impl Fn(Sink<'_>, Source<'_>),
    ) -> Option<()> {
        if let Kind::Call(_) = self.request.kind {
            bytes.append_to(&mut self.report.reply);
            return Some(());
        }
        let (end, mut done) =
            (offset.checked_add(bytes.len()).filter(|end| *end <= self.request.len)?, 0);
        self.output.as_ref()?.for_pieces(offset..end, |piece| {
            let start = done;
            done += piece.len();
            put(piece, bytes.slice(start..done));
        });
        Some(())
    }

    /// Allows single copy only for a plain put, and only as a read by the target. A write from another process would
    /// bypass the locks of the destination buffer.
    fn exposure(&self) -> Option<Exposure> {
        let is_plain_put = matches!(self.request.kind, Kind::Put) && self.request.is_plain();
        self.input.address().filter(|_| is_plain_put).map(Exposure::Readable)
    }

    /// Leaks the input, since the target may still be reading it and would otherwise store whatever reuses that memory.
    fn abandon(&mut self) {
        std::mem::forget(self.input.clone());
    }

    #[inline]
    fn finish(self) -> Report {
        self.report
    }
}
