//! Counting events, and sleeping until there are enough.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::{Error, lock};

/// Counts operations that succeed and, apart from those, that fail. Clones share the counts, also
/// between threads.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    successes: AtomicU64,
    errors: AtomicU64,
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

    /// The successes so far.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.successes.load(SeqCst)
    }

    /// Adds to the successes, as operations do.
    #[inline]
    pub fn add(&self, count: u64) {
        self.raise(&self.0.successes, count);
    }

    /// The failures since they were last taken. While there are any, a wait or a triggered operation
    /// whose threshold has not been reached fails with [`Error::Failures`].
    #[inline]
    pub fn errors(&self) -> u64 {
        self.0.errors.load(SeqCst)
    }

    /// Returns the failures, and counts them from zero again.
    pub fn take_errors(&self) -> u64 {
        self.0.errors.swap(0, SeqCst)
    }

    /// Sleeps until the successes reach `threshold`. This makes no progress, so it is for a thread that
    /// has no context; the others use [`Context::wait_for`](crate::Context::wait_for).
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

    /// How a wait for `threshold` ends, if it does now.
    #[inline]
    pub(crate) fn verdict(&self, threshold: u64) -> Option<Result<(), Error>> {
        // In this order, a failure never hides successes that came before it.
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

    /// Has the next change wake `waker`. Look at the counts after this, and before sleeping.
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
