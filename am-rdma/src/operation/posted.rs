//! An operation on its way, as the engine sees it.

use std::ops::Range;

use engine::{Exposure, Kind, Request, Task};
use kernels::{Action, Word};
use shm::{Layout, PeerId, Sink, Source};

use super::description::{Operation, What};
use super::local::{Input, Output};
use super::remote::Remote;
use crate::{Counter, Form, Op, Peer};

/// The handler that answers a query. A program's own have lower numbers.
pub const GREETING: u64 = u64::MAX;

/// A peer, and one of its contexts or else whoever answers at its address.
pub type RouteKey = (Peer, Option<usize>);

/// What is to be made of an operation's outcome.
#[derive(Clone, Copy)]
pub enum Purpose {
    Transfer,
    Message,
    Query,
    /// It is the context's own, and opens this route.
    Greeting(RouteKey),
    /// It has completed locally, so only a failure is news.
    Reported,
}

pub struct Report {
    pub purpose: Purpose,
    pub tag: u64,
    pub is_quiet: bool,
    pub counter: Option<Counter>,
    pub reply: Vec<u8>,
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
    /// For an operation that has passed its check, and starts now. A query asks `question`.
    #[inline]
    pub fn new(operation: &Operation, question: &Input) -> Self {
        let Operation { what, input, compare, output, remote, data, .. } = operation;
        let (kind, purpose, input) = match *what {
            What::Write => (Kind::Put, Purpose::Transfer, input),
            What::Read => (Kind::Get, Purpose::Transfer, input),
            What::Atomic(form, op, datatype) => {
                let action = Action { op, datatype, fetches: form != Form::Write };
                (atomic(operation, action), Purpose::Transfer, input)
            }
            What::Message(handler) => (Kind::Call(handler.into()), Purpose::Message, input),
            What::Query => (Kind::Call(GREETING), Purpose::Query, question),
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

/// A single word travels in its request's header.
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

    /// Only for a put, where the target reads: a write from another process would take no lock.
    fn exposure(&self) -> Option<Exposure> {
        let is_plain_put = matches!(self.request.kind, Kind::Put) && self.request.is_plain();
        self.input.address().filter(|_| is_plain_put).map(Exposure::Readable)
    }

    /// Or the target might store whatever that memory is used for next.
    fn abandon(&mut self) {
        std::mem::forget(self.input.clone());
    }

    #[inline]
    fn finish(self) -> Report {
        self.report
    }
}
