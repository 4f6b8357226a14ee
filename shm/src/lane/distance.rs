//! Whether a peer's core shares a cache with ours. A hypervisor hides that and may change it at any
//! time, so it is judged by how long a line takes to come that the peer has just written.

use std::time::{Duration, Instant};

use crate::os::cache;

/// This many chances pass between two samples, since the clock costs about as much as the line.
const SAMPLE_GAP: u8 = 7;
/// A fast sample proves little, as the processor may have fetched the line ahead. So the peer is far
/// once this many of the last 16 samples were slow, and near again once at most `FEW` were.
const MANY: u32 = 4;
const FEW: u32 = 1;

/// The shortest data that is worth writing past the caches for a distant reader.
pub const UNCACHED_MIN: usize = 2048;

/// The verdict on one peer.
#[derive(Clone, Copy)]
pub struct Distance {
    /// A line that takes longer than this comes from afar.
    threshold: Duration,
    is_far: bool,
    until_sample: u8,
    /// The latest samples, a bit each.
    were_slow: u16,
}

impl Distance {
    /// One that starts as near, unless the threshold is zero.
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, is_far: threshold.is_zero(), until_sample: 0, were_slow: 0 }
    }

    /// Whether long data had better reach the peer through memory.
    #[inline(always)]
    pub(super) fn is_far(&self) -> bool {
        self.is_far
    }

    /// The verdict, after a sample if one is due. Only then is `load` called, which returns whether the peer had
    /// written the line since it was last read.
    #[inline]
    pub fn is_far_by(&mut self, load: impl FnOnce() -> bool) -> bool {
        if self.is_due() {
            self.sample(load);
        }
        self.is_far
    }

    /// Counts a chance for a sample, and says whether to take it.
    #[inline]
    pub(super) fn is_due(&mut self) -> bool {
        let is_due = self.until_sample == 0;
        self.until_sample = if is_due { SAMPLE_GAP } else { self.until_sample - 1 };
        // Or the processor, guessing the caller's branch, would fetch the line before it is timed.
        cache::hold_loads();
        is_due
    }

    /// Times `load`, which returns whether the peer had written the line since it was last read.
    pub(super) fn sample(&mut self, load: impl FnOnce() -> bool) {
        let [idle, before] = [(); 2].map(|()| {
            let now = Instant::now();
            cache::hold_loads();
            now
        });
        let was_written = load();
        let took = before.elapsed().saturating_sub(before - idle);
        if was_written {
            self.note(took);
        }
    }

    fn note(&mut self, took: Duration) {
        self.were_slow = self.were_slow << 1 | u16::from(took >= self.threshold);
        let slow = self.were_slow.count_ones();
        self.is_far =
            self.threshold.is_zero() || if self.is_far { slow > FEW } else { slow >= MANY };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_a_move_and_ignores_an_outlier() {
        let mut distance = Distance::new(Duration::from_nanos(80));
        let mut is_far_after = |samples: &[u64]| {
            samples.iter().for_each(|nanos| distance.note(Duration::from_nanos(*nanos)));
            distance.is_far()
        };
        assert!(!is_far_after(&[30, 900, 30, 10, 120, 20]));
        assert!(is_far_after(&[130, 0, 140, 10, 0, 120]));
        assert!(is_far_after(&[0, 10, 0, 20, 130, 0]));
        assert!(!is_far_after(&[30; 14]));
    }
}
