//! The memory behind a buffer, which many threads share. It is divided into stripes with a mutex each, and every access
//! locks the stripes that it touches. No other process ever writes it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use policy::tuning;
use shm::{Sink, lock};

pub struct Memory {
    start: *mut u8,
    len: usize,
    /// The base-2 logarithm of a stripe's length in bytes.
    shift: u32,
    locks: Box<[CachePadded<Mutex<()>>]>,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the caller of `Memory::new` guarantees that any thread may use the bytes at `start`, and `_owner` is `Send`.
unsafe impl Send for Memory {}
// SAFETY: `with_sink` is the only access to the bytes here, and it holds the mutexes of all stripes that it touches.
unsafe impl Sync for Memory {}

impl Memory {
    /// Puts the `len` bytes at `start` under new locks.
    ///
    /// # Safety
    /// The bytes must be initialised, and stay readable and writable from any thread until `owner` is dropped. No other
    /// `Memory` may contain them, since it would have other locks.
    pub unsafe fn new(start: *mut u8, len: usize, owner: Box<dyn Send + Sync>) -> Self {
        let stripe =
            len.div_ceil(tuning::BUFFER_STRIPES).next_power_of_two().max(tuning::BUFFER_STRIPE_MIN);
        let locks = (0..len.div_ceil(stripe)).map(|_| CachePadded::default()).collect();
        Self { start, len, shift: stripe.ilog2(), locks, _owner: owner }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// Runs `with` on the bytes of `range` while they are locked. `with` must not access any buffer, since that could
    /// deadlock. It panics if `range` does not lie inside.
    #[inline(always)]
    pub fn with_sink<T>(&self, range: Range<usize>, with: impl FnOnce(Sink<'_>) -> T) -> T {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "an access lies outside its buffer's memory"
        );
        // An empty range takes a lock too, if the memory has any, since closing a region relies on every access doing
        // so.
        let stripe = |at: usize| (at >> self.shift).min(self.locks.len().saturating_sub(1));
        let (first, last) = (stripe(range.start), stripe(range.end.saturating_sub(1)));
        let _first = self.locks.get(first).map(|mutex| lock(mutex));
        let _rest;
        if last > first {
            _rest = self.lock_all(first + 1..last + 1);
        }
        // SAFETY: the assertion keeps `range` inside the bytes that `Memory::new` was given, and `_first` and `_rest`
        // keep other threads out of them until `with` returns.
        with(unsafe { Sink::from_raw(self.start.wrapping_add(range.start), range.len()) })
    }

    /// Locks `stripes` in ascending order. Every thread uses that order, so none can deadlock.
    #[inline(never)]
    fn lock_all(
        &self,
        stripes: Range<usize>,
    ) -> [Option<MutexGuard<'_, ()>>; tuning::BUFFER_STRIPES] {
        let mut locks = self.locks[stripes].iter();
        std::array::from_fn(|_| locks.next().map(|mutex| lock(mutex)))
    }

    /// Waits until every access that began before this call has ended, by taking each lock in turn.
    pub fn wait_for_accesses(&self) {
        self.locks.iter().for_each(|mutex| drop(lock(mutex)));
    }
}
