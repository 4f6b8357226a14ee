//! What a waiter does when nothing happens: spin, then offer its core to others, and in the end sleep.

use std::time::{Duration, Instant};

use config::Settings;

use crate::os::thread::involuntary_switches;

/// With more time than this between two pauses, the program has been computing.
const LONGEST_WAITING_GAP: Duration = Duration::from_micros(500);
/// A yield that takes longer than this has let another process run. A peer that yields back may be quicker.
const TAKEN_YIELD: Duration = Duration::from_micros(4);
/// The longest time between two yields that nobody takes.
const RAREST_YIELD: Duration = Duration::from_millis(1);
/// Not every event ends a sleep, so one lasts at most this fraction of the time waited so far.
const SLEEP_FRACTION: u32 = 8;

/// What a pause came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Nothing was due.
    None,
    /// The core was offered.
    Yield,
    /// The waiter slept.
    Sleep,
}

/// The clock of one waiter.
#[derive(Clone, Copy)]
pub struct Backoff {
    yield_after: Duration,
    sleep_after: Option<Duration>,
    last_look: Instant,
    waiting_since: Instant,
    next_yield: Instant,
    yield_gap: Duration,
    /// The last yield was taken, so the core is shared.
    is_crowded: bool,
    /// The kernel's count, as last read.
    switches: i64,
}

impl Backoff {
    /// One that follows `sleep`, `sleep_after` and `yield_after`.
    pub fn new(settings: &Settings) -> Self {
        let now = Instant::now();
        Self {
            yield_after: settings.yield_after,
            sleep_after: settings.sleep.then_some(settings.sleep_after),
            last_look: now,
            waiting_since: now,
            next_yield: now,
            yield_gap: settings.yield_after,
            is_crowded: false,
            switches: 0,
        }
    }

    /// Yields or sleeps if that is due. Call it after every few dozen empty polls; `is_first` says that
    /// something has happened since the last call. `sleep` is given the most that it should sleep, and
    /// returns false if it cannot now.
    pub fn pause(&mut self, is_first: bool, sleep: impl FnOnce(Duration) -> bool) -> Pause {
        let now = Instant::now();
        if is_first {
            (self.waiting_since, self.yield_gap) = (now, self.yield_after);
            self.next_yield = now + self.yield_after;
        } else if now - self.last_look > LONGEST_WAITING_GAP {
            self.waiting_since = now;
        }
        self.last_look = now;

        let waited = now - self.waiting_since;
        if self.sleep_after.is_some_and(|after| waited >= after) && sleep(waited / SLEEP_FRACTION) {
            self.last_look = Instant::now();
            return Pause::Sleep;
        }
        if !self.is_crowded && now < self.next_yield {
            return Pause::None;
        }
        std::thread::yield_now();
        self.last_look = Instant::now();
        self.is_crowded = self.last_look - now > TAKEN_YIELD || self.has_lost_core();
        self.yield_gap = (self.yield_gap * 2).min(RAREST_YIELD.max(self.yield_after));
        self.next_yield = self.last_look + self.yield_gap;
        Pause::Yield
    }

    fn has_lost_core(&mut self) -> bool {
        let switches = involuntary_switches();
        std::mem::replace(&mut self.switches, switches) != switches
    }
}
