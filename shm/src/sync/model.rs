//! Memory under loom's control, for the models of this crate and of those above it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, SeqCst};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

use crate::memory::Memory;

/// Memory under loom's control. Its futex never times out, so a lost wake-up is a deadlock.
#[derive(Clone)]
pub struct Model {
    words: Arc<Vec<AtomicU64>>,
    futex: Arc<(Mutex<()>, Condvar)>,
    /// Makes a light fence a real one, as a sleeper's `membarrier` does in the shipped code.
    stores_drain: bool,
}

impl Model {
    pub fn new(bytes: usize) -> Self {
        let words = Arc::new((0..bytes / 8).map(|_| AtomicU64::new(0)).collect());
        Self { words, futex: Arc::default(), stores_drain: true }
    }

    /// The same words, for a thread whose light fences nobody makes real.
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
        unreachable!("this memory is coherent");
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

/// Plain memory, on which loom reports any access that is not ordered after the last write.
#[derive(Clone)]
pub struct Plain(Arc<Vec<UnsafeCell<u64>>>);

#[allow(unsafe_code, clippy::arc_with_non_send_sync)]
impl Plain {
    pub fn new(cells: usize) -> Self {
        Self(Arc::new((0..cells).map(|_| UnsafeCell::new(0)).collect()))
    }

    pub fn set(&self, at: usize, value: u64) {
        // SAFETY: loom runs one thread at a time, and panics first if the access races.
        self.0[at].with_mut(|cell| unsafe { *cell = value });
    }

    pub fn get(&self, at: usize) -> u64 {
        // SAFETY: as above.
        self.0[at].with(|cell| unsafe { *cell })
    }
}

pub fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}

/// Runs `rank` for 0 and 1 at once.
pub fn both(rank: impl Fn(usize) + Clone + 'static) {
    let other = rank.clone();
    let other = loom::thread::spawn(move || other(1));
    rank(0);
    other.join().unwrap();
}

/// Lets other threads run until `ready` has a value.
pub fn spin<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    loop {
        match ready() {
            Some(value) => return value,
            None => loom::thread::yield_now(),
        }
    }
}
