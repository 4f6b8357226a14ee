//! The words by which peers tell that a rank has left MPI with work unfinished, and call its deputy to do that work.
//!
//! The signs of work and of polls are only hints, so they need no ordering: a peer that misreads them calls the deputy
//! for nothing, or a little later.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use crate::memory::{APART, Memory};

// These are byte offsets. Words that change often lie apart from those that peers read often.
pub const POLLS: usize = 0;
const HAS_WORK: usize = APART;
const HAS_BACKLOG: usize = HAS_WORK + 8;
const DUTY: usize = 2 * APART;
const STEPS: usize = DUTY + 8;
/// The size of a [`Presence`] in bytes.
pub const SIZE: usize = 3 * APART;

// These are the values of the word at `DUTY`.
const UNSTARTED: u64 = 0;
/// This is the value on which [`Memory::wait`] sleeps.
const ASLEEP: u64 = 1;
const DISMISSED: u64 = 2;
/// The deputy has been called to the core whose number is added to this.
const CALLED: u64 = 3;

/// What has come of [`Presence::call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The deputy has been woken, or is on the caller's core already.
    Coming,
    /// The call stands, but the rank has no deputy yet. Its service thread starts one when it is nudged.
    Unstarted,
    /// The deputy is on another core, or the rank has none for good.
    Unavailable,
}

/// A rank's signs of work, and the state of its deputy. They lie in its home.
#[derive(Clone)]
pub struct Presence<M>(pub M);

impl<M: Memory> Presence<M> {
    /// Shows that the rank is inside MPI, and so needs no deputy.
    #[inline(always)]
    pub fn note_poll(&self) {
        self.0.store(POLLS, self.polls().wrapping_add(1), Relaxed);
    }

    /// A count that stands still while the rank is outside MPI.
    #[inline(always)]
    pub fn polls(&self) -> u64 {
        self.0.load(POLLS, Relaxed)
    }

    /// Sets a sign without taking its cache line from the peers, if it is set already.
    #[inline(always)]
    fn raise(&self, sign: usize) {
        if self.0.load(sign, Relaxed) == 0 {
            self.0.store(sign, 1, Relaxed);
        }
    }

    /// Shows that the rank has started an operation that outlasts its MPI call.
    #[inline(always)]
    pub fn note_work(&self) {
        self.raise(HAS_WORK);
    }

    pub fn has_work(&self) -> bool {
        self.0.load(HAS_WORK, Relaxed) != 0
    }

    /// Shows that the rank has messages which it could not send yet, so that their receivers cannot know of them.
    pub fn note_backlog(&self) {
        self.raise(HAS_BACKLOG);
    }

    pub fn has_backlog(&self) -> bool {
        self.0.load(HAS_BACKLOG, Relaxed) != 0
    }

    /// Takes both signs down. The deputy then looks at the rank's state, and raises those that still hold.
    pub fn clear_signs(&self) {
        [HAS_WORK, HAS_BACKLOG].into_iter().for_each(|sign| self.0.store(sign, 0, Relaxed));
        self.0.fence();
    }

    /// Shows that the deputy has got something done.
    pub fn note_step(&self) {
        self.0.store(STEPS, self.steps().wrapping_add(1), Relaxed);
    }

    pub fn steps(&self) -> u64 {
        self.0.load(STEPS, Relaxed)
    }

    /// Calls the deputy to `core`.
    pub fn call(&self, core: usize) -> Answer {
        let called = CALLED + core as u64;
        match self.0.load(DUTY, Relaxed) {
            UNSTARTED if self.0.compare_exchange(DUTY, UNSTARTED, called).is_ok() => {
                Answer::Unstarted
            }
            ASLEEP if self.0.compare_exchange(DUTY, ASLEEP, called).is_ok() => {
                self.0.wake(DUTY);
                Answer::Coming
            }
            duty if duty == called => Answer::Coming,
            _ => Answer::Unavailable,
        }
    }

    /// The core to which the deputy has been called, until it ends its visit there or is dismissed.
    pub fn called_to(&self) -> Option<usize> {
        self.0.load(DUTY, Acquire).checked_sub(CALLED).map(|core| core as usize)
    }

    /// Sleeps until the deputy is called, and returns the core. Returns `None` once it is dismissed.
    pub fn wait_for_call(&self) -> Option<usize> {
        while self.0.load(DUTY, Acquire) == ASLEEP {
            self.0.wait(DUTY, Duration::MAX);
        }
        self.called_to()
    }

    /// Ends the deputy's visit to `core`, so that it can be called again.
    pub fn end_visit(&self, core: usize) {
        // This fails only after a dismissal, which must stand.
        let _ = self.0.compare_exchange(DUTY, CALLED + core as u64, ASLEEP);
    }

    /// Ends the deputy's duty for good, and wakes it so that it sees that.
    pub fn dismiss(&self) {
        self.0.swap(DUTY, DISMISSED, AcqRel);
        self.0.wake(DUTY);
    }
}
