//! The memory that a member exposes in a window, as an origin reaches it: mapped into this process, or by its address
//! in the member's.
#![allow(unsafe_code)]

use engine::{Trusted, Work};
use runtime::Runtime;
use shm::{Link, PeerId, Place, Region, Sink};

use crate::control::AccumulateLock;

/// One member's window memory, or one region that it has attached to a dynamic window.
pub struct WindowMemory {
    /// The memory's address in its owner's process.
    address: u64,
    len: usize,
    /// Where this process can load and store the memory. It is `None` if operations must be shipped.
    mapped: Option<Region>,
    /// The lock, in the owner's control block, that accumulates on this memory hold.
    pub lock: AccumulateLock,
}

impl WindowMemory {
    /// Maps the `len` bytes at `address` in `peer`, if they lie in its arena. Without a `link`, the address is one of
    /// this process.
    ///
    /// # Safety
    /// The owner must have exposed these bytes in the window, and both they and `link` must outlive the result.
    #[inline]
    pub unsafe fn new(
        runtime: &Runtime,
        peer: PeerId,
        link: Option<&Link>,
        address: u64,
        len: usize,
    ) -> Self {
        let (start, is_in_arena) = match link.map(|link| runtime.find(peer, link, address, len)) {
            None => {
                let start = std::ptr::with_exposed_provenance(address as usize);
                (Some(start), runtime.node.arena().holds(address, len))
            }
            Some(Place::Mapped(region, offset)) => (Some(region.address(offset)), true),
            Some(place) => (None, !matches!(place, Place::Private)),
        };
        // SAFETY: `start` is this process's address of the `len` exposed bytes. The caller keeps them alive, and also
        // `link`, which owns the mapping of a peer's segment.
        let mapped = start.map(|start| unsafe { Region::unowned(start.cast_mut(), len) });
        let lock = if is_in_arena { AccumulateLock::Arena } else { AccumulateLock::Private };
        Self { address, len, mapped, lock }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The `len` bytes at `offset`, or `None` if the memory is not mapped. The range must lie within the memory.
    #[inline(always)]
    pub fn mapped(&self, offset: usize, len: usize) -> Option<Sink<'_>> {
        self.mapped.as_ref().map(|region| region.sink(offset, len))
    }
}

/// The bytes of an unmapped [`WindowMemory`] that a shipped operation works on, by their address in the target.
#[derive(Clone, Copy)]
pub struct Remote {
    pub peer: PeerId,
    address: u64,
    len: usize,
    /// The address of the accumulate lock in the target's process.
    lock: u64,
    /// The memory is outside the target's arena, so no other process takes its lock, and the target can always apply an
    /// accumulate at once.
    pub is_private: bool,
}

/// Whether the target holds a lock while it applies a shipped operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locking {
    None,
    Accumulate,
}

impl Remote {
    /// An empty range at `peer`, for the empty put by which a flush asks for a reply.
    pub fn none(peer: PeerId) -> Self {
        Self { peer, address: 0, len: 0, lock: 0, is_private: true }
    }

    /// The `len` bytes at `offset` in `memory`.
    ///
    /// # Safety
    /// `memory` must belong to `peer`, and `control` must be the address of that peer's control block for the same
    /// window.
    #[inline(always)]
    pub unsafe fn new(
        peer: PeerId,
        control: u64,
        memory: &WindowMemory,
        offset: usize,
        len: usize,
    ) -> Self {
        assert!(
            offset <= memory.len && len <= memory.len - offset,
            "a one-sided operation lies outside its target's window"
        );
        Self {
            peer,
            address: memory.address + offset as u64,
            len,
            lock: control + memory.lock as u64,
            is_private: matches!(memory.lock, AccumulateLock::Private),
        }
    }

    /// The engine's task that does `work` on these bytes. `work` must not reach beyond the offset `end`.
    #[inline(always)]
    pub fn task<T>(self, work: Work, end: usize, locking: Locking, token: T) -> Trusted<T> {
        assert!(
            end <= self.len,
            "a one-sided operation reaches past the bytes that were checked for it"
        );
        let lock = if locking == Locking::Accumulate { self.lock } else { 0 };
        // SAFETY: `new` and the check above keep the work inside the target's window, and `lock` is 0 or in its control
        // block. The target frees both only after this rank's operations have completed.
        unsafe { Trusted::under_lock(lock, self.address, work, token) }
    }
}
