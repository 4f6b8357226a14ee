//! How a reader learns which of many rings to look at, and how it sleeps until there is one.
//!
//! A process has one [`Doorbell`] with a word of bits for each lane. A writer sets its bit after
//! each record, unless the reader has said through a [`Watch`] that it polls that ring anyway.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use config::Lane;

use super::write_only::WriteOnly;
use crate::memory::Memory;

const ASLEEP: usize = Lane::MOST * size_of::<u64>();

/// The bytes that a doorbell takes.
pub const SIZE: usize = ASLEEP + size_of::<u64>();

fn word(lane: Lane) -> usize {
    lane.index() * size_of::<u64>()
}

#[derive(Clone)]
pub struct Doorbell<M>(pub M);

impl<M: Memory> Doorbell<M> {
    /// Sets `bits`, and wakes the owner if it sleeps.
    pub fn notify(&self, lane: Lane, bits: u64) {
        self.0.fetch_or(word(lane), bits, Release);
        self.0.fence();
        if self.0.load(ASLEEP, Relaxed) != 0 && self.0.swap(ASLEEP, 0, Relaxed) != 0 {
            self.0.wake(ASLEEP);
        }
    }

    #[inline(always)]
    pub fn is_notified(&self, lane: Lane) -> bool {
        self.0.load(word(lane), Relaxed) != 0
    }

    /// Clears the bits and returns them. What their setters wrote before is visible afterwards.
    #[inline]
    pub fn take(&self, lane: Lane) -> u64 {
        if self.is_notified(lane) { self.0.swap(word(lane), 0, Acquire) } else { 0 }
    }

    /// Sleeps until any bit is set or `timeout` has passed, and returns whether it was a bit. May return early.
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

/// A word in the writer's memory that is set while the reader polls its ring.
///
/// The writer reads it without a real fence, as the waker of [`Waiters`](super::waiters::Waiters) does. So a record
/// may be on its way, unannounced, just as the watch ends. The reader makes up for that as a waiter does, and it also
/// keeps visiting rings that it no longer watches.
pub struct Watch<M>(pub M);

impl<M: Memory> Watch<M> {
    /// Whether the writer, which has just committed a record, must set its bit in the doorbell.
    #[inline(always)]
    pub fn must_notify(&self) -> bool {
        self.0.light_fence();
        self.0.load(0, Relaxed) == 0
    }
}

/// The reader's end of a [`Watch`].
pub struct Watcher<M>(pub WriteOnly<M>);

impl<M: Memory> Watcher<M> {
    pub fn begin(&self) {
        self.0.publish(0, 1);
    }

    pub fn end(&self) {
        self.0.publish(0, 0);
        self.0.fence();
    }
}
