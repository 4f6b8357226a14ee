//! What a waiter does when nothing happens: spin, offer its core to others, or sleep.
//!
//! That depends on who else wants the core, which only a yield shows. One that comes back soon went to another
//! waiter, and then yielding is the cheapest way to take turns. One that takes a time slice went to a process that
//! computes. A sleeper gets the core back from that as soon as it is woken, and a yielder does not.

use std::time::{Duration, Instant};

use config::Settings;
use policy::tuning;

use crate::os::cache::spin_hint;
use crate::os::thread::involuntary_switches;

/// How many pauses it may take a waiter to get ready to sleep.
const PREPARATIONS: u32 = 3;

/// Looks once, and up to `looks` times, whether `is_done`, for something that a running process is about to do. It pauses in
/// between, or the many loads in flight would make the end of the loop slow.
#[inline(always)]
pub fn spin_until(looks: u32, mut is_done: impl FnMut() -> bool) -> bool {
    is_done()
        || (1..looks).any(|_| {
            spin_hint();
            is_done()
        })
}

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

/// Who else wants the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Core {
    Own,
    Shared,
    Contended { until: Instant },
}

/// The clock of one waiter.
#[derive(Clone, Copy)]
pub struct Backoff {
    yield_after: Duration,
    sleep_after: Option<Duration>,
    /// There are more ranks than cores, or than the quota of processor time allows.
    is_crowded: bool,
    /// A peer last waited on the same core.
    is_beside_peer: bool,
    core: Core,
    /// What that is when no yield says more.
    usual_core: Core,
    /// When the last series of lost time slices began, and how soon another must be lost to belong to it.
    contention: (Instant, Instant),
    last_look: Instant,
    waiting_since: Instant,
    next_yield: Instant,
    yield_gap: Duration,
    /// How often it has not been able to sleep in this wait.
    refusals: u32,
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
            is_crowded: false,
            is_beside_peer: false,
            core: Core::Own,
            usual_core: Core::Own,
            contention: (now, now),
            last_look: now,
            waiting_since: now,
            next_yield: now,
            yield_gap: settings.yield_after,
            refusals: 0,
            switches: 0,
        }
    }

    /// Says that all time that it spins is taken from other ranks, even on a core of its own. Returns whether it knew.
    pub fn set_crowded(&mut self) -> bool {
        std::mem::replace(&mut self.is_crowded, true)
    }

    /// Says that other ranks have its core too, even if none takes a yield at times. A user who has asked for whole time
    /// slices of spinning still gets those.
    pub fn set_shared(&mut self) {
        if self.yield_after < tuning::TIME_SLICE {
            (self.core, self.usual_core) = (Core::Shared, Core::Shared);
        }
    }

    /// Says whether a peer last waited on the same core. A yield would show that too, but a contended core gets none.
    pub fn set_beside_peer(&mut self, is_beside_peer: bool) {
        self.is_beside_peer = is_beside_peer;
    }

    /// Whether other waiters have its core too, so that a wait had better begin with [`Self::yield_now`].
    pub fn takes_turns(&self) -> bool {
        self.core == Core::Shared
    }

    /// Whether those are known to be other ranks. If not, no yield may be left out: only the next one shows that a
    /// stranger who took the last has gone.
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.takes_turns() && self.usual_core == Core::Shared
    }

    /// Whether a yield is likely to cost a time slice.
    pub fn is_contended(&self) -> bool {
        matches!(self.core, Core::Contended { .. })
    }

    /// Yields or sleeps if that is due. Call it after every few dozen empty polls; `is_first` says that
    /// something has happened since the last call. `sleep` is given the most that it should sleep, and
    /// returns false if it cannot now.
    pub fn pause(&mut self, is_first: bool, sleep: impl FnOnce(Duration) -> bool) -> Pause {
        let pause = self.choose(Instant::now(), is_first, sleep);
        match pause {
            Pause::None => {}
            Pause::Sleep => self.last_look = Instant::now(),
            Pause::Yield => self.yield_now(),
        }
        pause
    }

    /// As [`Self::pause`], but it leaves the yielding to its caller.
    fn choose(
        &mut self,
        now: Instant,
        is_first: bool,
        sleep: impl FnOnce(Duration) -> bool,
    ) -> Pause {
        if is_first {
            (self.waiting_since, self.yield_gap, self.refusals) = (now, self.yield_after, 0);
            self.next_yield = now + self.yield_after;
        } else if now - self.last_look > tuning::LONGEST_WAITING_GAP {
            self.waiting_since = now;
        }
        self.last_look = now;
        if matches!(self.core, Core::Contended { until } if until < now) {
            self.core = self.usual_core;
        }

        let waited = now - self.waiting_since;
        if self.patience().is_some_and(|after| waited >= after) {
            if sleep((waited / tuning::SLEEP_FRACTION).max(tuning::SHORTEST_SLEEP)) {
                return Pause::Sleep;
            }
            self.refusals = self.refusals.saturating_add(1);
            if self.refusals <= PREPARATIONS {
                return Pause::None;
            }
        }
        let is_due = match self.core {
            Core::Own => now >= self.next_yield,
            Core::Shared => true,
            Core::Contended { .. } => {
                self.holds_up_ranks() || waited >= tuning::CONTENDED_YIELD.max(self.yield_after)
            }
        };
        if is_due { Pause::Yield } else { Pause::None }
    }

    /// Whether its spinning is known to keep another rank from running.
    fn holds_up_ranks(&self) -> bool {
        self.is_crowded || (self.is_beside_peer && self.is_contended())
    }

    /// How long it waits before it sleeps.
    fn patience(&self) -> Option<Duration> {
        let sooner = match (self.core, self.holds_up_ranks()) {
            (Core::Own, false) => Duration::MAX,
            (Core::Own, true) | (_, false) => self.yield_after,
            (_, true) => Duration::ZERO,
        };
        self.sleep_after.map(|after| after.min(sooner))
    }

    /// RtsTable the core, and notes who took it.
    pub fn yield_now(&mut self) {
        let (mut now, mut lost) = self.offer_core();
        // A kernel thread, or a cold cache, makes one yield look taken. That must not send the waiter to sleep.
        if self.core == Core::Own && lost.is_some_and(|lost| lost < tuning::TIME_SLICE) {
            (now, lost) = self.offer_core();
        }
        self.note_yield(now, lost);
    }

    /// Returns when it had the core back, and after how long if another took it.
    fn offer_core(&mut self) -> (Instant, Option<Duration>) {
        let before = Instant::now();
        std::thread::yield_now();
        let now = Instant::now();
        let is_taken = (self.usual_core == Core::Own && self.has_lost_core())
            || now - before > tuning::TAKEN_YIELD;
        (now, is_taken.then_some(now - before))
    }

    fn note_yield(&mut self, now: Instant, lost: Option<Duration>) {
        self.core = match lost {
            None => self.usual_core,
            Some(lost) if lost < tuning::TIME_SLICE => Core::Shared,
            Some(lost) => {
                let (since, horizon) = self.contention;
                let since = if now - lost < horizon { since } else { now - lost };
                let span = (now - since)
                    .min(lost * tuning::CONTENDED_SLICES)
                    .min(tuning::LONGEST_CONTENDED);
                self.contention = (since, now + 2 * span);
                Core::Contended { until: now + span }
            }
        };
        self.yield_gap = (self.yield_gap * 2).min(tuning::RAREST_YIELD.max(self.yield_after));
        (self.last_look, self.next_yield) = (now, now + self.yield_gap);
    }

    fn has_lost_core(&mut self) -> bool {
        let switches = involuntary_switches();
        std::mem::replace(&mut self.switches, switches) != switches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// A waiter whose last yield has lost it so many microseconds, and the time after that.
    fn waiter(lost: Option<u32>, is_crowded: bool) -> (Backoff, Instant) {
        let mut backoff = Backoff { is_crowded, ..Backoff::new(&Settings::default()) };
        let now = Instant::now() + tuning::LONGEST_CONTENDED;
        backoff.note_yield(now, lost.map(|lost| lost * MICROSECOND));
        (backoff, now)
    }

    /// The first microsecond of a wait at which it would do that.
    fn first(pause: Pause, (mut backoff, start): (Backoff, Instant), can_sleep: bool) -> u32 {
        (0..)
            .find(|at| backoff.choose(start + *at * MICROSECOND, *at == 0, |_| can_sleep) == pause)
            .unwrap()
    }

    #[test]
    fn a_core_that_others_want_is_left_sooner() {
        let sleeps_at = |lost, is_crowded| first(Pause::Sleep, waiter(lost, is_crowded), true);
        assert_eq!([None, Some(10), Some(3000)].map(|lost| sleeps_at(lost, false)), [8000, 30, 30]);
        assert_eq!([None, Some(10), Some(3000)].map(|lost| sleeps_at(lost, true)), [30, 0, 0]);
    }

    #[test]
    fn a_contended_core_is_left_at_once_to_a_peer_that_is_on_it_too() {
        let (mut backoff, now) = waiter(Some(3000), false);
        backoff.set_beside_peer(true);
        assert_eq!(first(Pause::Sleep, (backoff, now), true), 0);
        assert_eq!(first(Pause::Yield, (backoff, now), false), PREPARATIONS);
    }

    #[test]
    fn ranks_that_share_cores_take_turns_even_after_a_yield_that_nobody_took() {
        let (mut backoff, now) = waiter(None, true);
        assert!(!backoff.takes_turns());
        backoff.set_shared();
        backoff.note_yield(now, None);
        assert!(backoff.takes_turns() && backoff.takes_turns_with_ranks());
    }

    #[test]
    fn a_yield_that_was_taken_is_no_sign_of_ranks_on_the_same_core() {
        let (backoff, _) = waiter(Some(10), false);
        assert!(backoff.takes_turns() && !backoff.takes_turns_with_ranks());
    }

    #[test]
    fn yields_are_avoided_for_longer_while_they_go_on_costing_time_slices() {
        let (mut backoff, start) = waiter(None, false);
        let (mut now, slice) = (start + tuning::LONGEST_CONTENDED, 3000 * MICROSECOND);
        let mut slices_avoided_after = |calm: u32| {
            let back = now + slice * (calm + 1);
            backoff.note_yield(back, Some(slice));
            let Core::Contended { until } = backoff.core else { panic!("it was lost") };
            now = until;
            (until - back).div_duration_f32(slice).round() as u32
        };
        let calms = [0, 0, 0, 0, 0, 0, 0, 0, 100];
        assert_eq!(calms.map(&mut slices_avoided_after), [1, 3, 7, 15, 31, 63, 64, 64, 1]);
    }

    #[test]
    fn a_yield_that_cost_a_time_slice_is_not_soon_repeated() {
        let yields_at = |lost| first(Pause::Yield, waiter(lost, false), false);
        assert_eq!([None, Some(10), Some(3000)].map(yields_at), [30, 0, 200]);
        let (backoff, now) = waiter(Some(3000), false);
        assert_eq!(first(Pause::Yield, (backoff, now + tuning::LONGEST_CONTENDED), false), 30);
    }
}
