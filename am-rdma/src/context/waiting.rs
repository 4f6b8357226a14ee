//! A context's blocking calls. They make progress, and while nothing happens they spin, then yield, and then sleep.

use std::time::{Duration, Instant};

use policy::tuning;

use super::Context;
use crate::{Completion, Counter, Error};

/// No sleep lasts longer than this, since a program's own channel wakes nobody when it has room to send again.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

impl Context {
    /// Makes progress until the completion queue has an entry, and takes that entry.
    ///
    /// # Errors
    /// [`Error::TimedOut`]. An operation that has failed is no error here, but a [`Completion::Failed`].
    pub fn wait(&mut self, timeout: Duration) -> Result<Completion, Error> {
        self.wait_until(timeout, None, Self::take_completion)
    }

    /// Makes progress until the successes of `counter` reach `threshold`. Any thread may add them.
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

    /// Makes progress until every operation posted on this context has taken effect or failed, including those that
    /// have already completed locally. Their entries stay in the queue.
    ///
    /// # Errors
    /// [`Error::TimedOut`] or [`Error::Stalled`].
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Error> {
        self.wait_until(timeout, None, |context| (context.queue.under_way == 0).then_some(()))
    }

    /// Closes the context gracefully: it finishes its own operations, sends the replies that it owes, and then
    /// disconnects. After `timeout` it closes by force, as dropping it does.
    ///
    /// # Errors
    /// The error of the first [`Completion::Failed`] that was still in the queue, or else [`Error::TimedOut`].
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

    /// Makes progress until `ready` gives a value or `timeout` has passed. A change of `counter` ends a sleep.
    #[inline]
    fn wait_until<T>(
        &mut self,
        timeout: Duration,
        counter: Option<&Counter>,
        mut ready: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        // The clock is first read after one round of polls, so a short wait never pays for it.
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
                // A counter that changed before `wake_on_change` wakes nobody, so check again before sleeping.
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

    /// Sleeps for at most `time`. Returns false, without sleeping, if the transport is not ready to wake this context.
    fn sleep(&mut self, time: Duration) -> bool {
        if self.queue.is_stalled() {
            // A stalled context leaves requests unread, and those would end a sleep on the transport at once.
            std::thread::sleep(time.min(Duration::from_millis(1)));
            return true;
        }
        self.driver.may_sleep().then(|| self.driver.transport().sleep(time)).is_some()
    }
}
