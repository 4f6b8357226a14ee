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

/// Those of `lines` that `others` lacks, in their order.
fn lacking<'a>(lines: &'a [String], others: &[String]) -> Vec<&'a str> {
    let mut left = counts(others);
    let mut take = |line: &str| {
        left.get_mut(line).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    };
    lines.iter().map(String::as_str).filter(|line| !take(line)).collect()
}

/// A line that a run lacks, and the line which it has in its place, if it has one that differs only in its numbers.
struct Change<'a> {
    line: &'a str,
    other: Option<&'a str>,
    fraction: f64,
}

fn changes<'a>(lines: &'a [String], run: &'a [String]) -> Vec<Change<'a>> {
    let mut by_text = HashMap::<_, VecDeque<_>>::new();
    for line in lacking(run, lines) {
        let (text, numbers) = split(line);
        by_text.entry(text).or_default().push_back((line, numbers));
    }
    let change = |line| {
        let (text, numbers) = split(line);
        let (other, others) = by_text.get_mut(&text).and_then(VecDeque::pop_front).unzip();
        Change { line, other, fraction: others.map_or(f64::INFINITY, |it| apart(&numbers, &it)) }
    };
    lacking(lines, run).into_iter().map(change).collect()
}

/// The lines of the first of `runs` that all have, to within `tolerance`.
fn steady(runs: &[&[String]], tolerance: f64) -> Vec<String> {
    runs.iter().fold(runs[0].to_vec(), |lines, run| {
        let varying = changes(&lines, run).into_iter().filter(|it| it.fraction > tolerance);
        let varying = Vec::from_iter(varying.map(|it| it.line.to_owned()));
        lacking(&lines, &varying).into_iter().map(String::from).collect()
    })
}

impl Outputs {
    pub fn compare(with: &[&[String]], without: &[&[String]], tolerance: f64) -> Self {
        let steady = steady(without, tolerance);
        let longest = without.iter().map(|run| run.len()).max().unwrap_or(0);
        let (lines_compared, lines_that_vary) = (steady.len(), longest - steady.len());
        let mut worst = (0.0, None);
        let mut note = |fraction: f64, lines: [Option<&str>; 2]| {
            if fraction > worst.0 {
                worst = (fraction, Some(lines.map(|line| line.map(String::from))));
            }
        };
        for run in with {
            changes(&steady, run)
                .iter()
                .for_each(|it| note(it.fraction, [Some(it.line), it.other]));
            if run.len() > longest {
                note(f64::INFINITY, [None, lacking(run, &steady).pop()]);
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
    fn a_line_whose_last_digits_always_vary_is_still_compared() {
        let without = ["e 1.00000000001", "e 1.00000000002"];
        assert!(compare(["e 1.1"; 2], without).differ && !compare(["e 1"; 2], without).differ);
    }

    #[test]
    fn last_digits_are_within_the_tolerance() {
        let outputs = compare(["e=-1.0000000001e+3, ok"; 2], ["e=-1000, ok"; 2]);
        assert!(!outputs.differ && (outputs.fraction.unwrap() / 1e-10 - 1.0).abs() < 0.01);
    }
}
