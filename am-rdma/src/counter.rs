//! [`Counter`], which counts completed operations and lets threads sleep until it reaches a threshold.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use shm::lock;

use crate::Error;

/// Two counts: of the operations that have succeeded, and of those that have failed. Clones share the counts, even
/// between threads.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    successes: AtomicU64,
    errors: AtomicU64,
    /// Whether `sleepers` has any waker, so that the usual addition need not take the mutex.
    has_sleepers: AtomicBool,
    sleepers: Mutex<Vec<Waker>>,
}

struct Parked(Thread);

impl Wake for Parked {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local!(static UNPARK: Waker = Arc::new(Parked(thread::current())).into());

impl Counter {
    /// A counter at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of successes so far.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.successes.load(SeqCst)
    }

    /// Adds `count` to the successes, as a completed operation adds 1, and wakes any waiters.
    #[inline]
    pub fn add(&self, count: u64) {
        self.raise(&self.0.successes, count);
    }

    /// The number of failures since the last [`Self::take_errors`]. While it is not zero, any wait or triggered
    /// operation whose threshold has not been reached fails with [`Error::Failures`].
    #[inline]
    pub fn errors(&self) -> u64 {
        self.0.errors.load(SeqCst)
    }

    /// Returns the number of failures, and resets it to zero.
    pub fn take_errors(&self) -> u64 {
        self.0.errors.swap(0, SeqCst)
    }

    /// Sleeps until the successes reach `threshold`. This call makes no progress, so it is for a thread that has no
    /// context. A thread that has one should use [`Context::wait_for`](crate::Context::wait_for).
    ///
    /// # Errors
    /// [`Error::Failures`] or [`Error::TimedOut`].
    pub fn wait(&self, threshold: u64, timeout: Duration) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            UNPARK.with(|waker| self.wake_on_change(waker));
            if let Some(outcome) = self.verdict(threshold) {
                return outcome;
            }
            thread::park_timeout(timeout.checked_sub(began.elapsed()).ok_or(Error::TimedOut)?);
        }
    }

    /// The outcome of a wait for `threshold`, or `None` if the wait must go on.
    #[inline]
    pub(crate) fn verdict(&self, threshold: u64) -> Option<Result<(), Error>> {
        // The errors are read first, so that every success that came before a failure is seen too.
        let errors = self.errors();
        if self.get() >= threshold {
            Some(Ok(()))
        } else {
            (errors > 0).then_some(Err(Error::Failures(errors)))
        }
    }

    pub(crate) fn add_error(&self) {
        self.raise(&self.0.errors, 1);
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Makes the next change of either count wake `waker`. The caller must check the counts after this call and before
    /// it sleeps, since an earlier change wakes nobody.
    pub(crate) fn wake_on_change(&self, waker: &Waker) {
        let mut sleepers = lock(&self.0.sleepers);
        if !sleepers.iter().any(|sleeper| sleeper.will_wake(waker)) {
            sleepers.push(waker.clone());
        }
        self.0.has_sleepers.store(true, SeqCst);
    }

    #[inline]
    fn raise(&self, count: &AtomicU64, by: u64) {
        count.fetch_add(by, SeqCst);
        if self.0.has_sleepers.load(SeqCst) {
            let mut sleepers = lock(&self.0.sleepers);
            self.0.has_sleepers.store(false, SeqCst);
            sleepers.drain(..).for_each(Waker::wake);
        }
    }
}
