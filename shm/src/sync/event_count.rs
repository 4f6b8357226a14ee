//! A count that only grows, for others to wait on.
//!
//! A waiter that may sleep first enlists, in the low bits of the same word. Whoever advances the count thus learns
//! in that one step whether to wake anyone, and never touches the word again: its waiter may free it at once.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::Memory;

/// The bits that count enlisted waiters.
const SHIFT: u32 = 16;

/// One word at an offset. The count wraps at 2 to the 48th.
pub struct EventCount<'a, M>(pub &'a M, pub usize);

impl<M: Memory> EventCount<'_, M> {
    /// What was written before it got there is visible afterwards.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(self.1, Acquire) >> SHIFT
    }

    /// Returns whether anyone is enlisted, and must be woken.
    #[inline(always)]
    #[must_use]
    pub fn advance(&self, by: u64) -> bool {
        self.0.fetch_add(self.1, by << SHIFT, AcqRel) & ((1 << SHIFT) - 1) != 0
    }

    /// Runs `wait`, which must look at the count before it sleeps. Every advance meanwhile calls for waking.
    pub fn enlisted<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.fetch_add(self.1, 1, AcqRel);
        let outcome = wait();
        self.0.fetch_add(self.1, u64::MAX, Relaxed);
        outcome
    }
}
