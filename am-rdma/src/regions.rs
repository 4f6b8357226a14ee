//! The memory that a target lets its peers reach.
#![allow(unsafe_code)]

use shm::{Sink, Source};

use crate::Error;

/// Names a region at its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    /// The region.
    pub key: Key,
    /// The address, as that region understands it.
    pub address: u64,
}

/// Turns the place that a request names into bytes. It is asked again for every chunk.
pub trait Regions {
    /// The `len` bytes at `place`, to be read.
    fn source(&mut self, place: Remote, len: usize) -> Result<Source<'_>, Error>;

    /// The `len` bytes at `place`, to be written.
    fn sink(&mut self, place: Remote, len: usize) -> Result<Sink<'_>, Error>;
}

/// One region that is the whole process, by virtual address. Only here do origins copy directly.
pub struct AddressSpace(());

impl AddressSpace {
    /// The region's key.
    pub const KEY: Key = Key(0);

    /// # Safety
    /// Every request that a peer makes must name memory that is valid for it, and that no Rust
    /// reference covers, until the request has completed.
    pub unsafe fn trusting_peers() -> Self {
        Self(())
    }

    #[inline(always)]
    fn locate(place: Remote, len: usize) -> Result<*mut u8, Error> {
        if place.key != Self::KEY {
            return Err(Error::Key);
        }
        let start = usize::try_from(place.address).ok().filter(|at| at.checked_add(len).is_some());
        start.map(std::ptr::with_exposed_provenance_mut).ok_or(Error::Bounds)
    }
}

impl Regions for AddressSpace {
    #[inline(always)]
    fn source(&mut self, place: Remote, len: usize) -> Result<Source<'_>, Error> {
        // SAFETY: whoever made this region vouched for the addresses that peers name.
        Self::locate(place, len).map(|start| unsafe { Source::from_raw(start, len) })
    }

    #[inline(always)]
    fn sink(&mut self, place: Remote, len: usize) -> Result<Sink<'_>, Error> {
        // SAFETY: whoever made this region vouched for the addresses that peers name.
        Self::locate(place, len).map(|start| unsafe { Sink::from_raw(start, len) })
    }
}
