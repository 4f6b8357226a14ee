//! What a target works on: its owner's memory and handlers.

use std::ops::Range;

use shm::{Exposed, PeerId, Sink, Source};

use super::{Action, Fault};
use crate::{Key, Rights};

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The region.
    pub key: Key,
    /// The address, as that region understands it.
    pub address: u64,
}

/// The bytes from the first to the last that an operation names. Every part of the operation is
/// checked against all of them, so that one that is out of bounds changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Where they start.
    pub start: Location,
    /// How many they are.
    pub len: usize,
}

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

    /// Applies an atomic to a run of elements, and appends what it fetches to `old`.
    fn combine(
        &mut self,
        _whole: Extent,
        _range: Range<usize>,
        _action: Action,
        _input: Source<'_>,
        _old: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        Err(Fault::Unsupported)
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
