//! [`Host`], the memory and the handlers that a target applies requests to.

use std::ops::Range;

use shm::{Exposed, PeerId, RemoteSink, Run, Sink, Source};

use crate::fault::Fault;
use crate::place::{Extent, Key, Rights};
use crate::task::Kind;

/// Gives a target access to local memory, for one part of an operation at a time.
///
/// `whole` is the extent of the entire operation, and `range` is the part's offsets, which lie inside it. Once a host
/// has refused one part of an operation, it must refuse all later parts.
pub trait Host {
    /// Runs `with` on the bytes of `range`, if all of `whole` may be read.
    fn read<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> Result<T, Fault>;

    /// Runs `with` on the writable bytes of `range`, if the region grants `rights` for all of `whole`.
    fn write<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        rights: Rights,
        with: impl FnOnce(Sink<'_>) -> T,
    ) -> Result<T, Fault>;

    /// Takes the lock that guards atomics with `key`, if the host has such locks. Returns false if that lock is held.
    fn try_lock(&mut self, _key: Key) -> bool {
        true
    }

    /// Releases the lock that [`Self::try_lock`] took for `key`.
    fn unlock(&mut self, _key: Key) {}

    /// All bytes of a put or get, for a DMA engine to copy. A host that must check or lock each access returns `None`.
    fn expose(&mut self, _whole: Extent, _is_put: bool) -> Option<Exposed> {
        None
    }

    /// The origin's buffer at `address`, for the target to fill by single copy. A host that does not trust its origins
    /// to name writable memory returns `None`.
    fn at_origin(&self, _address: u64, _len: usize) -> Option<RemoteSink> {
        None
    }

    /// Whether to refuse a vector atomic whose elements are not aligned as C would align them.
    const NEEDS_ALIGNMENT: bool;

    /// Runs the active-message handler with the number `handler` on `request`. The handler appends its answer to
    /// `reply`.
    fn call(
        &mut self,
        _from: PeerId,
        _handler: u64,
        _request: Source<'_>,
        _reply: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        Err(Fault::NoHandler)
    }

    /// Tells the host that the last part of an operation has been served, so that it can count the operation and report
    /// its completion `data`.
    fn finished(&mut self, _from: PeerId, _whole: Extent, _used: Rights, _data: Option<u64>) {}
}

/// Applies a put, a get or a vector atomic to `run`, which must lie inside `whole`, and appends any fetched bytes to
/// `output`. `input` holds the data or operands, and then the compare values, as for [`kernels::Action::apply`].
#[inline(always)]
pub(crate) fn apply_to_run<H: Host>(
    host: &mut H,
    kind: Kind,
    whole: Extent,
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
                // Every block is aligned if both the first address and the stride are, so one test of their OR will do.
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
        Kind::Word(_) | Kind::Call(_) => {
            unreachable!("a word atomic or a call was applied to a run of bytes")
        }
    }
}
