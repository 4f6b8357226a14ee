//! The result of a comparison, as sentences and as JSON.

use std::ffi::OsString;
use std::fmt;

use serde::Serialize;
use status::Text;

use super::launch::{Carried, Run};
use super::outputs::Outputs;
use super::ratio::Ratio;

/// A longer line of the program's is cut short.
const LINE_WIDTH: usize = 120;

#[derive(Serialize)]
pub struct Verdict {
    format: &'static str,
    version: u32,
    command: Vec<String>,
    median_with: f64,
    median_without: f64,
    seconds_with: Vec<f64>,
    seconds_without: Vec<f64>,
    #[serde(flatten)]
    ratio: Ratio,
    carried: Carried,
    pub outputs: Outputs,
}

fn sorted(times: &[f64]) -> Vec<f64> {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    times
}

fn median(times: &[f64]) -> f64 {
    let times = sorted(times);
    times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
}

impl Verdict {
    pub fn new(command: &[OsString], with: &[Run], without: &[Run], tolerance: f64) -> Self {
        let [seconds_with, seconds_without] =
            [with, without].map(|runs| Vec::from_iter(runs.iter().map(|it| it.seconds)));
        let [lines_with, lines_without] =
            [with, without].map(|runs| Vec::from_iter(runs.iter().map(|it| &it.lines[..])));
        Self {
            format: "rsamsh-comparison",
            version: 1,
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            median_with: median(&seconds_with),
            median_without: median(&seconds_without),
            ratio: Ratio::of(&seconds_with, &seconds_without),
            seconds_with,
            seconds_without,
            carried: with[0].carried,
            outputs: Outputs::compare(&lines_with, &lines_without, tolerance),
        }
    }

    fn write_ratio(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ratio { ratio, interval, is_noise } = self.ratio;
        let Some([low, high]) = interval else {
            return writeln!(
                f,
                "The ratio is {ratio:.2}, but one round cannot tell that from noise."
            );
        };
        let range = format!("{low:.2} to {high:.2}, with 95% confidence");
        if is_noise {
            writeln!(
                f,
                "The difference is noise: the ratio is {ratio:.2} ({range}). More --rounds narrow that."
            )
        } else if ratio > 1.0 {
            writeln!(f, "With rsamsh it is {ratio:.2} times as fast ({range}).")
        } else {
            writeln!(f, "With rsamsh it is SLOWER: {ratio:.2} times as fast ({range}).")
        }
    }

    fn write_outputs(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outputs { differ, lines_compared, lines_that_vary, example, fraction } = &self.outputs;
        let lines = |count: usize| format!("{count} {}", if count == 1 { "line" } else { "lines" });
        match (example, fraction) {
            (None, _) if *lines_compared == 0 => write!(f, "There was no steady output to compare"),
            (None, _) => write!(f, "The outputs are the same ({})", lines(*lines_compared)),
            (_, Some(fraction)) if !differ => {
                write!(f, "The outputs are the same to within {fraction:.1e}")
            }
            (_, Some(fraction)) => write!(
                f,
                "The outputs DIFFER in their numbers, by a fraction of up to {fraction:.1e}"
            ),
            (_, None) => write!(f, "The outputs DIFFER"),
        }?;
        if *lines_that_vary > 0 {
            write!(
                f,
                "; {} varied even without rsamsh, and went unchecked",
                lines(*lines_that_vary)
            )?;
        }
        writeln!(f, ".")?;
        for (side, line) in
            ["without", "with"].iter().zip(example.iter().flatten()).filter(|_| *differ)
        {
            let line = Text(
                line.as_deref().unwrap_or("(no such line)").chars().take(LINE_WIDTH).collect(),
            );
            writeln!(f, "  {:8} {line}", format!("{side}:"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (side, times) in
            [("with rsamsh", &self.seconds_with), ("without", &self.seconds_without)]
        {
            let (runs, all) = (times.len(), sorted(times));
            writeln!(
                f,
                "{side:12}{:9.3} s   median of {runs}, from {:.3} to {:.3}",
                median(times),
                all[0],
                all[runs - 1]
            )?;
        }
        self.write_ratio(f)?;
        let Carried { ranks, messages, collectives, one_sided_calls } = self.carried;
        writeln!(
            f,
            "rsamsh carried {messages} messages, {collectives} collectives and {one_sided_calls} one-sided calls of {ranks} ranks."
        )?;
        self.write_outputs(f)
    }
}
