//! A lock between processes that is held briefly. It is a zero at an offset, and leaves the waiting to its user.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::Memory;

/// One word. Whoever tries first after an unlock gets it, so a waiter that has lost its core holds up nobody.
pub struct SpinLock<'a, M>(pub &'a M, pub usize);

impl<M: Memory> SpinLock<'_, M> {
    /// Whether anyone has it.
    #[inline(always)]
    pub fn is_locked(&self) -> bool {
        self.0.load(self.1, Relaxed) != 0
    }

    /// Returns whether the caller now has it.
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        self.0.swap(self.1, 1, Acquire) == 0
    }

    /// For its holder.
    #[inline(always)]
    pub fn unlock(&self) {
        self.0.store(self.1, 0, Release);
    }
}
