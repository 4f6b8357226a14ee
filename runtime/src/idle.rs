//! Decides when a rank that finds nothing to do yields or sleeps, and which of its threads polls for the others. It
//! counts empty polls, so that only an idle rank reads the clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use config::{Counter, Settings};
use opal::output::explain;
use policy::tuning;
use shm::{Backoff, Cores, Node, Pause, lock};

use crate::facts::Facts;
use crate::lock::{OptionalLock, Threading};
use crate::statistics::COUNTS;

/// The part of [`Idle`] that goes by the time, which one thread at a time uses.
struct Clock {
    backoff: Backoff,
    longest_sleep: Duration,
    /// A `membarrier` has made all peers see this rank's requests to be woken, so a long sleep is safe.
    is_fenced: bool,
}

/// Counts a thread among those that have waited for a while, until it is dropped. One of them, the leader, polls for
/// all. Open MPI's own queue of waiting threads would do that too, but on a shared core its wake-ups cost whole time
/// slices.
pub struct LongWaiter<'a> {
    idle: &'a Idle,
    leads: bool,
}

impl LongWaiter<'_> {
    /// Whether this thread is the one that polls for all. It takes that role if no other thread has it.
    pub fn leads(&mut self) -> bool {
        let has_leader = &self.idle.has_leader;
        self.leads = self.leads || (!has_leader.load(Relaxed) && !has_leader.swap(true, Relaxed));
        self.leads
    }
}

impl Drop for LongWaiter<'_> {
    fn drop(&mut self) {
        self.idle.long_waiters.fetch_sub(1, Relaxed);
        if self.leads {
            self.idle.has_leader.store(false, Relaxed);
        }
    }
}

/// What has come of [`Idle::pause`].
#[derive(PartialEq, Eq)]
pub enum Paused {
    /// The thread has kept its core.
    No,
    /// It has yielded, or has slept until it was woken.
    Yes,
    /// It has slept until its timeout, so a wake-up may have been missed.
    Unwoken,
}

pub struct Idle {
    /// The number of empty polls in a row. Threads may miscount, which only moves the next pause.
    polls: AtomicU32,
    /// This and the next two copy the answers of the [`Backoff`], so that a poll can read them without its lock.
    takes_turns: AtomicBool,
    takes_turns_with_ranks: AtomicBool,
    is_contended: AtomicBool,
    /// The host's ranks outnumber their cores, or their container's quota.
    is_crowded: AtomicBool,
    /// Whether a peer was last seen polling on the same core as this rank.
    shares_core: AtomicBool,
    /// The [tick](shm::clock_tick) in which `shares_core` was found out. Asking is slow, so an answer holds for a tick.
    shares_core_tick: AtomicU64,
    long_waiters: AtomicUsize,
    has_leader: AtomicBool,
    /// A copy of the flag in `sleeper`, which spinning threads can read without its mutex.
    has_sleeper: AtomicBool,
    /// Whether a thread sleeps on the doorbell, and where the other threads wait for it to wake.
    sleeper: (Mutex<bool>, Condvar),
    clock: OptionalLock<Clock>,
    cores: Cores,
}

impl Idle {
    pub fn new(settings: &Settings, threading: Threading, cores: Cores) -> Self {
        let clock = Clock {
            backoff: Backoff::new(settings),
            longest_sleep: tuning::LONGEST_SLEEP,
            is_fenced: false,
        };
        let (is_crowded, shares_core, long_waiters, has_leader, has_sleeper, sleeper) =
            Default::default();
        let (polls, takes_turns, takes_turns_with_ranks, is_contended, shares_core_tick) =
            Default::default();
        Self {
            polls,
            takes_turns,
            takes_turns_with_ranks,
            is_contended,
            is_crowded,
            shares_core,
            shares_core_tick,
            long_waiters,
            has_leader,
            has_sleeper,
            sleeper,
            clock: OptionalLock::new(threading, clock),
            cores,
        }
    }

    /// Takes the facts of all ranks of the host, this one among them. If they share cores, waits yield sooner, and if
    /// they outnumber the cores, they also sleep sooner and longer.
    pub fn survey(&self, ranks: impl Iterator<Item = Facts>) {
        let ranks = Vec::from_iter(ranks);
        let (crowding, mut clock) = (crowding(self.cores, &ranks), self.clock.lock());
        if sharers(self.cores, &ranks) > 1 {
            clock.backoff.set_shared();
            self.note(&clock.backoff);
        }
        if crowding > 1 && !clock.backoff.set_crowded() {
            self.is_crowded.store(true, Relaxed);
            explain(format_args!("sleeps early, since there are {crowding} ranks for each core"));
            clock.longest_sleep =
                (tuning::LONGEST_SLEEP * crowding as u32).min(tuning::LONGEST_CROWDED_SLEEP);
        }
    }

    /// Counts a poll that found `events`, and returns whether enough have been empty in a row for a [`Self::pause`].
    #[inline(always)]
    pub fn count(&self, events: usize) -> bool {
        let polls = if events == 0 { self.polls.load(Relaxed).wrapping_add(1) } else { 1 };
        self.polls.store(polls, Relaxed);
        polls.is_multiple_of(tuning::POLLS_PER_PAUSE)
    }

    /// Counts an empty poll of the shortcut and returns true, unless a pause is due, which needs a full poll.
    #[inline(always)]
    pub fn count_unless_due(&self) -> bool {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        let is_early = !polls.is_multiple_of(tuning::POLLS_PER_PAUSE);
        if is_early {
            self.polls.store(polls, Relaxed);
        }
        is_early
    }

    /// Whether a process that computes shares this core, so that a yield would cost a whole time slice.
    pub fn is_contended(&self) -> bool {
        self.is_contended.load(Relaxed)
    }

    pub fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    /// Whether ranks or other processes compete for the cores.
    pub fn is_short_of_cores(&self) -> bool {
        self.is_crowded() || self.is_contended()
    }

    /// Whether the pause that is due is the first since anything happened.
    fn is_first_pause(&self) -> bool {
        self.polls.load(Relaxed) == tuning::POLLS_PER_PAUSE
    }

    /// Whether something has happened since the last pause, or since a wait last looked at the clock.
    pub fn has_stirred(&self) -> bool {
        let polls = self.polls.load(Relaxed);
        // A rank that spins for minutes would otherwise wrap the count round, which looks like an event.
        if polls > u32::MAX / 2 {
            self.polls.store(polls - u32::MAX / 4 - 1, Relaxed);
        }
        polls <= tuning::POLLS_PER_PAUSE
    }

    /// Whether nothing has happened for `time`, as of the pause before the one that is due.
    pub fn has_lasted(&self, time: Duration) -> bool {
        !self.is_first_pause()
            && self.clock.update_quietly(|clock| clock.backoff.waited() >= time) == Some(true)
    }

    fn note(&self, backoff: &Backoff) {
        self.takes_turns.store(backoff.takes_turns(), Relaxed);
        self.takes_turns_with_ranks.store(backoff.takes_turns_with_ranks(), Relaxed);
        self.is_contended.store(backoff.is_contended(), Relaxed);
    }

    /// Whether a wait should give up the core at once, because the rank that can end it probably needs this core.
    pub fn takes_turns(&self) -> bool {
        self.takes_turns.load(Relaxed)
    }

    /// Whether this rank is known to share its core with other ranks of the job. See
    /// [`Backoff::takes_turns_with_ranks`].
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.takes_turns_with_ranks.load(Relaxed)
    }

    /// Yields after an empty poll of a wait that [takes turns](Self::takes_turns). After `YIELDING_POLLS` of them it
    /// stops, so that the wait gets on to sleeping.
    #[inline(never)]
    pub fn give_turn(&self) {
        if self.polls.load(Relaxed) <= tuning::YIELDING_POLLS
            && let Some(mut clock) = self.clock.try_lock()
        {
            clock.backoff.yield_now();
            self.note(&clock.backoff);
            COUNTS.raise_alone(Counter::Yields);
        }
    }

    /// Makes the next empty poll pause.
    pub fn hasten_pause(&self) {
        self.polls.store(self.polls.load(Relaxed) | (tuning::POLLS_PER_PAUSE - 1), Relaxed);
    }

    /// Takes back the last count, so that the pause which was just due is made by the next empty poll.
    pub fn repeat_pause(&self) {
        self.polls.store(self.polls.load(Relaxed).wrapping_sub(1), Relaxed);
    }

    /// Whether other ranks need this core, because they outnumber the cores or because one of them polls here too. It
    /// also publishes which core this rank is on.
    pub fn is_needed_by_ranks(&self, node: &Node) -> bool {
        if self.is_crowded() {
            return true;
        }
        let tick = shm::clock_tick();
        if self.shares_core_tick.load(Relaxed) != tick {
            self.shares_core_tick.store(tick, Relaxed);
            self.shares_core.store(node.shares_core(Cores::current()), Relaxed);
        }
        self.shares_core.load(Relaxed)
    }

    pub fn add_long_waiter(&self) -> LongWaiter<'_> {
        self.long_waiters.fetch_add(1, Relaxed);
        LongWaiter { idle: self, leads: false }
    }

    /// Yields if more threads wait than the rank has cores, since the one whose wait has ended may be without a core.
    pub fn yield_to_threads(&self) {
        if self.long_waiters.load(Relaxed) > self.cores.count {
            std::thread::yield_now();
        }
    }

    pub fn has_sleeper(&self) -> bool {
        self.has_sleeper.load(Relaxed)
    }

    /// Spins once in place of a poll, while another thread polls for all. Returns false if there is no such thread or
    /// it sleeps.
    pub fn follow(&self) -> bool {
        self.yield_to_threads();
        shm::spin_hint();
        self.has_leader.load(Relaxed) && !self.has_sleeper()
    }

    /// Yields or sleeps if the backoff says so. `may_sleep` asks the peers to wake this
    /// rank, and returns true only if all had been asked before the last poll, so that no wake-up is missed.
    pub fn pause(&self, node: &Node, may_sleep: impl FnOnce() -> bool) -> Paused {
        let Some(mut clock) = self.clock.try_lock() else {
            self.follow_sleeper(may_sleep);
            return Paused::No;
        };
        let Clock { backoff, longest_sleep, is_fenced } = &mut *clock;
        let (is_first, mut paused) = (self.is_first_pause(), Paused::Yes);
        *is_fenced &= !is_first;
        let sleep = |time: Duration| {
            if !may_sleep() {
                *is_fenced = false;
                return false;
            }
            if time >= tuning::FENCED_SLEEP && !std::mem::replace(is_fenced, true) {
                shm::fence_all_processes();
                return false;
            }
            if !self.sleep(node, time.min(*longest_sleep)) {
                paused = Paused::Unwoken;
            }
            true
        };
        backoff.set_beside_peer(self.shares_core.load(Relaxed));
        let pause = backoff.pause(is_first, sleep);
        self.note(backoff);
        match pause {
            Pause::None => return Paused::No,
            Pause::Yield => COUNTS.raise_alone(Counter::Yields),
            Pause::Sleep => COUNTS.raise_alone(Counter::Sleeps),
        }
        paused
    }

    /// Sleeps for at most `time`, and returns whether a peer has ended that.
    fn sleep(&self, node: &Node, time: Duration) -> bool {
        let (is_asleep, woken) = &self.sleeper;
        *lock(is_asleep) = true;
        self.has_sleeper.store(true, Relaxed);
        let was_woken = node.sleep(time);
        COUNTS.raise_alone(if was_woken { Counter::Wakeups } else { Counter::Timeouts });
        self.has_sleeper.store(false, Relaxed);
        *lock(is_asleep) = false;
        // `notify_all` makes a system call even if no thread waits.
        if self.long_waiters.load(Relaxed) > 0 {
            woken.notify_all();
        }
        was_woken
    }

    /// The pause of a thread while another holds the clock. If that thread sleeps on the doorbell, this one sleeps
    /// until it wakes.
    fn follow_sleeper(&self, may_sleep: impl FnOnce() -> bool) {
        let (is_asleep, woken) = &self.sleeper;
        if *lock(is_asleep) && may_sleep() {
            let is_asleep = lock(is_asleep);
            if *is_asleep {
                drop(woken.wait_timeout(is_asleep, tuning::LONGEST_SLEEP));
            }
        }
    }
}

/// How many ranks there are for each of this rank's cores, counting those that are bound to the same cores.
fn sharers(own: Cores, ranks: &[Facts]) -> usize {
    ranks.iter().filter(|facts| facts.cores == own.hash.to_ne_bytes()).count().div_ceil(own.count)
}

/// How many ranks compete for a core: the [`sharers`], or the ranks for each core's worth of the container's quota if
/// those are more.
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
