//! Bytes that many threads share. Every access holds the locks of the stripes that it touches, and no
//! other process ever writes them.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use shm::Sink;

use crate::lock;

const STRIPES: usize = 32;
const SMALLEST_STRIPE: usize = 4096;

pub struct Memory {
    start: *mut u8,
    len: usize,
    /// The logarithm of a stripe's length.
    shift: u32,
    locks: Box<[CachePadded<Mutex<()>>]>,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the bytes belong to no thread, and are reached only under their locks.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// # Safety
    /// As for [`Buffer::from_raw_parts`](crate::Buffer::from_raw_parts).
    pub unsafe fn new(start: *mut u8, len: usize, owner: Box<dyn Send + Sync>) -> Self {
        let stripe = len.div_ceil(STRIPES).next_power_of_two().max(SMALLEST_STRIPE);
        let locks = (0..len.div_ceil(stripe)).map(|_| CachePadded::default()).collect();
        Self { start, len, shift: stripe.ilog2(), locks, _owner: owner }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// Runs `with` on `range`, which must lie inside. It must not reach for any other memory.
    #[inline(always)]
    pub fn with_sink<T>(&self, range: Range<usize>, with: impl FnOnce(Sink<'_>) -> T) -> T {
        assert!(range.start <= range.end && range.end <= self.len, "the range lies inside");
        // Even an empty range takes a lock where there is one, as closing a region relies on it.
        let stripe = |at: usize| (at >> self.shift).min(self.locks.len().saturating_sub(1));
        let (first, last) = (stripe(range.start), stripe(range.end.saturating_sub(1)));
        let _first = self.locks.get(first).map(|mutex| lock(mutex));
        let _rest;
        if last > first {
            _rest = self.lock_all(first + 1..last + 1);
        }
        // SAFETY: the bytes lie inside, and the locks keep everyone else from them.
        with(unsafe { Sink::from_raw(self.start.wrapping_add(range.start), range.len()) })
    }

    /// Everyone locks in ascending order.
    #[inline(never)]
    fn lock_all(&self, stripes: Range<usize>) -> [Option<MutexGuard<'_, ()>>; STRIPES] {
        let mut locks = self.locks[stripes].iter();
        std::array::from_fn(|_| locks.next().map(|mutex| lock(mutex)))
    }

    /// Returns once every access that had begun is over.
    pub fn wait_for_accesses(&self) {
        self.locks.iter().for_each(|mutex| drop(lock(mutex)));
    }
}
