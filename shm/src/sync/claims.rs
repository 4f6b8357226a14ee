//! A counter from which two processes claim the bytes of transfers that they share.
//!
//! The counter is the total of all bytes ever claimed, of all transfers from one origin to one
//! target. It only grows, so a partner that turns up late finds it beyond the transfer that it was
//! asked to help with, and gets nothing.
//!
//! The counter says only how many bytes a side has won. One takes them from the front of the transfer
//! and the other from the back, so when a transfer is repeated each finds its part still in its cache.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::Memory;

/// One side's view of a shared transfer.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    start: u64,
    len: usize,
    taken: usize,
    is_origin: bool,
}

impl Share {
    /// The origin's view of a transfer of `len` bytes that follows others of `start` bytes in all.
    pub fn of_origin(start: u64, len: usize) -> Self {
        Self { start, len, taken: 0, is_origin: true }
    }

    /// The target's view of the same.
    pub fn of_target(start: u64, len: usize) -> Self {
        Self { start, len, taken: 0, is_origin: false }
    }

    /// Whether this side has won all of it.
    pub fn is_all_taken(&self) -> bool {
        self.taken == self.len
    }

    pub(crate) fn is_origin(&self) -> bool {
        self.is_origin
    }

    /// Claims up to `most` bytes and returns their offsets. `counter` is the value that the counter
    /// was last seen to have, and `advance` replaces one value of it by another, or tells its real one.
    ///
    /// Both sides must take the transfers in order, and leave one only when all of it is claimed.
    pub fn claim(
        &mut self,
        most: usize,
        mut counter: u64,
        advance: impl Fn(u64, u64) -> Result<u64, u64>,
    ) -> Option<Range<usize>> {
        let won = loop {
            let claimed = usize::try_from(counter.checked_sub(self.start)?).ok()?;
            let wanted =
                self.len.checked_sub(claimed.max(self.taken)).filter(|left| *left > 0)?.min(most);
            match advance(counter, counter.checked_add(wanted as u64)?) {
                Ok(_) => break wanted,
                Err(now) => counter = now,
            }
        };
        self.taken += won;
        let from = if self.is_origin { self.len - self.taken } else { self.taken - won };
        Some(from..from + won)
    }
}

pub struct Claims<M>(pub M);

impl<M: Memory> Claims<M> {
    pub fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        share.claim(most, self.0.load(0, Relaxed), |old, new| self.0.compare_exchange(0, old, new))
    }
}
