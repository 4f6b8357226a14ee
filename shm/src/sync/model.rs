//! Shared memory for the loom model checker, and helpers for the loom tests of this crate and of the crates above it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, SeqCst};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

use crate::memory::Memory;

/// A [`Memory`] whose accesses loom interleaves. Its futex never times out, so loom reports a lost wake-up as a
/// deadlock.
#[derive(Clone)]
pub struct Model {
    words: Arc<Vec<AtomicU64>>,
    futex: Arc<(Mutex<()>, Condvar)>,
    /// Whether `light_fence` is a full fence, which models the `membarrier` that a sleeper runs in the shipped code.
    stores_drain: bool,
}

impl Model {
    pub fn new(bytes: usize) -> Self {
        let words = Arc::new((0..bytes / 8).map(|_| AtomicU64::new(0)).collect());
        Self { words, futex: Arc::default(), stores_drain: true }
    }

    /// The same words, with a `light_fence` that orders nothing, to show what can happen before a sleeper's
    /// `membarrier`.
    pub fn without_membarrier(self) -> Self {
        Self { stores_drain: false, ..self }
    }
}

impl Memory for Model {
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.words[at / 8].load(order)
    }

    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.words[at / 8].store(value, order);
    }

    fn swap(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.words[at / 8].swap(value, order)
    }

    fn fetch_add(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.words[at / 8].fetch_add(value, order)
    }

    fn fetch_or(&self, at: usize, bits: u64, order: Ordering) {
        self.words[at / 8].fetch_or(bits, order);
    }

    fn compare_exchange(&self, at: usize, old: u64, new: u64) -> Result<u64, u64> {
        self.words[at / 8].compare_exchange(old, new, AcqRel, Acquire)
    }

    fn fence(&self) {
        fence(SeqCst);
    }

    fn light_fence(&self) {
        if self.stores_drain {
            fence(SeqCst);
        }
    }

    fn drain_stores(&self) {
        unreachable!("write-combining stores were drained in a model of ordinary shared memory");
    }

    fn wait(&self, at: usize, _: Duration) {
        let guard = self.futex.0.lock().unwrap();
        if self.load(at, Relaxed) == 1 {
            drop(self.futex.1.wait(guard));
        }
    }

    fn wake(&self, _: usize) {
        let _guard = self.futex.0.lock().unwrap();
        self.futex.1.notify_all();
    }
}

/// Non-atomic cells that stand for a payload. Loom fails the test if an access to a cell races with a write.
#[derive(Clone)]
pub struct Plain(Arc<Vec<UnsafeCell<u64>>>);

#[allow(unsafe_code, clippy::arc_with_non_send_sync)]
impl Plain {
    pub fn new(cells: usize) -> Self {
        Self(Arc::new((0..cells).map(|_| UnsafeCell::new(0)).collect()))
    }

    pub fn set(&self, at: usize, value: u64) {
        // SAFETY: no other access to the cell overlaps this write: loom runs one thread at a time, and `with_mut`
        // panics on a data race before it calls the closure.
        self.0[at].with_mut(|cell| unsafe { *cell = value });
    }

    pub fn get(&self, at: usize) -> u64 {
        // SAFETY: no write to the cell overlaps this read: loom runs one thread at a time, and `with` panics on a data
        // race before it calls the closure.
        self.0[at].with(|cell| unsafe { *cell })
    }
}

/// Runs `scenario` in every interleaving with at most three preemptions, a bound that keeps the tests quick.
pub fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}

/// Runs `rank(0)` and `rank(1)` on two loom threads, and waits for both.
pub fn both(rank: impl Fn(usize) + Clone + 'static) {
    let other = rank.clone();
    let other = loom::thread::spawn(move || other(1));
    rank(0);
    other.join().unwrap();
}

/// Polls `ready` until it returns a value. It yields in between, since loom would otherwise explore the loop for ever.
pub fn spin<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    loop {
        match ready() {
            Some(value) => return value,
            None => loom::thread::yield_now(),
        }
    }
}
