//! Finding the faster of two ways to move transfers of one size, by timing the transfers themselves.
//!
//! Which is faster depends on the distance between the cores, on whose cache holds the data and on
//! whether the target is busy, and all of that changes as a program runs. So transfers go in laps of
//! one way. The leader runs most laps, and the other gets one now and then, more rarely the more
//! often and the more clearly it has lost.

use std::time::Duration;

/// A lap counts at least this many bytes and transfers, but fewer where `LONG_LAP` bytes are reached.
const LAP_BYTES: usize = 1 << 20;
const LAP_TRANSFERS: usize = 8;
const LONG_LAP: usize = 16 << 20;
/// The most laps that a challenger waits, for each time that it was as slow as the leader.
const LAPS_PER_SLOWNESS: f32 = 64.0;
/// A leader whose speed changes by this factor is challenged at once.
const SHIFT: f32 = 1.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Copying in and out of shared memory at the same time.
    Overlapped,
    /// Copying by the kernel.
    Direct,
}

/// A transfer's place in a race.
#[derive(Clone, Copy)]
pub struct Entry {
    pub way: Way,
    /// The lap for which it counts.
    lap: Option<u32>,
}

#[derive(Default)]
struct Lap {
    number: u32,
    transfers: usize,
    bytes: usize,
    time: Duration,
}

pub struct Race {
    leader: Way,
    lap: Lap,
    lap_transfers: usize,
    /// After a change of way, this many transfers pay for moving data between caches and do not count.
    warming: usize,
    /// The leader's laps before the next challenge. The challenger runs when this is zero.
    laps_left: u32,
    /// How many laps the leader was given after the last challenge.
    term: u32,
    /// Seconds per byte in the leader's last laps, and when it was last challenged.
    recent: [f32; 4],
    when_challenged: Option<f32>,
}

impl Race {
    /// A race for transfers of about `bytes`.
    pub fn new(leader: Way, bytes: usize) -> Self {
        let lap_transfers = (LONG_LAP / bytes).clamp(2, LAP_TRANSFERS);
        let (lap, recent, when_challenged) = (Lap::default(), [f32::MAX; 4], None);
        Self {
            leader,
            lap,
            lap_transfers,
            warming: 2,
            laps_left: 2,
            term: 1,
            recent,
            when_challenged,
        }
    }

    fn runner(&self) -> Way {
        match (self.leader, self.laps_left) {
            (Way::Overlapped, 0) => Way::Direct,
            (Way::Direct, 0) => Way::Overlapped,
            (leader, _) => leader,
        }
    }

    pub fn enter(&mut self) -> Entry {
        let lap = (self.warming == 0).then_some(self.lap.number);
        self.warming = self.warming.saturating_sub(1);
        Entry { way: self.runner(), lap }
    }

    pub fn finish(&mut self, entry: Entry, bytes: usize, time: Duration) {
        let lap = &mut self.lap;
        if entry.lap != Some(lap.number) {
            return;
        }
        (lap.transfers, lap.bytes, lap.time) =
            (lap.transfers + 1, lap.bytes + bytes, lap.time + time);
        if lap.transfers < self.lap_transfers || lap.bytes < LAP_BYTES {
            return;
        }
        let cost = lap.time.as_secs_f32() / lap.bytes as f32;
        *lap = Lap { number: lap.number.wrapping_add(1), ..Lap::default() };
        if self.laps_left == 0 {
            self.end_challenge(cost)
        } else {
            self.end_leaders_lap(cost)
        }
        if self.runner() != entry.way {
            self.warming = self.lap_transfers * 3 / 2;
        }
    }

    /// The best of several laps, since an interrupt or the peer's own challenge slows some down.
    fn leaders_cost(&self) -> f32 {
        self.recent.into_iter().fold(f32::MAX, f32::min)
    }

    fn end_leaders_lap(&mut self, cost: f32) {
        self.recent.rotate_right(1);
        self.recent[0] = cost;
        self.laps_left -= 1;
        let now = self.leaders_cost();
        if self.when_challenged.is_some_and(|then| now > then * SHIFT || then > now * SHIFT) {
            (self.laps_left, self.term) = (0, 1);
        }
    }

    fn end_challenge(&mut self, cost: f32) {
        let slowness = cost / self.leaders_cost();
        if slowness < 1.0 {
            (self.leader, self.recent, self.term) = (self.runner(), [cost; 4], 1);
        }
        self.term = (self.term * 4).min((LAPS_PER_SLOWNESS * slowness.clamp(1.0, 4.0)) as u32);
        self.laps_left = self.term;
        self.when_challenged = Some(self.leaders_cost());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of `count` transfers that go directly, if the two ways take these microseconds.
    fn direct_share(race: &mut Race, count: u32, [overlapped, direct]: [u64; 2]) -> f32 {
        let ways = (0..count).map(|number| {
            let entry = race.enter();
            let hiccup = if number % 397 == 0 { 5000 } else { 0 };
            let micros = if entry.way == Way::Direct { direct } else { overlapped };
            race.finish(entry, 1 << 20, Duration::from_micros(micros + hiccup));
            entry.way
        });
        ways.filter(|way| *way == Way::Direct).count() as f32 / count as f32
    }

    #[test]
    fn the_faster_way_gets_nearly_everything_as_conditions_change() {
        let mut race = Race::new(Way::Overlapped, 1 << 20);
        assert!(direct_share(&mut race, 5000, [170, 55]) > 0.95);
        assert!(direct_share(&mut race, 5000, [110, 240]) < 0.05);
        assert!(direct_share(&mut race, 5000, [110, 90]) > 0.85);
    }

    #[test]
    fn transfers_that_began_in_an_earlier_lap_are_not_counted() {
        let mut race = Race::new(Way::Direct, 1 << 20);
        let entries: Vec<_> = (0..100).map(|_| race.enter()).collect();
        entries.into_iter().for_each(|entry| race.finish(entry, 1 << 20, Duration::from_micros(1)));
        assert_eq!(race.lap.number, 1);
    }
}
