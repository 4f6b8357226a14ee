//! Finding the faster of two protocols for transfers of one size, by timing the transfers themselves.
//!
//! Which is faster depends on the distance between the cores, on whose cache holds the data and on
//! whether the target is busy, and all of that changes as a program runs. So transfers go in samples of
//! one protocol. The best so far gets most samples, and the other is probed now and then, more rarely the
//! more often and the more clearly it has been slower.

use std::time::Duration;

use crate::tuning;

/// The two ways in which a long transfer can go between processes that share a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// One process copies chunks into shared memory while the other copies them out.
    Pipelined,
    /// The bytes are copied once, straight between the two memories.
    SingleCopy,
}

/// The protocol that a transfer is to use, which it hands back with its time.
#[derive(Clone, Copy)]
pub struct Pick {
    pub protocol: Protocol,
    /// The number of the sample that the transfer counts for, or `None` if it only warms the caches.
    sample: Option<u32>,
    /// The number of the probe of single copy, if this is its second or third transfer, which may end it early.
    scouts_for: Option<u32>,
}

const NO_SCOUTS: (f32, usize) = (f32::MAX, 0);

/// The transfers timed so far of one run with one protocol.
#[derive(Default)]
struct Sample {
    number: u32,
    /// How many transfers have started since the caches were warm, and whether they count yet.
    passed: usize,
    has_begun: bool,
    transfers: usize,
    bytes: usize,
    time: Duration,
}

/// Times both protocols for one class of transfers to one peer, and keeps to the faster.
pub struct Sampler {
    best: Protocol,
    sample: Sample,
    sample_transfers: usize,
    /// After a change of protocol, this many transfers pay for moving data between caches and do not count.
    warming: usize,
    /// The lowest seconds per byte of the present probe's scouts, and how many of them have ended.
    scouts: (f32, usize),
    /// How many more samples the best protocol gets before the other is probed. A probe runs while this is zero.
    samples_left: u32,
    /// How many samples the best protocol was given after the last probe. It grows fourfold with each probe that it
    /// wins.
    interval: u32,
    /// Seconds per byte of the best protocol in its last four samples, and (below) when the other was last probed.
    recent: [f32; 4],
    at_last_probe: Option<f32>,
}

impl Sampler {
    /// A sampler for transfers of about `bytes`, which starts with `best` as its guess.
    pub fn new(best: Protocol, bytes: usize) -> Self {
        let sample_transfers =
            (tuning::LONG_SAMPLE_BYTES / bytes).clamp(2, tuning::SAMPLE_TRANSFERS);
        let (sample, recent, at_last_probe) = (Sample::default(), [f32::MAX; 4], None);
        Self {
            best,
            sample,
            sample_transfers,
            warming: 2,
            scouts: NO_SCOUTS,
            samples_left: 2,
            interval: 1,
            recent,
            at_last_probe,
        }
    }

    /// Puts the first probe off, for a guess that is rarely far wrong.
    pub fn trusting_guess(self) -> Self {
        let samples = (tuning::TRANSFERS_BEFORE_DOUBT / self.sample_transfers) as u32;
        Self { samples_left: samples, interval: samples, ..self }
    }

    fn current(&self) -> Protocol {
        match (self.best, self.samples_left) {
            (Protocol::Pipelined, 0) => Protocol::SingleCopy,
            (Protocol::SingleCopy, 0) => Protocol::Pipelined,
            (best, _) => best,
        }
    }

    /// Transfers that overlap share their time unevenly. So a sample begins with one that `is_first` of those under
    /// way, and ends with one that is the last, unless it would have to wait too long for either.
    pub fn pick(&mut self, is_first: bool) -> Pick {
        if self.warming == 0 {
            self.sample.passed += 1;
            self.sample.has_begun |= is_first || self.sample.passed > tuning::LONGEST_BURST;
        }
        let sample = self.sample.has_begun.then_some(self.sample.number);
        let is_scout = (self.best, self.samples_left) == (Protocol::Pipelined, 0)
            && self.warming > 0
            && matches!(self.warm_up().saturating_sub(self.warming), 1 | 2);
        self.warming = self.warming.saturating_sub(1);
        Pick {
            protocol: self.current(),
            sample,
            scouts_for: is_scout.then_some(self.sample.number),
        }
    }

    /// How many transfers warm the caches after a change of protocol.
    fn warm_up(&self) -> usize {
        self.sample_transfers * 3 / 2
    }

    /// Ends the probe of single copy if both its scouts show that it is hopeless.
    fn note_scout(&mut self, cost: f32) {
        self.scouts = (self.scouts.0.min(cost), self.scouts.1 + 1);
        if let (cost, 2) = self.scouts
            && cost > self.best_cost() * tuning::HOPELESS_SLOWNESS
        {
            self.sample =
                Sample { number: self.sample.number.wrapping_add(1), ..Sample::default() };
            self.end_probe(cost);
            self.warming = 2;
        }
    }

    /// Adds the `time` of a transfer to its sample, and ends the sample once that is large enough. A transfer that
    /// began in an earlier sample is ignored.
    pub fn note(&mut self, pick: Pick, bytes: usize, time: Duration, is_last: bool) {
        if pick.scouts_for == Some(self.sample.number) {
            return self.note_scout(time.as_secs_f32() / bytes as f32);
        }
        let sample = &mut self.sample;
        if pick.sample != Some(sample.number) {
            return;
        }
        (sample.transfers, sample.bytes, sample.time) =
            (sample.transfers + 1, sample.bytes + bytes, sample.time + time);
        let enough = if is_last { self.sample_transfers } else { tuning::LONGEST_BURST };
        if sample.transfers < enough || sample.bytes < tuning::SAMPLE_BYTES {
            return;
        }
        let cost = sample.time.as_secs_f32() / sample.bytes as f32;
        *sample = Sample { number: sample.number.wrapping_add(1), ..Sample::default() };
        if self.samples_left == 0 {
            self.end_probe(cost)
        } else {
            self.end_sample_of_best(cost)
        }
        if self.current() != pick.protocol {
            (self.warming, self.scouts) = (self.warm_up(), NO_SCOUTS);
        }
    }

    /// The best protocol's seconds per byte. It is the lowest of the recent samples, since an interrupt or the peer's
    /// own probe slows some down.
    fn best_cost(&self) -> f32 {
        self.recent.into_iter().fold(f32::MAX, f32::min)
    }

    fn end_sample_of_best(&mut self, cost: f32) {
        self.recent.rotate_right(1);
        self.recent[0] = cost;
        self.samples_left -= 1;
        let now = self.best_cost();
        if self.at_last_probe.is_some_and(|then| {
            now > then * tuning::SPEED_SHIFT || then > now * tuning::SPEED_SHIFT
        }) {
            (self.samples_left, self.interval) = (0, 1);
        }
    }

    fn end_probe(&mut self, cost: f32) {
        let slowness = cost / self.best_cost();
        if slowness < 1.0 {
            (self.best, self.recent, self.interval) = (self.current(), [cost; 4], 1);
        }
        self.interval = (self.interval * 4)
            .min((tuning::SAMPLES_PER_SLOWNESS * slowness.clamp(1.0, 4.0)) as u32);
        self.samples_left = self.interval;
        self.at_last_probe = Some(self.best_cost());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of `count` transfers that go by single copy, if the two protocols take these microseconds and there is
    /// a rare hiccup.
    fn direct_share(sampler: &mut Sampler, count: u32, [overlapped, direct]: [u64; 2]) -> f32 {
        let protocols = (0..count).map(|number| {
            let pick = sampler.pick(true);
            let hiccup = if number % 397 == 0 { 5000 } else { 0 };
            let micros = if pick.protocol == Protocol::SingleCopy { direct } else { overlapped };
            sampler.note(pick, 1 << 20, Duration::from_micros(micros + hiccup), true);
            pick.protocol
        });
        protocols.filter(|protocol| *protocol == Protocol::SingleCopy).count() as f32 / count as f32
    }

    #[test]
    fn the_faster_protocol_gets_nearly_everything_as_conditions_change() {
        let mut sampler = Sampler::new(Protocol::Pipelined, 1 << 20);
        assert!(direct_share(&mut sampler, 5000, [170, 55]) > 0.95);
        assert!(direct_share(&mut sampler, 5000, [110, 240]) < 0.05);
        assert!(direct_share(&mut sampler, 5000, [110, 90]) > 0.85);
    }

    #[test]
    fn a_hopeless_single_copy_costs_few_transfers() {
        let mut sampler = Sampler::new(Protocol::Pipelined, 1 << 20);
        assert_eq!((direct_share(&mut sampler, 150, [50, 90]) * 150.0).round(), 6.0);
    }

    #[test]
    fn the_cheap_end_of_a_burst_does_not_pass_for_the_whole() {
        let mut sampler = Sampler::new(Protocol::SingleCopy, 1 << 20);
        let mut pipelined = 0;
        for _ in 0..1000 {
            let picks: Vec<_> = (0..40).map(|number| sampler.pick(number == 0)).collect();
            for (number, pick) in picks.into_iter().enumerate() {
                // The first of a pipelined burst also waits while this rank serves the peer's.
                let micros = match pick.protocol {
                    Protocol::Pipelined if number == 0 => 1000,
                    Protocol::Pipelined => 20,
                    Protocol::SingleCopy => 30,
                };
                pipelined += u32::from(pick.protocol == Protocol::Pipelined);
                sampler.note(pick, 1 << 20, Duration::from_micros(micros), number == 39);
            }
        }
        assert!(pipelined < 2000, "{pipelined} of 40000 were pipelined");
    }

    #[test]
    fn transfers_that_began_in_an_earlier_sample_are_not_counted() {
        let mut sampler = Sampler::new(Protocol::SingleCopy, 1 << 20);
        let picks: Vec<_> = (0..100).map(|_| sampler.pick(true)).collect();
        picks
            .into_iter()
            .for_each(|pick| sampler.note(pick, 1 << 20, Duration::from_micros(1), true));
        assert_eq!(sampler.sample.number, 1);
    }
}
