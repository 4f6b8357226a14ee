//! A counter from which two processes claim the bytes of transfers that they share.
//!
//! The transfers from one origin to one target are laid end to end on a line of bytes, and the
//! counter is the first byte that nobody has claimed. It only grows. A partner that turns up late
//! finds it beyond the end of the transfer that it was asked to help with, and so gets nothing.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Memory;

/// The stretch of the line that belongs to one transfer.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The total length of the shared transfers before it.
    pub start: u64,
    /// Its length in bytes.
    pub len: usize,
}

pub struct Claims<M>(pub M);

impl<M: Memory> Claims<M> {
    /// Claims up to `most` bytes of `share` and returns their offsets in it. Both sides must take
    /// the shares in order, and leave one only when this has returned `None` or its last byte.
    pub fn claim(&self, share: Share, most: usize) -> Option<Range<usize>> {
        let mut seen = self.0.load(0, Relaxed);
        loop {
            let from = usize::try_from(seen.checked_sub(share.start)?).ok()?;
            let len = share.len.saturating_sub(from).min(most);
            if len == 0 {
                return None;
            }
            match self.0.compare_exchange(0, seen, seen.checked_add(len as u64)?) {
                Ok(_) => return Some(from..from + len),
                Err(now) => seen = now,
            }
        }
    }
}
