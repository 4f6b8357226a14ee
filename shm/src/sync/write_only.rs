//! Access to words that a peer reads, by stores alone. The same code then works across a SCIF bus, where a load is a
//! round trip and a read-modify-write is not atomic.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::Sink;
use crate::memory::Memory;
use crate::os::region::Words;

/// Words that this process writes and a peer reads, in shared memory or across a SCIF bus.
#[derive(Clone)]
pub struct WriteOnly<M> {
    memory: M,
    /// Whether the words lie across a bus. Stores to them are then write-combining: the processor may hold them back
    /// for any time and send them in any order, whatever their `Ordering`.
    is_across: bool,
}

impl<M: Memory> WriteOnly<M> {
    pub fn new(memory: M, is_across: bool) -> Self {
        Self { memory, is_across }
    }

    /// Wraps words in ordinary shared memory, where a release store is enough to publish.
    pub fn shared(memory: M) -> Self {
        Self { memory, is_across: false }
    }

    pub fn is_across(&self) -> bool {
        self.is_across
    }

    /// Stores `value` so that the peer sees it only after all earlier stores. Across a bus, the first drain keeps that
    /// order, and the second keeps the word from lingering in a write-combining buffer.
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

    /// Orders the words published so far before later loads from this process's own memory.
    pub fn fence(&self) {
        self.memory.fence();
    }
}

impl WriteOnly<Words> {
    /// The `len` bytes at `at`, for writing a payload. The peer may read them only after a later [`Self::publish`].
    #[inline(always)]
    pub fn sink(&self, at: usize, len: usize) -> Sink<'_> {
        self.memory.sink(at, len)
    }

    /// The address of the byte at `at`, for a prefetch. That is harmless across a bus, since processors ignore
    /// prefetches of write-combining memory.
    pub fn address(&self, at: usize) -> *const u8 {
        self.memory.address(at)
    }
}
