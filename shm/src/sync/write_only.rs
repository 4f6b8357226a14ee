//! The one way into a peer's inbox. It has no loads and no atomics, because across a bus the first are
//! round trips and the second are not atomic.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::Sink;
use crate::memory::Memory;
use crate::os::region::Words;

/// Words that a peer reads.
#[derive(Clone)]
pub struct WriteOnly<M> {
    memory: M,
    /// They lie across a bus. Stores to them are write-combining: the processor may hold them back for
    /// any time and send them in any order, whatever their `Ordering`.
    is_across: bool,
}

impl<M: Memory> WriteOnly<M> {
    pub fn new(memory: M, is_across: bool) -> Self {
        Self { memory, is_across }
    }

    #[inline(always)]
    pub fn is_across(&self) -> bool {
        self.is_across
    }

    /// Stores a word that the peer will see, and not before anything that was stored earlier.
    #[inline(always)]
    pub fn publish(&self, at: usize, value: u64) {
        if self.is_across {
            self.memory.drain_stores();
            self.memory.store(at, value, Relaxed);
            self.memory.drain_stores();
        } else {
            self.memory.store(at, value, Release);
        }
    }

    /// Orders what has been published before later loads from this process's own memory.
    pub fn fence(&self) {
        self.memory.fence();
    }
}

impl WriteOnly<Words> {
    /// Bytes to fill, and then to publish a word about.
    #[inline(always)]
    pub fn sink(&self, at: usize, len: usize) -> Sink<'_> {
        self.memory.sink(at, len)
    }

    /// The address of a byte, for a hint to the cache. Processors ignore hints for write-combining memory.
    #[inline(always)]
    pub fn address(&self, at: usize) -> *const u8 {
        self.memory.address(at)
    }
}
