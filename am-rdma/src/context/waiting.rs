//! A context's waits. They make progress, and when nothing happens they spin, then yield, then sleep.

use std::time::{Duration, Instant};

use super::Context;
use crate::{Completion, Counter, Error};

/// Polls from one look at the clock to the next.
const POLLS_PER_LOOK: usize = 32;
/// Room in a peer's channel and a timeout end no sleep, so one lasts this part of the silence so far.
const SILENCE_PER_NAP: u32 = 4;
const LONGEST_NAP: Duration = Duration::from_millis(100);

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

    /// Closes gracefully: finishes its own operations and the replies that it owes, and then disconnects.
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
            (context.queue.under_way == 0 && context.driver.owes_nothing()).then_some(())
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
        // When the wait began, and when something last happened. A short one never reads the clock.
        let mut times = None;
        loop {
            let mut is_busy = false;
            for _ in 0..POLLS_PER_LOOK {
                if let Some(outcome) = ready(self) {
                    return Ok(outcome);
                }
                is_busy |= self.progress();
            }
            let now = Instant::now();
            let (began, last_event) = times.get_or_insert((now, now));
            if is_busy {
                *last_event = now;
            }
            let (silence, left) = (now - *last_event, timeout.saturating_sub(now - *began));
            if left.is_zero() {
                let error = if self.queue.is_stalled() { Error::Stalled } else { Error::TimedOut };
                return ready(self).ok_or(error);
            }
            if self.settings.sleep && silence >= self.settings.sleep_after {
                for counter in self.triggers.counters().chain(counter) {
                    counter.wake_on_change(&self.waker);
                }
                if !self.progress() {
                    match ready(self) {
                        Some(outcome) => return Ok(outcome),
                        None => self.nap((silence / SILENCE_PER_NAP).min(LONGEST_NAP).min(left)),
                    }
                } else {
                    *last_event = now;
                }
            } else if silence >= self.settings.yield_after {
                std::thread::yield_now();
            }
        }
    }

    fn nap(&mut self, time: Duration) {
        if self.queue.is_stalled() {
            // The requests that it does not read would end a sleep on the transport at once.
            std::thread::sleep(time.min(Duration::from_millis(1)));
        } else if self.driver.may_sleep() {
            self.driver.transport().sleep(time);
        }
    }
}
