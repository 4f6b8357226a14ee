//! Counting empty polls, so that only a rank with nothing to do reads the clock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use config::{Counter, Settings};
use shm::{Backoff, Node, Pause};

use crate::gate::{Gate, Threading};
use crate::statistics::COUNTS;

/// Empty polls from one pause to the next.
const POLLS_PER_PAUSE: u32 = 128;
/// Not everything that a rank waits for ends a sleep: a credit does not.
const LONGEST_SLEEP: Duration = Duration::from_millis(4);

pub struct Idle {
    /// Empty polls in a row. Threads may miscount, to no harm.
    polls: AtomicU32,
    backoff: Gate<Backoff>,
}

impl Idle {
    pub fn new(settings: &Settings, threading: Threading) -> Self {
        Self { polls: AtomicU32::new(0), backoff: Gate::new(threading, Backoff::new(settings)) }
    }

    /// Counts a poll, and returns whether it is time for [`Self::pause`].
    #[inline(always)]
    pub fn count(&self, events: usize) -> bool {
        let polls = if events == 0 { self.polls.load(Relaxed).wrapping_add(1) } else { 1 };
        self.polls.store(polls, Relaxed);
        polls.is_multiple_of(POLLS_PER_PAUSE)
    }

    /// Yields or sleeps if that is due, and returns whether it did.
    pub fn pause(&self, node: &Node, may_sleep: impl FnOnce() -> bool) -> bool {
        let Some(mut backoff) = self.backoff.try_enter() else { return false };
        let sleep =
            |time: Duration| may_sleep().then(|| node.sleep(time.min(LONGEST_SLEEP))).is_some();
        match backoff.pause(self.polls.load(Relaxed) == POLLS_PER_PAUSE, sleep) {
            Pause::None => return false,
            Pause::Yield => COUNTS.raise_alone(Counter::Yields),
            Pause::Sleep => COUNTS.raise_alone(Counter::Sleeps),
        }
        true
    }
}
