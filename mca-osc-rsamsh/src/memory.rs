//! Bytes that a member has opened to a window, and how this process gets at them.
#![allow(unsafe_code)]

use engine::{Trusted, Work};
use runtime::Runtime;
use shm::{Link, PeerId, Place, Region, Sink};

use crate::control::AccumulateLock;

pub struct Memory {
    /// In their owner's process.
    address: u64,
    len: usize,
    mapped: Option<Region>,
    pub lock: AccumulateLock,
}

impl Memory {
    /// The address is that of the peer at the other end of `link`, or else of this process.
    ///
    /// # Safety
    /// Their owner must have opened these bytes to the window, and both they and `link` must last while this is used.
    #[inline]
    pub unsafe fn new(
        runtime: &Runtime,
        link: Option<(PeerId, &Link)>,
        address: u64,
        len: usize,
    ) -> Self {
        let (start, is_in_arena) =
            match link.map(|(peer, link)| runtime.find(peer, link, address, len)) {
                None => {
                    let start = std::ptr::with_exposed_provenance(address as usize);
                    (Some(start), runtime.node.arena().holds(address, len))
                }
                Some(Place::Mapped(region, offset)) => (Some(region.address(offset)), true),
                Some(place) => (None, !matches!(place, Place::Private)),
            };
        // SAFETY: the caller's promise.
        let mapped = start.map(|start| unsafe { Region::unowned(start.cast_mut(), len) });
        let lock = if is_in_arena { AccumulateLock::Arena } else { AccumulateLock::Private };
        Self { address, len, mapped, lock }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The `len` bytes from `offset`, which must lie inside, if they are mapped.
    #[inline(always)]
    pub fn mapped(&self, offset: usize, len: usize) -> Option<Sink<'_>> {
        self.mapped.as_ref().map(|region| region.sink(offset, len))
    }
}

/// Bytes of a [`Memory`] that is not mapped.
#[derive(Clone, Copy)]
pub struct Remote {
    pub peer: PeerId,
    address: u64,
    len: usize,
    lock: u64,
    /// No process but the peer takes the lock.
    pub is_private: bool,
}

impl Remote {
    /// No bytes.
    pub fn none(peer: PeerId) -> Self {
        Self { peer, address: 0, len: 0, lock: 0, is_private: true }
    }

    /// # Safety
    /// `memory` must be that of `peer`, which has the window's control block at `control`.
    #[inline(always)]
    pub unsafe fn new(
        peer: PeerId,
        control: u64,
        memory: &Memory,
        offset: usize,
        len: usize,
    ) -> Self {
        assert!(offset <= memory.len && len <= memory.len - offset);
        Self {
            peer,
            address: memory.address + offset as u64,
            len,
            lock: control + memory.lock as u64,
            is_private: matches!(memory.lock, AccumulateLock::Private),
        }
    }

    /// The task of doing `work`, which must end at `end`, from its first byte on.
    #[inline(always)]
    pub fn task<T>(self, work: Work, end: usize, is_atomic: bool, token: T) -> Trusted<T> {
        assert!(end <= self.len);
        // SAFETY: the bytes are in the window, which its owner frees only after this rank's operations have completed.
        unsafe {
            Trusted::under_lock(if is_atomic { self.lock } else { 0 }, self.address, work, token)
        }
    }
}
