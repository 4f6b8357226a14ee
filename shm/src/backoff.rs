//! Decides what a waiter does while nothing happens: spin, yield its core, or sleep.
//!
//! The best choice depends on who else wants the core, which the duration of a yield shows. A yield that returns soon
//! went to another waiter, and yielding is then the cheapest way to take turns. A yield that lasts a time slice went to
//! a process that computes. Sleeping is then better, since a woken sleeper gets the core back at once, and a yielder
//! does not. Where a job's ranks share cores and all compute, though, they only lose those slices to each other, and
//! sleeps would cost more than they save.

use std::time::{Duration, Instant};

use config::Settings;
use policy::tuning;

use crate::os::cache::spin_hint;
use crate::os::thread::{involuntary_switches, processor_time};

/// Calls `is_done` until it is true, at least once and at most `looks` times, and returns its last result. This suits
/// an event that a running process is about to cause. A spin hint separates the calls, since many loads in flight would
/// make leaving the loop slow.
#[inline(always)]
pub fn spin_until(looks: u32, mut is_done: impl FnMut() -> bool) -> bool {
    is_done()
        || (1..looks).any(|_| {
            spin_hint();
            is_done()
        })
}

/// What [`Backoff::pause`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Neither a yield nor a sleep was due, so the waiter goes on spinning.
    None,
    /// The waiter yielded its core, whether or not another process took it.
    Yield,
    /// The waiter slept until a wake-up or a timeout.
    Sleep,
}

/// Who else wants the waiter's core, judging by its last yield.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Core {
    /// Nobody took the yield.
    Own,
    /// The yield came back within a time slice, so it went to another waiter.
    Shared,
    /// The yield cost a time slice, so a process computes here. Yields are avoided until `until`.
    Contended { until: Instant },
}

/// How much time a rank that shares its core with other ranks may still lose in yields, before that is more than their
/// fair share. It earns that by running.
#[derive(Clone, Copy, Default)]
struct Allowance {
    left: Duration,
    /// The thread's processor time, as last read.
    used: Duration,
}

impl Allowance {
    /// Pays for a yield that has `lost` a time slice, now that the thread has run for `used` in all. Returns whether
    /// anything is left.
    fn pay(&mut self, lost: Duration, used: Duration) -> bool {
        let earned = used.saturating_sub(self.used) * tuning::LOST_PER_TIME_RUN;
        let left = (self.left + earned).min(tuning::LARGEST_ALLOWANCE).saturating_sub(lost);
        *self = Self { left, used };
        !left.is_zero()
    }
}

/// The state from which one waiter times its yields and sleeps. It lasts across waits, so that what a yield has shown
/// is not lost.
#[derive(Clone, Copy)]
pub struct Backoff {
    yield_after: Duration,
    /// The parameter `sleep_after`, or `None` if the parameter `sleep` is off.
    sleep_after: Option<Duration>,
    /// Whether the host has more ranks than cores, or than its quota of processor time allows.
    is_crowded: bool,
    /// Whether a peer last waited on the same core.
    is_beside_peer: bool,
    core: Core,
    /// The value to which `core` returns after an untaken yield, or when contention expires.
    usual_core: Core,
    /// When the present series of lost time slices began. The longer it has lasted, the longer yields are avoided.
    contended_since: Instant,
    /// A time slice that is lost before this time continues that series, and a later one starts a new series.
    series_ends: Instant,
    /// When the waiter last paused. A long gap since then means that the program was computing, not waiting.
    last_pause: Instant,
    waiting_since: Instant,
    next_yield: Instant,
    /// The time between two yields on a core that nobody else wants. It doubles with each yield.
    yield_gap: Duration,
    /// How many times a sleep was due in this wait, but was declined.
    declined_sleeps: u32,
    /// The kernel's count of this thread's involuntary context switches, as last read.
    switches: i64,
    allowance: Allowance,
}

impl Backoff {
    /// A backoff that follows the parameters `sleep`, `sleep_after` and `yield_after`, and assumes at first that nobody
    /// else wants the core.
    pub fn new(settings: &Settings) -> Self {
        let now = Instant::now();
        Self {
            yield_after: settings.yield_after,
            sleep_after: settings.sleep.then_some(settings.sleep_after),
            is_crowded: false,
            is_beside_peer: false,
            core: Core::Own,
            usual_core: Core::Own,
            contended_since: now,
            series_ends: now,
            last_pause: now,
            waiting_since: now,
            next_yield: now,
            yield_gap: settings.yield_after,
            declined_sleeps: 0,
            switches: 0,
            allowance: Allowance::default(),
        }
    }

    /// Records that the host has too many ranks, so that spinning takes time from other ranks even on an otherwise idle
    /// core. Returns whether this was already recorded.
    pub fn set_crowded(&mut self) -> bool {
        std::mem::replace(&mut self.is_crowded, true)
    }

    /// Records that other ranks run on this core, so that the waiter keeps yielding even after an untaken yield. This
    /// has no effect if the user has asked for spinning.
    pub fn set_shared(&mut self) {
        if !self.is_asked_to_spin() {
            (self.core, self.usual_core) = (Core::Shared, Core::Shared);
        }
    }

    /// Whether the user has set `yield_after` to a time slice or more, and so wants no early yields to other ranks.
    fn is_asked_to_spin(&self) -> bool {
        self.yield_after >= tuning::TIME_SLICE
    }

    /// Records whether a peer last waited on the same core. A yield would show that too, but the waiter avoids yields
    /// while the core is contended.
    pub fn set_beside_peer(&mut self, is_beside_peer: bool) {
        self.is_beside_peer = is_beside_peer;
    }

    /// Whether other waiters share the core, so that a wait should not spin. It begins with [`Self::yield_now`], or with
    /// [`Self::pause`] if the core [is contended](Self::is_contended) too.
    pub fn takes_turns(&self) -> bool {
        self.core == Core::Shared || self.takes_turns_with_ranks()
    }

    /// Whether the waiters that share the core are known to be other ranks. If not, the caller must skip no yield,
    /// since only a yield shows that an unrelated process has gone.
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.usual_core == Core::Shared
    }

    /// Whether a process that computes shares the core, so that a yield is likely to cost a whole time slice.
    pub fn is_contended(&self) -> bool {
        matches!(self.core, Core::Contended { .. })
    }

    /// How long the present wait had lasted at its last pause.
    pub fn waited(&self) -> Duration {
        self.last_pause - self.waiting_since
    }

    /// Yields or sleeps if either is due. Call it after every few dozen empty polls, with `is_first` true if anything
    /// has happened since the last call, which starts a new wait. `sleep` gets the longest time to sleep for, and
    /// returns false if the caller cannot sleep now.
    pub fn pause(&mut self, is_first: bool, sleep: impl FnOnce(Duration) -> bool) -> Pause {
        let pause = self.choose(Instant::now(), is_first, sleep);
        match pause {
            Pause::None => {}
            Pause::Sleep => self.last_pause = Instant::now(),
            Pause::Yield => self.yield_now(),
        }
        pause
    }

    /// Makes the decision of [`Self::pause`] for the time `now`, and sleeps if that is due. It neither yields nor reads
    /// the clock, so tests can drive it.
    fn choose(
        &mut self,
        now: Instant,
        is_first: bool,
        sleep: impl FnOnce(Duration) -> bool,
    ) -> Pause {
        if is_first {
            (self.waiting_since, self.yield_gap, self.declined_sleeps) = (now, self.yield_after, 0);
            self.next_yield = now + self.yield_after;
        } else if now - self.last_pause > tuning::LONGEST_WAITING_GAP {
            self.waiting_since = now;
        }
        self.last_pause = now;
        if matches!(self.core, Core::Contended { until } if until < now) {
            self.core = self.usual_core;
        }

        let waited = now - self.waiting_since;
        if self.time_before_sleep().is_some_and(|after| waited >= after) {
            if sleep((waited / tuning::SLEEP_FRACTION).max(tuning::SHORTEST_SLEEP)) {
                return Pause::Sleep;
            }
            self.declined_sleeps = self.declined_sleeps.saturating_add(1);
            if self.declined_sleeps <= tuning::SLEEP_ATTEMPTS {
                return Pause::None;
            }
        }
        let is_due = match self.core {
            // The scheduler ignores some yields, so an untaken one does not prove that a peer on this core has left.
            Core::Own if self.is_beside_peer && !self.is_asked_to_spin() => true,
            Core::Own => now >= self.next_yield,
            Core::Shared => true,
            Core::Contended { .. } => {
                self.holds_up_ranks() || waited >= tuning::CONTENDED_YIELD.max(self.yield_after)
            }
        };
        if is_due { Pause::Yield } else { Pause::None }
    }

    /// Whether this waiter's spinning is known to keep another rank from running.
    fn holds_up_ranks(&self) -> bool {
        self.is_crowded || (self.is_beside_peer && self.is_contended())
    }

    /// How long a wait lasts before the first sleep, which is shorter the more others need the core. It is `None` if
    /// sleeping is off.
    fn time_before_sleep(&self) -> Option<Duration> {
        let sooner = match (self.core, self.holds_up_ranks()) {
            (Core::Own, false) => Duration::MAX,
            (Core::Shared, true) if self.takes_turns_with_ranks() => {
                tuning::SHARED_CORE_SLEEP_AFTER
            }
            (Core::Own, true) | (_, false) => self.yield_after,
            (_, true) => Duration::ZERO,
        };
        self.sleep_after.map(|after| after.min(sooner))
    }

    /// Yields the core, and judges from the result who else wants it.
    pub fn yield_now(&mut self) {
        let (mut now, mut lost) = self.timed_yield();
        // A kernel thread or a cold cache can make one yield look taken. A second yield must confirm it, since a waiter
        // on a shared core goes to sleep much sooner.
        if self.core == Core::Own && lost.is_some_and(|lost| lost < tuning::TIME_SLICE) {
            (now, lost) = self.timed_yield();
        }
        let is_fair = self.takes_turns_with_ranks()
            && lost.is_some_and(|lost| {
                lost >= tuning::TIME_SLICE && self.allowance.pay(lost, processor_time())
            });
        self.note_yield(now, lost.filter(|_| !is_fair));
    }

    /// Yields once. Returns the time afterwards, and the yield's duration if another process ran meanwhile.
    fn timed_yield(&mut self) -> (Instant, Option<Duration>) {
        let before = Instant::now();
        std::thread::yield_now();
        let now = Instant::now();
        let is_taken = (self.usual_core == Core::Own && self.has_lost_core())
            || now - before > tuning::TAKEN_YIELD;
        (now, is_taken.then_some(now - before))
    }

    /// Updates `core` and the time of the next yield, after a yield that ended at `now` and gave the time `lost` to
    /// another process.
    fn note_yield(&mut self, now: Instant, lost: Option<Duration>) {
        self.core = match lost {
            None => self.usual_core,
            Some(lost) if lost < tuning::TIME_SLICE => Core::Shared,
            Some(lost) => {
                let since =
                    if now - lost < self.series_ends { self.contended_since } else { now - lost };
                let span = (now - since)
                    .min(lost * tuning::CONTENDED_SLICES)
                    .min(tuning::LONGEST_CONTENDED);
                (self.contended_since, self.series_ends) = (since, now + 2 * span);
                Core::Contended { until: now + span }
            }
        };
        self.yield_gap = (self.yield_gap * 2).min(tuning::RAREST_YIELD.max(self.yield_after));
        (self.last_pause, self.next_yield) = (now, now + self.yield_gap);
    }

    /// Whether the kernel has switched this thread out since the last call, which reveals a taken yield that was too
    /// short to tell by its duration.
    fn has_lost_core(&mut self) -> bool {
        let switches = involuntary_switches();
        std::mem::replace(&mut self.switches, switches) != switches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// A backoff whose last yield lost `lost` microseconds, and the time at which that yield ended.
    fn waiter(lost: Option<u32>) -> (Backoff, Instant) {
        let mut backoff = Backoff::new(&Settings::default());
        let now = Instant::now() + tuning::LONGEST_CONTENDED;
        backoff.note_yield(now, lost.map(|lost| lost * MICROSECOND));
        (backoff, now)
    }

    /// The microsecond of a wait from `start` at which `backoff` first chooses `pause`. Sleeps succeed only if `pause`
    /// is a sleep, so that a yield is reached too.
    fn first(pause: Pause, mut backoff: Backoff, start: Instant) -> u32 {
        let can_sleep = pause == Pause::Sleep;
        (0..)
            .find(|at| backoff.choose(start + *at * MICROSECOND, *at == 0, |_| can_sleep) == pause)
            .unwrap()
    }

    #[test]
    fn a_core_that_others_want_is_left_sooner() {
        let sleeps_at = |lost, is_crowded| {
            let (backoff, now) = waiter(lost);
            first(Pause::Sleep, Backoff { is_crowded, ..backoff }, now)
        };
        assert_eq!([None, Some(10), Some(3000)].map(|lost| sleeps_at(lost, false)), [8000, 30, 30]);
        assert_eq!([None, Some(10), Some(3000)].map(|lost| sleeps_at(lost, true)), [30, 0, 0]);
    }

    #[test]
    fn ranks_that_share_a_core_yield_for_a_while_before_they_sleep_unless_it_is_contended() {
        let sleeps_at = |lost: u32| {
            let (mut backoff, now) = waiter(None);
            backoff.set_crowded();
            backoff.set_shared();
            backoff.note_yield(now, Some(lost * MICROSECOND));
            first(Pause::Sleep, backoff, now)
        };
        assert_eq!([10, 3000].map(sleeps_at), [5000, 0]);
    }

    #[test]
    fn a_contended_core_is_left_at_once_to_a_peer_that_is_on_it_too() {
        let (mut backoff, now) = waiter(Some(3000));
        backoff.set_beside_peer(true);
        assert_eq!(first(Pause::Sleep, backoff, now), 0);
        assert_eq!(first(Pause::Yield, backoff, now), tuning::SLEEP_ATTEMPTS);
    }

    #[test]
    fn an_ignored_yield_does_not_delay_the_next_one_beside_a_peer() {
        let (mut backoff, now) = waiter(None);
        assert_eq!(first(Pause::Yield, backoff, now), 30);
        backoff.set_beside_peer(true);
        assert_eq!(first(Pause::Yield, backoff, now), 0);
        let spinner = Backoff { yield_after: tuning::TIME_SLICE, ..backoff };
        assert_eq!(first(Pause::Yield, spinner, now) * MICROSECOND, tuning::TIME_SLICE);
    }

    #[test]
    fn ranks_that_share_cores_take_turns_even_after_a_yield_that_nobody_took() {
        let (mut backoff, now) = waiter(None);
        backoff.set_crowded();
        assert!(!backoff.takes_turns());
        backoff.set_shared();
        backoff.note_yield(now, None);
        assert!(backoff.takes_turns() && backoff.takes_turns_with_ranks());
    }

    #[test]
    fn ranks_that_share_a_contended_core_do_not_spin_on_it() {
        let (mut backoff, now) = waiter(None);
        backoff.set_shared();
        backoff.note_yield(now, Some(tuning::TIME_SLICE));
        assert!(backoff.is_contended() && backoff.takes_turns());
    }

    #[test]
    fn lost_time_slices_are_fair_only_to_a_rank_that_computes_too() {
        let fair_slices = |micros_between: u32| {
            let mut allowance = Allowance::default();
            let used = |slice| Duration::from_secs(1) + slice * micros_between * MICROSECOND;
            (0..100).filter(|slice| allowance.pay(3000 * MICROSECOND, used(*slice))).count()
        };
        assert_eq!([1000, 10].map(fair_slices), [100, 5]);
    }

    #[test]
    fn a_yield_that_was_taken_is_no_sign_of_ranks_on_the_same_core() {
        let (backoff, _) = waiter(Some(10));
        assert!(backoff.takes_turns() && !backoff.takes_turns_with_ranks());
    }

    #[test]
    fn yields_are_avoided_for_longer_while_they_go_on_costing_time_slices() {
        let (mut backoff, start) = waiter(None);
        let (mut now, slice) = (start + tuning::LONGEST_CONTENDED, 3000 * MICROSECOND);
        let mut slices_avoided_after = |calm: u32| {
            let back = now + slice * (calm + 1);
            backoff.note_yield(back, Some(slice));
            let Core::Contended { until } = backoff.core else {
                panic!("a lost time slice did not make the core contended")
            };
            now = until;
            (until - back).div_duration_f32(slice).round() as u32
        };
        let calms = [0, 0, 0, 0, 0, 0, 0, 0, 100];
        assert_eq!(calms.map(&mut slices_avoided_after), [1, 3, 7, 15, 31, 63, 64, 64, 1]);
    }

    #[test]
    fn a_yield_that_cost_a_time_slice_is_not_soon_repeated() {
        let yields_at = |lost| {
            let (backoff, now) = waiter(lost);
            first(Pause::Yield, backoff, now)
        };
        assert_eq!([None, Some(10), Some(3000)].map(yields_at), [30, 0, 200]);
        let (backoff, now) = waiter(Some(3000));
        assert_eq!(first(Pause::Yield, backoff, now + tuning::LONGEST_CONTENDED), 30);
    }
}
