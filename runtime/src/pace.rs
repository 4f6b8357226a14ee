//! When a call must move traffic on, and when all of Open MPI's progress is due. Both are too slow for every call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use policy::tuning;

/// Set while this rank may have an operation that needs more polls. While it is clear, a call that need not wait polls
/// nothing.
pub static HAS_UNFINISHED: AtomicBool = AtomicBool::new(false);

/// Makes calls that need not wait move traffic on too. Call it after starting an operation that outlasts its MPI call.
#[inline(always)]
pub fn note_unfinished() {
    if !HAS_UNFINISHED.load(Relaxed) {
        HAS_UNFINISHED.store(true, Relaxed);
    }
}

/// Counts towards the next call of `opal_progress`. Threads may miscount, which only moves that call a little.
#[derive(Default)]
pub struct Pace {
    /// The polls so far. They are counted over all waits, so that a series of short waits also runs the rest of Open
    /// MPI.
    polls: AtomicU32,
    /// The last [tick](shm::clock_tick) in which a call that need not wait has moved traffic on.
    pub tick: AtomicU64,
    /// How many more such calls go without reading the clock.
    unclocked: AtomicU32,
}

impl Pace {
    #[inline(always)]
    pub fn count(&self) -> u32 {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        polls
    }

    /// Whether a new tick of the kernel's clock has begun, so that traffic must be moved on. Even that clock costs a
    /// short call a twentieth of its time, so after finding the same tick, the next `UNCLOCKED_CALLS` do not look.
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        let unclocked = self.unclocked.load(Relaxed);
        let is_due = unclocked == 0 && self.tick.load(Relaxed) != shm::clock_tick();
        self.unclocked.store(
            unclocked.checked_sub(1).unwrap_or(if is_due { 0 } else { tuning::UNCLOCKED_CALLS }),
            Relaxed,
        );
        is_due
    }

    /// Restarts the count towards the next `opal_progress`, for a waiter that must not yield, as that call might.
    pub fn postpone(&self) {
        self.polls.store(self.polls.load(Relaxed) & !(tuning::POLLS_PER_PROGRESS - 1), Relaxed);
    }

    /// Makes the next poll of a wait call `opal_progress`, so that libnbc can use a message that has just come.
    pub fn hasten(&self) {
        self.polls.store(self.polls.load(Relaxed) | (tuning::POLLS_PER_PROGRESS - 1), Relaxed);
    }
}
