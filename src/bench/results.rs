//! Turns samples into the table and the JSON of `rsamsh bench`.
//!
//! The distance between two cores is the time that a cache line takes from one to the other. A hypervisor may move
//! virtual cores between dies during a run, which changes that distance and every figure severalfold. So a row
//! compares only the samples that were taken at its median distance.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::rows::Row;

pub const SUBJECT: &str = "rsamsh";
pub const STOCK: &str = "stock";

/// A sample counts for a row if its distances are within this factor of the row's median distance.
const SAME_DISTANCE: f64 = 1.6;
/// A row is decided once every contestant has this many samples that count, or `--rounds` if that is fewer.
const MIN_SAMPLES: u32 = 3;

#[derive(Clone)]
pub struct Sample {
    value: f64,
    unit: String,
    /// The distance between the cores in microseconds, before and after the case. Zero means not measured.
    distances: [f64; 2],
}

impl Sample {
    /// Parses `VALUE UNIT DISTANCE DISTANCE`, which a benchmark program prints after a case's name.
    pub fn parse(text: &str) -> Option<Self> {
        let [value, unit, before, after] = text.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let distances = [before.parse().ok()?, after.parse().ok()?];
        Some(Self { value: value.parse().ok()?, unit: unit.to_owned(), distances })
    }

    pub fn without_distances(self) -> Self {
        Self { distances: [0.0; 2], ..self }
    }
}

/// One row's samples, by contestant.
#[derive(Clone, Default)]
pub struct Samples(BTreeMap<String, Vec<Sample>>);

/// Of an even number it takes the lower middle one, since a distance between the two may be one that no sample has.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

fn values_at(samples: &[Sample], distance: f64) -> impl Iterator<Item = f64> {
    let same = distance / SAME_DISTANCE..=distance * SAME_DISTANCE;
    let alike = samples
        .iter()
        .filter(move |sample| sample.distances.iter().all(|seen| same.contains(seen)));
    alike.map(|sample| sample.value)
}

impl Samples {
    pub fn add(&mut self, contestant: &str, sample: Sample) {
        self.0.entry(contestant.to_owned()).or_default().push(sample);
    }

    fn usual_distance(&self) -> f64 {
        median(self.0.values().flatten().flat_map(|sample| sample.distances)).unwrap_or(0.0)
    }

    pub fn is_decided(&self, rounds: u32) -> bool {
        let (distance, enough) = (self.usual_distance(), MIN_SAMPLES.min(rounds) as usize);
        self.0.values().all(|samples| values_at(samples, distance).count() >= enough)
    }
}

#[derive(Serialize)]
pub struct Figures {
    pub row: String,
    unit: String,
    pub cache_line_us: f64,
    decided: bool,
    /// Each contestant's median. A contestant with no sample at the row's distance is left out.
    pub values: BTreeMap<String, f64>,
    /// How many times better rsamsh is than each other contestant. A rate is better higher, and all else lower.
    ratios: BTreeMap<String, f64>,
}

impl Figures {
    fn new(row: &str, samples: &Samples, rounds: u32) -> Self {
        let distance = samples.usual_distance();
        let values: BTreeMap<_, _> = (samples.0.iter())
            .filter_map(|(name, samples)| {
                Some((name.clone(), median(values_at(samples, distance))?))
            })
            .collect();
        let unit = samples
            .0
            .values()
            .flatten()
            .map(|sample| sample.unit.clone())
            .next()
            .unwrap_or_default();
        let power = if unit.ends_with("/s") { 1 } else { -1 };
        let ratios = (values.iter().filter(|(name, _)| *name != SUBJECT))
            .filter_map(|(name, theirs)| {
                Some((name.clone(), (values.get(SUBJECT)? / theirs).powi(power)))
            })
            .collect();
        Self {
            row: row.to_owned(),
            unit,
            cache_line_us: distance,
            decided: samples.is_decided(rounds),
            values,
            ratios,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    version: &'static str,
    rounds: u32,
    pub contestants: Vec<String>,
    pub rows: Vec<Figures>,
}

impl Report {
    pub fn new(contestants: Vec<String>, rows: &[Row], samples: &[Samples], rounds: u32) -> Self {
        let rows =
            rows.iter().zip(samples).map(|(row, samples)| Figures::new(&row.name, samples, rounds));
        Self { version: env!("RSAMSH_VERSION"), rounds, contestants, rows: rows.collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_others = self.contestants.len() > 2;
        let shown = |value: Option<f64>, decimals: fn(f64) -> usize| {
            value.map_or("-".to_owned(), |value| format!("{value:.*}", decimals(value)))
        };
        let three_digits = |value: f64| (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
        write!(f, "{:25}{:6}{:8}", "row", "unit", "line us")?;
        self.contestants.iter().try_for_each(|name| write!(f, " {name:>9}"))?;
        writeln!(f, "  x stock{}", if has_others { "   x best" } else { "" })?;
        for row in &self.rows {
            let distance = shown(Some(row.cache_line_us).filter(|distance| *distance > 0.0), |_| 3);
            write!(
                f,
                "{:25}{:6}{:8}",
                row.row,
                row.unit,
                distance + if row.decided { "" } else { " ?" }
            )?;
            for name in &self.contestants {
                write!(f, " {:>9}", shown(row.values.get(name).copied(), three_digits))?;
            }
            write!(f, " {:>8}", shown(row.ratios.get(STOCK).copied(), |_| 2))?;
            if has_others {
                write!(f, " {:>8}", shown(row.ratios.values().copied().reduce(f64::min), |_| 2))?;
            }
            writeln!(f)?;
        }
        writeln!(
            f,
            "A ratio above 1 means that rsamsh is ahead. 'line us' is the distance between the cores."
        )?;
        if self.rows.iter().any(|row| !row.decided) {
            writeln!(f, "Rows with a ? had too few rounds at one distance; raise --rounds.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(lines: &[(&str, &str)]) -> Samples {
        let mut samples = Samples::default();
        lines.iter().for_each(|(name, line)| samples.add(name, Sample::parse(line).unwrap()));
        samples
    }

    #[test]
    fn only_samples_at_the_usual_distance_are_compared() {
        let taken = samples(&[
            (SUBJECT, "0.1 us 0.07 0.07"),
            (SUBJECT, "0.2 us 0.07 0.25"),
            (SUBJECT, "0.4 us 0.25 0.26"),
            (STOCK, "0.6 us 0.24 0.25"),
            (STOCK, "0.6 us 0.25 0.25"),
        ]);
        let figures = Figures::new("latency-8", &taken, 3);
        assert_eq!(
            (figures.cache_line_us, figures.values[SUBJECT], figures.decided),
            (0.25, 0.4, false)
        );
        assert!((figures.ratios[STOCK] - 1.5).abs() < 1e-9);
    }

    #[test]
    fn a_higher_rate_is_better() {
        let figures =
            Figures::new("rate", &samples(&[(SUBJECT, "8 GB/s 0 0"), (STOCK, "2 GB/s 0 0")]), 1);
        assert_eq!((figures.ratios[STOCK], figures.decided), (4.0, true));
    }
}
