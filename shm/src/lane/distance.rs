//! Whether a peer's core shares a cache with ours. A hypervisor hides that and may change it at any
//! time, so it is judged by how long a line takes to come that the peer has just written.

use std::time::{Duration, Instant};

/// One in this many chances is taken, since the clock costs about as much as the line.
const SAMPLE_EVERY: u8 = 8;
/// The verdict changes only after this many samples in a row have spoken against it.
const CONVINCING: u8 = 3;

pub struct Distance {
    /// A line that takes longer than this comes from afar.
    threshold: Duration,
    is_far: bool,
    until_sample: u8,
    dissent: u8,
}

impl Distance {
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, is_far: threshold.is_zero(), until_sample: 0, dissent: 0 }
    }

    #[inline(always)]
    pub fn is_far(&self) -> bool {
        self.is_far
    }

    /// Runs `load`, which returns whether the peer had written the line since it was last read.
    #[inline]
    pub fn observe(&mut self, load: impl FnOnce() -> bool) {
        if self.until_sample > 0 {
            self.until_sample -= 1;
            load();
            return;
        }
        let (idle, before) = (Instant::now(), Instant::now());
        let was_written = load();
        let took = before.elapsed().saturating_sub(before - idle);
        self.until_sample = SAMPLE_EVERY;
        if was_written {
            self.note(took);
        }
    }

    fn note(&mut self, took: Duration) {
        self.dissent = if (took >= self.threshold) == self.is_far { 0 } else { self.dissent + 1 };
        if self.dissent == CONVINCING {
            (self.is_far, self.dissent) = (!self.is_far, 0);
        } else if self.dissent > 0 {
            self.until_sample = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_a_move_and_ignores_an_outlier() {
        let mut distance = Distance::new(Duration::from_nanos(80));
        let verdicts = [30, 900, 30, 120, 130, 125, 20, 120, 30, 40, 35].map(|nanos| {
            distance.note(Duration::from_nanos(nanos));
            u8::from(distance.is_far())
        });
        assert_eq!(verdicts, [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0]);
    }
}
