//! [`Task`], an operation with its local buffers as an origin sees it, and the types that describe one.

use std::ops::Range;

use kernels::{Action, Op, Word};
use policy::Flow;
use shm::{Direction, Exposed, KernelCopy, Layout, Refused, RemoteSink, Run, Sink, Source};

use crate::channel::KernelCopier;
use crate::place::{Extent, Rights};

/// What an operation does.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Writes the task's input to the target.
    Put,
    /// Fills the task's output from the target.
    Get,
    /// Applies an atomic to one element of 4 or 8 bytes. If it fetches, the task's output gets the old value.
    Word(Word),
    /// Applies an atomic to any number of elements. If it fetches, the task's output gets the old values.
    Vector(Action),
    /// Runs the target's handler with this number on the task's input, which must fit one message.
    Call(u64),
}

impl Kind {
    /// The rights that the target's region must grant for this operation.
    #[inline]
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

/// The description of an operation, without its data.
#[derive(Clone, Copy)]
pub struct Request {
    /// What the operation does.
    pub kind: Kind,
    /// How many bytes the operation works on, not counting gaps.
    pub len: usize,
    /// The range of the target's memory that holds those bytes.
    pub whole: Extent,
    /// Whether [`Task::layout`] says where the bytes lie. If not, they fill `whole` in order.
    pub is_scattered: bool,
    /// A word that [`Host::finished`](crate::Host::finished) gets at the target once the operation has taken effect.
    pub data: Option<u64>,
    /// Whether [`Origin::take_sent`](crate::Origin::take_sent) should report the task once its input has been sent.
    pub awaits_sending: bool,
}

impl Request {
    /// Whether the simple headers `PUT`, `GET`, `WORD` and `CALL` can express the operation. Any other is sent in
    /// parts.
    #[inline]
    pub fn is_plain(self) -> bool {
        !self.is_scattered && self.data.is_none() && !matches!(self.kind, Kind::Vector(_))
    }

    /// The direction in which the origin would copy a put or get.
    pub(crate) fn direction(self) -> Direction {
        if matches!(self.kind, Kind::Put) { Direction::Write } else { Direction::Read }
    }
}

/// The buffers of a contiguous put or get, for moving its bytes by single copy or DMA.
pub enum Exposure {
    /// A put whose input lies at this address. Only the target may copy, since it must check and lock its region.
    Readable(u64),
    /// A put from the local source to the remote sink. It needs no check or lock, so either side or a device may copy.
    Put(Source<'static>, RemoteSink),
    /// A get from the remote address to the local sink. It needs no check or lock, so either side or a device may copy.
    Get(u64, Sink<'static>),
}

impl Exposure {
    /// The address of the origin's buffer, which the target needs for its part of a single copy.
    pub(crate) fn address(&self) -> u64 {
        match self {
            Self::Readable(address) => *address,
            Self::Put(source, _) => source.as_ptr() as u64,
            Self::Get(_, sink) => sink.as_ptr() as u64,
        }
    }

    /// The origin's buffer, unless only the target may copy.
    pub(crate) fn unguarded(self) -> Option<Exposed> {
        match self {
            Self::Readable(_) => None,
            Self::Put(source, _) => Some(Exposed::Outgoing(source)),
            Self::Get(_, sink) => Some(Exposed::Incoming(sink)),
        }
    }

    /// The address and the length of the target's bytes, unless only the target may copy.
    pub(crate) fn remote(&self) -> Option<(u64, usize)> {
        match self {
            Self::Readable(_) => None,
            Self::Put(source, to) => Some((to.address(), source.len())),
            Self::Get(from, sink) => Some((*from, sink.len())),
        }
    }

    /// Whether the target's bytes are mapped in this process, so that the origin can use `memcpy`.
    pub(crate) fn is_mapped(&self, by: &dyn KernelCopier) -> bool {
        self.remote().is_some_and(|(address, len)| by.is_mapped(address, len))
    }

    /// Copies the bytes at offsets `range` of the transfer by single copy, as the origin.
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

/// An operation together with its local buffers. All offsets and ranges count its bytes as if they were packed.
pub trait Task {
    /// What `Origin::take_completion` returns for the task.
    type Done;

    /// Describes the operation.
    fn request(&self) -> Request;

    /// For a scattered operation, where its bytes lie in [`Request::whole`].
    fn layout(&self) -> Option<&Layout>;

    /// The first run (equal blocks at even distances) of the target's bytes that `range` covers.
    #[inline(always)]
    fn run(&self, range: Range<usize>) -> Run {
        self.layout().map_or(range.clone().into(), |layout| {
            layout.runs(range).next().unwrap_or((0..0).into())
        })
    }

    /// Runs `with` on the data or operands to send for `range`. If they are not contiguous, they are gathered in
    /// `scratch`.
    fn input<T>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> T;

    /// Stores fetched `bytes` at `offset` of the output, using `put` to copy. Returns `None` if they do not fit.
    fn output(
        &mut self,
        offset: usize,
        bytes: Source<'_>,
        put: impl Fn(Sink<'_>, Source<'_>),
    ) -> Option<()>;

    /// The task's buffers, if single copy or DMA may move its bytes.
    fn exposure(&self) -> Option<Exposure>;

    /// Whether the origin has as much to give as it takes, so that its target is probably busy too.
    fn flow(&self) -> Flow {
        Flow::OneWay
    }

    /// Tells the task that it is aborted while the target may still be copying from its buffer.
    fn abandon(&mut self) {}

    /// Consumes the task, once it has completed or failed.
    fn finish(self) -> Self::Done;
}
