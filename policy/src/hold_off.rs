//! Finds out whether two ranks gain by not polling for each other's answers for a moment after each send.
//!
//! A poll that comes before the answer takes the slot's cache line from the peer, which must fetch it back to write it.
//! The line then crosses between the cores three times. If the first poll comes just after the answer, it crosses once,
//! which saves two fifths of the latency between distant cores. That works only while both ranks do it, take turns and
//! answer at once. So the pair's leader times their turns, and now and then tries the other way.

use std::time::{Duration, Instant};

use crate::tuning;

/// The leader's timings of its turns with one peer on one lane. A turn is a send and the first poll after it.
pub struct HoldOff {
    /// The turns of the present sample so far, and when that began.
    turns: u32,
    began: Option<Instant>,
    /// Whether the hold-off has won the last probe.
    pays: bool,
    /// How many more samples go the way that has won. The other way is probed while this is zero.
    samples_left: u32,
    /// How many it was given after the last probe. It grows fourfold with each probe that it wins.
    interval: u32,
    /// The times of its last two samples, since an interrupt may have slowed one down.
    recent: [Duration; 2],
}

impl Default for HoldOff {
    fn default() -> Self {
        let recent = [Duration::MAX; 2];
        Self { turns: 0, began: None, pays: false, samples_left: 3, interval: 1, recent }
    }
}

impl HoldOff {
    /// Counts a turn. At the end of a sample, it returns whether the pair is to hold off during the next one.
    #[inline(always)]
    pub fn note_turn(&mut self) -> Option<bool> {
        self.turns += 1;
        (self.turns == tuning::SAMPLE_TURNS).then(|| self.read_clock())
    }

    #[cold]
    fn read_clock(&mut self) -> bool {
        let now = Instant::now();
        self.turns = 0;
        let time = self.began.replace(now).map_or(Duration::MAX, |began| now - began);
        self.end_sample(time)
    }

    fn end_sample(&mut self, time: Duration) -> bool {
        let usual = self.recent[0].min(self.recent[1]);
        if self.samples_left == 0 {
            let (with, without) = if self.pays { (usual, time) } else { (time, usual) };
            let pays = with.div_duration_f32(without) < tuning::HOLD_OFF_WINS_BELOW;
            let interval = if pays == self.pays { self.interval * 4 } else { 2 };
            self.interval = interval.min(tuning::SAMPLES_PER_HOLD_OFF_PROBE);
            (self.pays, self.samples_left) = (pays, self.interval);
        } else {
            self.recent = [time, self.recent[0]];
            self.samples_left -= 1;
            if time.min(self.recent[1]) > tuning::SLOWEST_HELD_TURN * tuning::SAMPLE_TURNS {
                (self.pays, self.samples_left, self.interval) = (false, 2, 1);
            }
        }
        self.pays != (self.samples_left == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of samples with a hold-off, if a turn takes so many nanoseconds without one and with one, and there is
    /// a rare hiccup.
    fn held_share(hold_off: &mut HoldOff, nanos: [u64; 2]) -> f32 {
        let mut is_held = false;
        let held = (0..2000).filter(|sample| {
            let turn = nanos[usize::from(is_held)] + if sample % 97 == 0 { 900 } else { 0 };
            is_held = hold_off.end_sample(Duration::from_nanos(turn) * tuning::SAMPLE_TURNS);
            is_held
        });
        held.count() as f32 / 2000.0
    }

    #[test]
    fn it_is_used_only_while_it_clearly_gains() {
        let mut hold_off = HoldOff::default();
        assert!(held_share(&mut hold_off, [450, 270]) > 0.9);
        assert!(held_share(&mut hold_off, [210, 270]) < 0.06);
        assert!(held_share(&mut hold_off, [450, 270]) > 0.9);
        assert!(held_share(&mut hold_off, [450, 440]) < 0.06);
    }

    #[test]
    fn slow_turns_are_never_held() {
        assert_eq!(held_share(&mut HoldOff::default(), [50_000, 30_000]), 0.0);
    }
}
