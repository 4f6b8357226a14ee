//! A context's waits. They make progress, and when nothing happens they spin, then yield, then sleep.

use std::time::{Duration, Instant};

use policy::tuning;

use super::Context;
use crate::{Completion, Counter, Error};

/// Room in a channel of the user's own ends no sleep.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

impl Context {
    /// The next entry of the queue, once there is one.
    ///
    /// # Errors
    /// [`Error::TimedOut`]. An operation that fails is an entry like any other.
    pub fn wait(&mut self, timeout: Duration) -> Result<Completion, Error> {
        self.wait_until(timeout, None, Self::take_completion)
    }

    /// Waits until the successes of `counter` reach `threshold`, whichever thread adds them.
    ///
    /// # Errors
    /// [`Error::Failures`], [`Error::TimedOut`] or [`Error::Stalled`].
    pub fn wait_for(
        &mut self,
        counter: &Counter,
        threshold: u64,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.wait_until(timeout, Some(counter), |_| counter.verdict(threshold))?
    }

    /// Waits until every operation that was posted here has taken effect or failed, even one that has
    /// completed locally. Their entries stay in the queue.
    ///
    /// # Errors
    /// [`Error::TimedOut`] or [`Error::Stalled`].
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Error> {
        self.wait_until(timeout, None, |context| (context.queue.under_way == 0).then_some(()))
    }

    /// Closes gracefully: finishes its own operations and the replies that are due, and then disconnects.
    /// After `timeout` it closes by force, as dropping it does.
    ///
    /// # Errors
    /// The first failure that is still in the queue, or else that of the wait.
    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        let mut failure = None;
        let outcome = self.wait_until(timeout, None, |context| {
            while let Some(entry) = context.take_completion() {
                if let Completion::Failed { error, .. } = entry {
                    failure.get_or_insert(error);
                }
            }
            (context.queue.under_way == 0 && context.driver.has_answered_all()).then_some(())
        });
        failure.map_or(outcome, Err)
    }

    #[inline]
    fn wait_until<T>(
        &mut self,
        timeout: Duration,
        counter: Option<&Counter>,
        mut ready: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        // A short wait never reads the clock.
        let mut began = None;
        loop {
            let mut is_first = began.is_none();
            for _ in 0..tuning::LIBRARY_POLLS_PER_CLOCK_READ {
                if let Some(outcome) = ready(self) {
                    return Ok(outcome);
                }
                is_first |= self.progress();
            }
            let left = timeout.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                let error = if self.queue.is_stalled() { Error::Stalled } else { Error::TimedOut };
                return ready(self).ok_or(error);
            }
            let (mut backoff, mut outcome) = (self.backoff, None);
            backoff.pause(is_first, |time| {
                for counter in self.triggers.counters().chain(counter) {
                    counter.wake_on_change(&self.waker);
                }
                // A change that came before that wakes nobody.
                let is_silent = !self.progress();
                outcome = ready(self);
                is_silent && outcome.is_none() && self.sleep(time.min(LONGEST_SLEEP).min(left))
            });
            self.backoff = backoff;
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
        }
    }

    /// Returns whether it could.
    fn sleep(&mut self, time: Duration) -> bool {
        if self.queue.is_stalled() {
            // The requests that it does not read would end a sleep on the transport at once.
            std::thread::sleep(time.min(Duration::from_millis(1)));
            return true;
        }
        self.driver.may_sleep().then(|| self.driver.transport().sleep(time)).is_some()
    }
}
