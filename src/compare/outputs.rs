//! Finds out whether the runs with rsamsh have printed the same as those without.
//!
//! The order of the lines does not count, since ranks print at once. Nor does a line that varies even without rsamsh, such
//! as one with a time.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Outputs {
    /// Some run with rsamsh differs by more than the tolerance.
    pub differ: bool,
    pub lines_compared: usize,
    pub lines_that_vary: usize,
    /// The line that differs most, without rsamsh and with it. Either is `None` if that side has no such line.
    pub example: Option<[Option<String>; 2]>,
    /// By what fraction the numbers in that line differ, if nothing else does.
    pub fraction: Option<f64>,
}

/// Splits `line` into its text, without spaces, and its numbers.
pub fn split(line: &str) -> (String, Vec<f64>) {
    let (mut text, mut numbers, mut rest) = (String::new(), Vec::new(), line);
    while let Some(first) = rest.chars().next() {
        let can_start = first.is_ascii_digit() || "+-.".contains(first);
        let longest = rest
            .bytes()
            .take(32)
            .take_while(|it| can_start && b"0123456789+-.eE".contains(it))
            .count();
        let number =
            (1..=longest).rev().find_map(|len| Some((len, rest[..len].parse::<f64>().ok()?)));
        numbers.extend(number.map(|(_, number)| number));
        text.extend(
            Some(if number.is_some() { '\0' } else { first }).filter(|it| !it.is_whitespace()),
        );
        rest = &rest[number.map_or(first.len_utf8(), |(len, _)| len)..];
    }
    (text, numbers)
}

fn counts(lines: &[String]) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    lines.iter().for_each(|line| *counts.entry(line.as_str()).or_default() += 1);
    counts
}

/// Those of `lines` that `others` has too, and those that it lacks, each in their order.
fn partition<'a>(lines: impl Iterator<Item = &'a str>, others: &[String]) -> [Vec<&'a str>; 2] {
    let mut left = counts(others);
    let take = |line: &&str| {
        left.get_mut(*line).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    };
    <(Vec<_>, Vec<_>)>::into(lines.partition(take))
}

impl Outputs {
    pub fn compare(with: &[&[String]], without: &[&[String]], tolerance: f64) -> Self {
        let all = || without[0].iter().map(String::as_str);
        let steady = without.iter().fold(Vec::from_iter(all()), |steady, run| {
            let [steady, _] = partition(steady.into_iter(), run);
            steady
        });
        let longest = without.iter().map(|run| run.len()).max().unwrap_or(0);
        let (lines_compared, lines_that_vary) = (steady.len(), longest - steady.len());
        let steady_lines = Vec::from_iter(steady.iter().map(|line| line.to_string()));
        let mut worst = (0.0, None);
        let mut note = |fraction: f64, lines: [Option<&str>; 2]| {
            if fraction > worst.0 {
                worst = (fraction, Some(lines.map(|line| line.map(String::from))));
            }
        };
        for run in with {
            let [_, missing] = partition(steady.iter().copied(), run);
            let [_, new] = partition(run.iter().map(String::as_str), &steady_lines);
            let mut by_text = HashMap::<_, VecDeque<_>>::new();
            for line in &new {
                let (text, numbers) = split(line);
                by_text.entry(text).or_default().push_back((*line, numbers));
            }
            for line in &missing {
                let (text, numbers) = split(line);
                match by_text.get_mut(&text).and_then(VecDeque::pop_front) {
                    Some((other, others)) => {
                        note(apart(&numbers, &others), [Some(line), Some(other)])
                    }
                    None => note(f64::INFINITY, [Some(line), None]),
                }
            }
            if new.len() > missing.len() + lines_that_vary {
                note(f64::INFINITY, [None, new.last().copied()]);
            }
        }
        let (fraction, example) = worst;
        let differ = fraction > tolerance;
        let fraction = Some(fraction).filter(|it| example.is_some() && it.is_finite());
        Self { differ, lines_compared, lines_that_vary, example, fraction }
    }
}

/// The largest difference between two numbers at one place, as a fraction of the larger.
fn apart(one: &[f64], other: &[f64]) -> f64 {
    let pairs = one.iter().zip(other).filter(|(one, other)| one != other);
    pairs.map(|(one, other)| (one - other).abs() / one.abs().max(other.abs())).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(with: [&str; 2], without: [&str; 2]) -> Outputs {
        let [with, without] = [with, without]
            .map(|runs| runs.map(|it| Vec::from_iter(it.split('|').map(String::from))));
        Outputs::compare(
            &with.each_ref().map(Vec::as_slice),
            &without.each_ref().map(Vec::as_slice),
            1e-9,
        )
    }

    #[test]
    fn neither_the_order_nor_a_line_that_always_varies_counts() {
        let outputs = compare(["b|a|took 3|b", "took 4|a|b|b"], ["a|b|b|took 1", "b|b|a|took 2"]);
        assert!(!outputs.differ && outputs.example.is_none());
        assert_eq!([outputs.lines_compared, outputs.lines_that_vary], [3, 1]);
    }

    #[test]
    fn a_difference_in_one_run_is_found() {
        for wrong in ["sum 2.5|b", "sum nan|b", "sum -2.0|b", "sum 2.0", "sum 2.0|b|b", "sum 2.0|c"]
        {
            assert!(compare(["sum 2.0|b", wrong], ["sum 2.0|b"; 2]).differ, "{wrong}");
        }
    }

    #[test]
    fn last_digits_are_within_the_tolerance() {
        let outputs = compare(["e=-1.0000000001e+3, ok"; 2], ["e=-1000, ok"; 2]);
        assert!(!outputs.differ && (outputs.fraction.unwrap() / 1e-10 - 1.0).abs() < 0.01);
    }
}
