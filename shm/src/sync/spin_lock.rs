//! A lock between processes for short critical sections. It never waits, so its user chooses between spinning, yielding
//! and deferring the work.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::Memory;

/// The lock in the word at an offset of some memory, where zero means free. It has no queue, so a waiter that has lost
/// its core holds up nobody.
pub struct SpinLock<'a, M>(pub &'a M, pub usize);

impl<M: Memory> SpinLock<'_, M> {
    /// Whether the lock is held. It only loads, so a waiter can spin on it without taking the cache line from the
    /// holder.
    pub fn is_locked(&self) -> bool {
        self.0.load(self.1, Relaxed) != 0
    }

    /// Takes the lock if it is free, and returns whether it did. The last holder's writes are then visible.
    pub fn try_lock(&self) -> bool {
        self.0.swap(self.1, 1, Acquire) == 0
    }

    /// Releases the lock, which the caller must hold, and publishes the caller's writes to the next holder.
    pub fn unlock(&self) {
        self.0.store(self.1, 0, Release);
    }
}
