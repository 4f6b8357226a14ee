//! Estimates whether a peer's core shares a cache with this process's core. A hypervisor hides that and may change it
//! at any time, so the estimate comes from timing loads of cache lines that the peer has just written.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16};
use std::time::{Duration, Instant};

use policy::tuning;

use crate::os::cache;

/// The one estimate of a peer's distance, which lies on its [`Link`](crate::Link). Lanes, collectives and windows all
/// add samples to it. Threads may overwrite each other's samples, which is harmless, so it needs no lock.
pub struct Distance {
    /// The parameter `far_latency`: a load that takes at least this long counts as slow.
    threshold: Duration,
    is_far: AtomicBool,
    /// How many more calls of [`Self::sample_if_due`] take no sample, since reading the clock is costly.
    until_sample: AtomicU8,
    /// One bit for each of the last 16 samples, which is set if that sample was slow.
    were_slow: AtomicU16,
}

impl Distance {
    /// An estimate that starts as near. With a `threshold` of zero, the peer is always far.
    pub(crate) fn new(threshold: Duration) -> Self {
        let (until_sample, were_slow) = Default::default();
        Self { threshold, is_far: threshold.is_zero().into(), until_sample, were_slow }
    }

    /// Whether the peer shares no cache with this rank, by the samples so far.
    pub fn is_far(&self) -> bool {
        self.is_far.load(Relaxed)
    }

    /// Calls and times `load` if a sample is due, and returns whether it did. If not, `load` has not been called.
    ///
    /// `load` must read a cache line that the peer writes, and return whether the peer had written it since the last
    /// read. Only then did the line come from the peer's cache, so only then does the time count.
    #[inline]
    pub fn sample_if_due(&self, load: impl FnOnce() -> bool) -> bool {
        let left = self.until_sample.load(Relaxed);
        self.until_sample
            .store(left.checked_sub(1).unwrap_or(tuning::DISTANCE_SAMPLE_GAP), Relaxed);
        // Without this barrier, the processor could run `load` speculatively, and fetch the line before it is timed.
        cache::hold_loads();
        if left == 0 {
            self.sample(load);
        }
        left == 0
    }

    /// Times `load`, and subtracts the cost of reading the clock, which it measures by two readings in a row.
    fn sample(&self, load: impl FnOnce() -> bool) {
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

    /// Adds a sample and updates `is_far`. The two directions have different thresholds, so that the estimate does not
    /// flap.
    fn note(&self, took: Duration) {
        let were_slow = self.were_slow.load(Relaxed) << 1 | u16::from(took >= self.threshold);
        self.were_slow.store(were_slow, Relaxed);
        let is_far = if self.is_far() {
            were_slow.count_ones() > tuning::SLOW_SAMPLES_FOR_NEAR
        } else {
            were_slow.count_ones() >= tuning::SLOW_SAMPLES_FOR_FAR
        };
        self.is_far.store(is_far || self.threshold.is_zero(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_a_move_and_ignores_an_outlier() {
        let distance = Distance::new(Duration::from_nanos(80));
        let is_far_after = |samples: &[u64]| {
            samples.iter().for_each(|nanos| distance.note(Duration::from_nanos(*nanos)));
            distance.is_far()
        };
        assert!(!is_far_after(&[30, 900, 30, 10, 120, 20]));
        assert!(is_far_after(&[130, 0, 140, 10, 0, 120]));
        assert!(is_far_after(&[0, 10, 0, 20, 130, 0]));
        assert!(!is_far_after(&[30; 14]));
    }
}
