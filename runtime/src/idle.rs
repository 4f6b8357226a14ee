//! Counting empty polls, so that only a rank with nothing to do reads the clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use config::{Counter, Settings};
use opal::output::explain;
use shm::{Backoff, Cores, Node, Pause};

use crate::facts::Facts;
use crate::gate::{Gate, Threading};
use crate::statistics::COUNTS;

/// Empty polls from one pause to the next. That is enough for all who count polls to have had their turn.
const POLLS_PER_PAUSE: u32 = 128;
/// A wait of this many polls cannot have paused.
pub const POLLS_AWAKE: u32 = POLLS_PER_PAUSE - 8;
/// Where waiters share a core, so many of a wait's first empty polls each end with a yield.
const YIELDING_POLLS: u32 = 24;
/// Open MPI's own events do not end a sleep. This is for each rank that a core has, so that waking costs it no more.
const LONGEST_SLEEP: Duration = Duration::from_millis(4);
const LONGEST_CROWDED_SLEEP: Duration = Duration::from_millis(100);

struct Clock {
    backoff: Backoff,
    longest_sleep: Duration,
}

pub struct Idle {
    /// Empty polls in a row. Threads may miscount, to no harm.
    polls: AtomicU32,
    takes_turns: AtomicBool,
    takes_turns_with_ranks: AtomicBool,
    is_contended: AtomicBool,
    clock: Gate<Clock>,
    cores: Cores,
}

impl Idle {
    pub fn new(settings: &Settings, threading: Threading, cores: Cores) -> Self {
        let clock = Clock { backoff: Backoff::new(settings), longest_sleep: LONGEST_SLEEP };
        let (polls, takes_turns, takes_turns_with_ranks, is_contended) = Default::default();
        Self {
            polls,
            takes_turns,
            takes_turns_with_ranks,
            is_contended,
            clock: Gate::new(threading, clock),
            cores,
        }
    }

    /// Finds out whether these ranks of the host, the own among them, are too many.
    pub fn survey(&self, ranks: impl Iterator<Item = Facts>) {
        let ranks = Vec::from_iter(ranks);
        let (crowding, mut clock) = (crowding(self.cores, &ranks), self.clock.enter());
        if sharers(self.cores, &ranks) > 1 {
            clock.backoff.set_shared();
            self.note(&clock.backoff);
        }
        if crowding > 1 && !clock.backoff.set_crowded() {
            explain(format_args!("sleeps early, since there are {crowding} ranks for each core"));
            clock.longest_sleep = (LONGEST_SLEEP * crowding as u32).min(LONGEST_CROWDED_SLEEP);
        }
    }

    /// Counts a poll, and returns whether it is time for [`Self::pause`].
    #[inline(always)]
    pub fn count(&self, events: usize) -> bool {
        let polls = if events == 0 { self.polls.load(Relaxed).wrapping_add(1) } else { 1 };
        self.polls.store(polls, Relaxed);
        polls.is_multiple_of(POLLS_PER_PAUSE)
    }

    /// Counts an empty poll, unless it is the one that is to pause. Returns whether it did.
    #[inline(always)]
    pub fn count_unless_due(&self) -> bool {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        let is_early = !polls.is_multiple_of(POLLS_PER_PAUSE);
        if is_early {
            self.polls.store(polls, Relaxed);
        }
        is_early
    }

    /// Whether a yield is likely to cost a time slice.
    #[inline(always)]
    pub fn is_contended(&self) -> bool {
        self.is_contended.load(Relaxed)
    }

    fn note(&self, backoff: &Backoff) {
        self.takes_turns.store(backoff.takes_turns(), Relaxed);
        self.takes_turns_with_ranks.store(backoff.takes_turns_with_ranks(), Relaxed);
        self.is_contended.store(backoff.is_contended(), Relaxed);
    }

    /// Whether what a wait is for is likely to come from a rank that needs this core.
    #[inline(always)]
    pub fn takes_turns(&self) -> bool {
        self.takes_turns.load(Relaxed)
    }

    /// As [`Backoff::takes_turns_with_ranks`].
    #[inline(always)]
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.takes_turns_with_ranks.load(Relaxed)
    }

    /// For a wait that [takes turns](Self::takes_turns), after an empty poll.
    #[inline(never)]
    pub fn give_turn(&self) {
        if self.polls.load(Relaxed) <= YIELDING_POLLS
            && let Some(mut clock) = self.clock.try_enter()
        {
            clock.backoff.yield_now();
            self.note(&clock.backoff);
            COUNTS.raise_alone(Counter::Yields);
        }
    }

    /// Yields or sleeps if that is due, and returns whether it did.
    pub fn pause(&self, node: &Node, may_sleep: impl FnOnce() -> bool) -> bool {
        let Some(mut clock) = self.clock.try_enter() else { return false };
        let Clock { backoff, longest_sleep } = &mut *clock;
        let sleep =
            |time: Duration| may_sleep().then(|| node.sleep(time.min(*longest_sleep))).is_some();
        let pause = backoff.pause(self.polls.load(Relaxed) == POLLS_PER_PAUSE, sleep);
        self.note(backoff);
        match pause {
            Pause::None => return false,
            Pause::Yield => COUNTS.raise_alone(Counter::Yields),
            Pause::Sleep => COUNTS.raise_alone(Counter::Sleeps),
        }
        true
    }
}

/// How many ranks there are for each of the own cores.
fn sharers(own: Cores, ranks: &[Facts]) -> usize {
    ranks.iter().filter(|facts| facts.cores == own.hash.to_ne_bytes()).count().div_ceil(own.count)
}

/// That, or how many there are for each core's worth of the quota if that is more.
fn crowding(own: Cores, ranks: &[Facts]) -> usize {
    sharers(own, ranks).max(own.quota.map_or(0, |cores| ranks.len().div_ceil(cores)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_crowded_only_by_those_on_the_same_cores_or_under_a_quota() {
        let of = |hashes: &[u32], count, quota| {
            let facts = |hash: &u32| Facts { cores: hash.to_ne_bytes(), ..Facts::default() };
            crowding(Cores { count, hash: 0, quota }, &Vec::from_iter(hashes.iter().map(facts)))
        };
        assert_eq!([of(&[0, 1, 2, 3], 1, None), of(&[0, 0, 1, 1], 2, None)], [1, 1]);
        assert_eq!([of(&[0; 7], 2, None), of(&[0, 1, 2, 3], 1, Some(2))], [4, 2]);
    }
}
