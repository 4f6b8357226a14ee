//! Bytes that many threads share. Every access holds the locks of the stripes that it touches, and no
//! other process ever writes them.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use shm::Sink;

use crate::{Buffer, lock};

const STRIPES: usize = 32;
const SMALLEST_STRIPE: usize = 4096;
const ALIGNMENT: usize = 64;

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

impl Buffer {
    /// Memory that the caller already has. `owner` is dropped once the library has no more use for it.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be initialised, and stay readable and writable from any thread
    /// until `owner` is dropped. They may be in no other buffer but the clones and slices of this one.
    /// Other accesses to them must keep to the rules at [`Self::as_ptr`].
    pub unsafe fn from_raw_parts(
        start: *mut u8,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        let stripe = len.div_ceil(STRIPES).next_power_of_two().max(SMALLEST_STRIPE);
        let locks = (0..len.div_ceil(stripe)).map(|_| CachePadded::default()).collect();
        Self::whole(Memory { start, len, shift: stripe.ilog2(), locks, _owner: Box::new(owner) })
    }

    /// `len` bytes of zeros that start on a cache line, and so suit every [`Datatype`](crate::Datatype).
    pub fn zeroed(len: usize) -> Self {
        let mut bytes = vec![0_u8; len.saturating_add(ALIGNMENT)];
        let start = bytes.as_mut_ptr();
        let start = start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT);
        // SAFETY: the vector has `len` bytes from there, which stay in place and are not used again.
        unsafe { Self::from_raw_parts(start, len, bytes) }
    }
}

impl Memory {
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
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

    /// Like [`Self::with_sink`], for code that the compiler is to vectorise.
    #[inline]
    pub fn with_bytes<T>(&self, range: Range<usize>, with: impl FnOnce(&mut [u8]) -> T) -> T {
        self.with_sink(range, |sink| match sink.len() {
            0 => with(&mut []),
            // SAFETY: the bytes are initialised, and are this thread's alone while the sink lives.
            len => with(unsafe { std::slice::from_raw_parts_mut(sink.as_ptr(), len) }),
        })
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
