//! What a target works on: its owner's memory and handlers.

use std::ops::Range;

use shm::{Exposed, PeerId, RemoteSink, Run, Sink, Source};

use crate::fault::Fault;
use crate::place::{Extent, Key, Rights};
use crate::task::Kind;

/// Lends out bytes for one part of an operation at a time. A `range` lies inside its `whole`. Once a
/// part has been refused, all later ones must be.
pub trait Host {
    /// Runs `with` on bytes that are to be read.
    fn read<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> Result<T, Fault>;

    /// Runs `with` on bytes that are to be written, if the region grants `rights`.
    fn write<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        rights: Rights,
        with: impl FnOnce(Sink<'_>) -> T,
    ) -> Result<T, Fault>;

    /// Takes the lock that must be held while an atomic with this key is served, if there is one. Returns false if
    /// another has it.
    #[inline(always)]
    fn try_lock(&mut self, _key: Key) -> bool {
        true
    }

    /// Gives back what [`Self::try_lock`] took.
    #[inline(always)]
    fn unlock(&mut self, _key: Key) {}

    /// The bytes of a whole put or get, for a device to copy, if no check or lock needs to guard that.
    fn expose(&mut self, _whole: Extent, _is_put: bool) -> Option<Exposed> {
        None
    }

    /// The bytes that an origin named as its own, if origins are trusted to name any that may be written.
    fn at_origin(&self, _address: u64, _len: usize) -> Option<RemoteSink> {
        None
    }

    /// Whether an atomic's elements must lie where C would put them.
    const NEEDS_ALIGNMENT: bool;

    /// Runs a handler, which appends to `reply`.
    fn call(
        &mut self,
        _from: PeerId,
        _handler: u64,
        _request: Source<'_>,
        _reply: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        Err(Fault::NoHandler)
    }

    /// Says that the operation whose part was served last has now taken full effect.
    #[inline(always)]
    fn finished(&mut self, _from: PeerId, _whole: Extent, _used: Rights, _data: Option<u64>) {}
}

/// Does a put, a get or a vector to one run, which must lie inside `whole`, and appends what it fetches to `output`.
/// `input` is as for [`Action::apply`](crate::Action::apply).
#[inline(always)]
pub(crate) fn work_on<H: Host>(
    host: &mut H,
    (kind, whole): (Kind, Extent),
    run: Run,
    input: [Source<'_>; 2],
    output: &mut Vec<u8>,
) -> Result<(), Fault> {
    let span = run.span().ok_or(Fault::Bounds)?;
    let run = run.counted_from(span.start);
    match kind {
        Kind::Put => {
            host.write(whole, span, Rights::Write, |mut cells| cells.scatter(run, input[0]))
        }
        Kind::Get => host.read(whole, span, |cells| cells.gather_to(run, output)),
        Kind::Vector(action) => {
            host.write(whole, span, Kind::Vector(action).rights(), |cells| {
                let places =
                    cells.as_ptr().addr() | if run.count > 1 { run.stride as usize } else { 0 };
                if H::NEEDS_ALIGNMENT
                    && run.size > 0
                    && !places.is_multiple_of(action.datatype.alignment())
                {
                    return Err(Fault::Misaligned);
                }
                if action.fetches {
                    cells.as_source().gather_to(run, output);
                }
                Ok(action.apply(cells, run, input)?)
            })?
        }
        Kind::Word(_) | Kind::Call(_) => unreachable!("they have no runs"),
    }
}
