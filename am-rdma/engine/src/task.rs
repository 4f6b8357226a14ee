//! What an origin works on: an operation and its local bytes, however its caller keeps them.

use std::ops::Range;

use kernels::{Action, Op, Word};
use shm::{Direction, Exposed, KernelCopy, Layout, Refused, RemoteSink, Run, Sink, Source};

use crate::channel::KernelCopier;
use crate::place::{Extent, Rights};

/// What an operation does.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Writes its input.
    Put,
    /// Fills its output.
    Get,
    /// Applies an atomic to one word. The output takes what it fetches.
    Word(Word),
    /// Applies an atomic to any number of elements. Likewise.
    Vector(Action),
    /// Hands its input, which fits one message, to the handler with this number.
    Call(u64),
}

impl Kind {
    /// What it needs of a region.
    #[inline(always)]
    pub(crate) fn rights(self) -> Rights {
        match self {
            Self::Put => Rights::Write,
            Self::Word(Word { action, .. }) | Self::Vector(action) => {
                match (action.op, action.fetches) {
                    (Op::Read, _) => Rights::Read,
                    (_, true) => Rights::ReadWrite,
                    (_, false) => Rights::Write,
                }
            }
            Self::Get | Self::Call(_) => Rights::Read,
        }
    }
}

/// All that is to be known of an operation, its bytes aside.
#[derive(Clone, Copy)]
pub struct Request {
    /// What it does.
    pub kind: Kind,
    /// How many bytes it works on.
    pub len: usize,
    /// Where at the target.
    pub whole: Extent,
    /// It does not simply cover all of `whole` in order, so [`Task::layout`] says where its bytes lie.
    pub is_scattered: bool,
    /// What to tell the target once it has taken effect.
    pub data: Option<u64>,
    /// It is to come out of [`Origin::take_sent`](crate::Origin::take_sent).
    pub awaits_sending: bool,
}

impl Request {
    /// Whether one message can say it all.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        !self.is_scattered && self.data.is_none() && !matches!(self.kind, Kind::Vector(_))
    }

    /// The direction in which the origin would copy a put or get.
    pub(crate) fn direction(self) -> Direction {
        if matches!(self.kind, Kind::Put) { Direction::Write } else { Direction::Read }
    }
}

/// Who may copy the bytes of a put or get without messages.
pub enum Exposure {
    /// The target, which may read the input at this address under its own checks.
    Readable(u64),
    /// Either side or a device, with no check or lock.
    Put(Source<'static>, RemoteSink),
    /// Likewise, from this address of the target's.
    Get(u64, Sink<'static>),
}

impl Exposure {
    /// That of the local bytes.
    pub(crate) fn address(&self) -> u64 {
        match self {
            Self::Readable(address) => *address,
            Self::Put(source, _) => source.as_ptr() as u64,
            Self::Get(_, sink) => sink.as_ptr() as u64,
        }
    }

    /// The local bytes, if the origin or a device may copy them.
    pub(crate) fn unguarded(self) -> Option<Exposed> {
        match self {
            Self::Readable(_) => None,
            Self::Put(source, _) => Some(Exposed::Outgoing(source)),
            Self::Get(_, sink) => Some(Exposed::Incoming(sink)),
        }
    }

    /// Whether the target's bytes are mapped here.
    pub(crate) fn is_mapped(&self, by: &dyn KernelCopier) -> bool {
        match self {
            Self::Readable(_) => false,
            Self::Put(source, to) => by.is_mapped(to.address(), source.len()),
            Self::Get(from, sink) => by.is_mapped(*from, sink.len()),
        }
    }

    pub(crate) fn copy(self, by: &dyn KernelCopier, range: Range<usize>) -> Result<(), Refused> {
        match self {
            Self::Readable(_) => Err(Refused),
            Self::Put(source, to) => {
                by.copy(KernelCopy::Write(source.slice(range.clone()), to.slice(range)))
            }
            Self::Get(from, mut sink) => {
                by.copy(KernelCopy::Read(from.wrapping_add(range.start as u64), sink.slice(range)))
            }
        }
    }
}

/// An operation. Offsets count its bytes in order, as if they were all in one piece.
pub trait Task {
    /// What is left of it once it has completed.
    type Done;

    /// What it is.
    fn request(&self) -> Request;

    /// Where in its whole extent its bytes lie, if it is scattered.
    fn layout(&self) -> Option<&Layout>;

    /// The longest run of the bytes in `range`, from the first on.
    #[inline(always)]
    fn run(&self, range: Range<usize>) -> Run {
        self.layout().map_or(range.clone().into(), |layout| {
            layout.runs(range).next().unwrap_or((0..0).into())
        })
    }

    /// Runs `with` on what a request for `range` carries, which may be gathered in `scratch`.
    fn input<T>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> T;

    /// Stores `bytes` at `offset` of the output by means of `put`, if they fit there.
    fn output(
        &mut self,
        offset: usize,
        bytes: Source<'_>,
        put: impl Fn(Sink<'_>, Source<'_>),
    ) -> Option<()>;

    /// Its bytes, if they may be copied without messages.
    fn exposure(&self) -> Option<Exposure>;

    /// Says that it is given up while the target may be copying from its address.
    fn abandon(&mut self) {}

    /// Ends it.
    fn finish(self) -> Self::Done;
}
