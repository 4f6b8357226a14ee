//! Locks between processes. Each is zeros at an offset, and leaves the waiting to its user.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Memory;
use super::event_count::EventCount;

/// One word, for a holder that never waits while it has it.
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

/// How a [`TicketLock`] is held. Its value is what it adds to the lock's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// By one alone.
    Exclusive = 1,
    /// By any number.
    Shared = 1 << 24,
}

/// A place in the queue of a [`TicketLock`].
#[derive(Clone, Copy)]
pub struct Ticket {
    requests_before: u64,
    /// The bits of that count in which the releases must have caught up.
    mask: u64,
}

/// Two words, which count the requests and the releases. It admits in the order of asking, so nobody starves.
pub struct TicketLock<'a, M>(pub &'a M, pub usize);

impl<'a, M: Memory> TicketLock<'a, M> {
    /// Joins the queue, which cannot be left but through the lock.
    #[inline(always)]
    pub fn request(&self, mode: LockMode) -> Ticket {
        let both = (LockMode::Shared as u64).pow(2);
        let mask = if mode == LockMode::Shared { mode as u64 } else { both } - 1;
        Ticket { requests_before: self.0.fetch_add(self.1, mode as u64, Relaxed), mask }
    }

    /// Whether the owner of `ticket` has the lock.
    #[inline(always)]
    pub fn admits(&self, ticket: Ticket) -> bool {
        (self.releases().get() ^ ticket.requests_before) & ticket.mask == 0
    }

    /// What a waiter waits on.
    #[inline(always)]
    pub fn releases(&self) -> EventCount<'a, M> {
        EventCount(self.0, self.1 + size_of::<u64>())
    }

    /// As [`EventCount::advance`].
    #[inline(always)]
    #[must_use]
    pub fn release(&self, mode: LockMode) -> bool {
        self.releases().advance(mode as u64)
    }
}
