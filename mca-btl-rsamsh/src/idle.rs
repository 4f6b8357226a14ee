//! What a rank does when nothing happens: offer its core to others, and in the end sleep.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use config::{Counter, Settings};
use shm::Node;

use crate::gate::{Gate, Threading};
use crate::opal::caller::Caller;
use crate::statistics::COUNTS;

/// Empty polls from one look at the clock to the next.
const POLLS_PER_LOOK: u32 = 128;
/// With more time than this between two looks, the program has been computing.
const LONGEST_WAITING_GAP: Duration = Duration::from_micros(500);
/// A yield that takes longer than this has let another process run.
const TAKEN_YIELD: Duration = Duration::from_micros(4);
/// The longest time between two yields that nobody takes.
const RAREST_YIELD: Duration = Duration::from_millis(1);
/// Not everything that a rank waits for rings its doorbell, so a sleep is at most this fraction of
/// the time waited so far, and never longer than [`LONGEST_SLEEP`].
const SLEEP_FRACTION: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(4);

struct Clock {
    last_look: Instant,
    waiting_since: Instant,
    next_yield: Instant,
    yield_gap: Duration,
    /// The last yield was taken, so the core is shared.
    is_crowded: bool,
    caller: Caller,
}

pub struct Idle {
    /// Empty polls in a row. Threads may miscount, to no harm.
    polls: AtomicU32,
    clock: Gate<Clock>,
    yield_after: Duration,
    sleep_after: Option<Duration>,
}

impl Idle {
    pub fn new(settings: &Settings, threading: Threading) -> Self {
        let now = Instant::now();
        let clock = Clock {
            last_look: now,
            waiting_since: now,
            next_yield: now,
            yield_gap: settings.yield_after,
            is_crowded: false,
            caller: Caller::default(),
        };
        Self {
            polls: AtomicU32::new(0),
            clock: Gate::new(threading, clock),
            yield_after: settings.yield_after,
            sleep_after: settings.sleep.then_some(settings.sleep_after),
        }
    }

    /// Counts a poll, and returns whether it is time for [`Self::rest`].
    #[inline(always)]
    pub fn count(&self, events: usize) -> bool {
        let polls = if events == 0 { self.polls.load(Relaxed).wrapping_add(1) } else { 1 };
        self.polls.store(polls, Relaxed);
        polls.is_multiple_of(POLLS_PER_LOOK)
    }

    /// Yields or sleeps if that is due, and returns whether it did. `is_quiet` says whether the next
    /// message is sure to ring.
    pub fn rest(&self, node: &Node, is_quiet: impl Fn() -> bool) -> bool {
        let Some(mut clock) = self.clock.try_enter() else { return false };
        let now = Instant::now();
        if self.polls.load(Relaxed) == POLLS_PER_LOOK {
            (clock.waiting_since, clock.yield_gap) = (now, self.yield_after);
            clock.next_yield = now + self.yield_after;
        } else if now - clock.last_look > LONGEST_WAITING_GAP {
            clock.waiting_since = now;
        }
        clock.last_look = now;

        let waited = now - clock.waiting_since;
        if self.sleep_after.is_some_and(|after| waited >= after) && is_quiet() {
            if clock.caller.is_blocking() {
                node.sleep(LONGEST_SLEEP.min(waited / SLEEP_FRACTION));
                COUNTS.raise_alone(Counter::Sleeps);
                clock.last_look = Instant::now();
                return true;
            }
            clock.waiting_since = now;
        }
        let is_due = clock.is_crowded || now >= clock.next_yield;
        if is_due {
            std::thread::yield_now();
            COUNTS.raise_alone(Counter::Yields);
            clock.last_look = Instant::now();
            clock.is_crowded = clock.last_look - now > TAKEN_YIELD;
            clock.yield_gap = (clock.yield_gap * 2).min(RAREST_YIELD.max(self.yield_after));
            clock.next_yield = clock.last_look + clock.yield_gap;
        }
        is_due
    }
}
