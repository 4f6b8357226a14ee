//! The counter by which an origin and a target divide the copying of a split single-copy transfer.
//!
//! The counter is the total of all bytes ever claimed, over all transfers from one origin to one target. It only grows,
//! so a side that turns up late finds the counter beyond the transfer that it was asked to help with, and claims
//! nothing.
//!
//! The counter says only how many bytes a side has won. The target takes them from the front of the transfer and the
//! origin from the back, so when a transfer is repeated, each side finds its part still in its cache.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::Memory;

/// One side's progress in a transfer that both sides copy.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The counter's value at the start of this transfer.
    start: u64,
    len: usize,
    /// How many of the `len` bytes this side has claimed.
    taken: usize,
    is_origin: bool,
}

impl Share {
    /// The origin's side of a transfer of `len` bytes. `start` is the total length of the earlier split transfers to
    /// the same target.
    pub fn of_origin(start: u64, len: usize) -> Self {
        Self { start, len, taken: 0, is_origin: true }
    }

    /// The target's side of a transfer of `len` bytes, with the `start` that the origin sent.
    pub fn of_target(start: u64, len: usize) -> Self {
        Self { start, len, taken: 0, is_origin: false }
    }

    /// Whether this side has claimed every byte, which means that the other side copies nothing.
    pub fn is_all_taken(&self) -> bool {
        self.taken == self.len
    }

    pub(crate) fn is_origin(&self) -> bool {
        self.is_origin
    }

    /// Claims up to `most` bytes and returns their offsets, or `None` if none are left. `counter` is the counter's last
    /// known value, and `advance` is a compare-and-exchange on the counter.
    ///
    /// Both sides must take the transfers in order, and leave a transfer only when all of it is claimed.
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

/// The shared counter, which lies in the target's inbox for the origin.
pub struct Claims<M>(pub M);

impl<M: Memory> Claims<M> {
    pub fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        share.claim(most, self.0.load(0, Relaxed), |old, new| self.0.compare_exchange(0, old, new))
    }
}
