//! What a target works on: its owner's memory and handlers.

use std::ops::Range;

use shm::{Exposed, PeerId, RemoteSink, Sink, Source};

use crate::atomic::Action;
use crate::fault::Fault;
use crate::place::{Extent, Rights};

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

    /// The bytes of a whole put or get, for a device to copy, if no check or lock needs to guard that.
    fn expose(&mut self, _whole: Extent, _is_put: bool) -> Option<Exposed> {
        None
    }

    /// The bytes that an origin named as its own, if origins are trusted to name any that may be written.
    fn at_origin(&self, _address: u64, _len: usize) -> Option<RemoteSink> {
        None
    }

    /// Applies an atomic to a run of elements, and appends what it fetches to `old`.
    fn combine(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        action: Action,
        input: Source<'_>,
        old: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        self.write(whole, range, action.rights(), |cells| action.apply(cells, input, old))?
    }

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
