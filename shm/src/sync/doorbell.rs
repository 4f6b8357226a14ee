//! Tells a reader which of its many rings have records, and lets it sleep until one has.
//!
//! A process has one [`Doorbell`], with a word of bits for each lane. A writer sets its bit after each record, unless
//! the reader has said through a [`Watch`] that it polls that ring anyway.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use config::Lane;

use super::write_only::WriteOnly;
use crate::memory::Memory;

/// The offset of the futex word, after the lanes' words. It is 1 while the owner sleeps or is about to.
const ASLEEP: usize = Lane::MOST * size_of::<u64>();

/// The size of a doorbell in bytes, which must fit one cache line so that a poll of all lanes reads one line.
pub const SIZE: usize = ASLEEP + size_of::<u64>();

fn word(lane: Lane) -> usize {
    lane.index() * size_of::<u64>()
}

#[derive(Clone)]
pub struct Doorbell<M>(pub M);

impl<M: Memory> Doorbell<M> {
    /// Sets `bits` in the word of `lane`, and wakes the owner if it sleeps. The fence pairs with the one in
    /// [`Self::sleep`]: either the owner sees the bits, or this call sees `ASLEEP`.
    pub fn notify(&self, lane: Lane, bits: u64) {
        self.0.fetch_or(word(lane), bits, Release);
        self.0.fence();
        if self.0.load(ASLEEP, Relaxed) != 0 && self.0.swap(ASLEEP, 0, Relaxed) != 0 {
            self.0.wake(ASLEEP);
        }
    }

    /// Whether any bit of `lane` is set. It only loads, so polling leaves the cache line shared.
    pub fn is_notified(&self, lane: Lane) -> bool {
        self.0.load(word(lane), Relaxed) != 0
    }

    /// Whether the owner sleeps, or is about to.
    pub fn is_asleep(&self) -> bool {
        self.0.load(ASLEEP, Relaxed) != 0
    }

    /// Clears the bits of `lane` and returns them. What the writers stored before they set those bits is visible
    /// afterwards.
    #[inline]
    pub fn take(&self, lane: Lane) -> u64 {
        if self.is_notified(lane) { self.0.swap(word(lane), 0, Acquire) } else { 0 }
    }

    /// Sleeps until a bit of any lane is set or `timeout` has passed, and returns whether a bit ended the sleep. It may
    /// also return early for no reason, as a futex may.
    pub fn sleep(&self, timeout: Duration) -> bool {
        self.0.swap(ASLEEP, 1, Relaxed);
        self.0.fence();
        let is_notified = (0..Lane::MOST).map(Lane::new).any(|lane| self.is_notified(lane));
        if !is_notified {
            self.0.wait(ASLEEP, timeout);
        }
        self.0.swap(ASLEEP, 0, Relaxed) == 0 || is_notified
    }
}

/// A flag in the writer's memory that is set while the reader polls the ring, so that the writer can skip the doorbell.
///
/// The writer reads the flag without a processor fence, which would stall every send. So a record may go unannounced
/// just as the watch ends. The reader makes up for that in the same way as a waiter in [`waiters`](super::waiters), and
/// also visits its unwatched rings in turn.
pub struct Watch<M>(pub M);

impl<M: Memory> Watch<M> {
    /// Whether the writer, which has just committed a record, must set its bit in the doorbell.
    #[inline(always)]
    pub fn must_notify(&self) -> bool {
        self.0.light_fence();
        self.0.load(0, Relaxed) == 0
    }
}

/// The reader's end of a [`Watch`], by which it sets and clears the flag.
pub struct Watcher<M>(pub WriteOnly<M>);

impl<M: Memory> Watcher<M> {
    /// Tells the writer that the ring is polled, so that it stops ringing the doorbell.
    pub fn begin(&self) {
        self.0.publish(0, 1);
    }

    /// Tells the writer to ring the doorbell again. The fence makes the flag visible before the reader's next look at
    /// the ring.
    pub fn end(&self) {
        self.0.publish(0, 0);
        self.0.fence();
    }
}
