//! `rsamsh bench`, which times rsamsh beside other MPIs. The contestants run in turn, round after round, so that a
//! change in the machine's noise affects them all alike.

mod contestant;
mod inner;
mod load;
mod options;
mod plot;
mod results;
mod rows;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::interruption;
use crate::output_file::OutputFile;
use contestant::Contestant;
pub use options::Options;
use results::{Report, SUBJECT, Sample, Samples};
use rows::{Launch, Row};

/// A row gets up to this many times `--rounds` while too few of its samples saw the cores at one distance.
const MAX_ROUNDS_FACTOR: u32 = 3;
/// How many jobs of its own each row gets after a job of another MPI has failed.
const TRIES_ALONE: u32 = 4;

pub fn run(options: &Options) -> Result<()> {
    let rows = rows::select(&options.rows, options.svg.is_some())?;
    ensure!(
        options.hosts.is_some() || rows.iter().all(|row| !row.launch.spans_hosts),
        "the rows of the group hosts need two hosts; name them with --hosts FIRST,SECOND"
    );
    let contestants = contestant::all(options)?;
    let [json, svg] = [&options.json, &options.svg]
        .map(|path| path.as_deref().map(|path| OutputFile::open(path, 0o666)).transpose());
    let (json, svg) = (json?, svg?);
    contestants.iter().try_for_each(|contestant| contestant.compile_for(&rows))?;
    let samples = measure(&contestants, &rows, options.rounds)?;
    let names = contestants.iter().map(|contestant| contestant.name.clone()).collect();
    let report = Report::new(names, &rows, &samples, options.rounds);
    let printed = write!(std::io::stdout(), "{report}");
    json.map(|file| file.write(serde_json::to_string_pretty(&report)? + "\n")).transpose()?;
    svg.map(|file| file.write(plot::draw(&report)?)).transpose()?;
    printed.context("cannot print the table")
}

/// Runs each of `cases` in a job of its own, so that a rare crash of another MPI does not lose all earlier rounds. Such
/// a job is short enough to try several times, and cannot inherit a fault from the row before it.
fn run_apart(contestant: &Contestant, launch: &Launch, cases: &[&str]) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for case in cases {
        let run = || contestant.run(launch, &[case]);
        samples.extend((1..TRIES_ALONE).find_map(|_| run().ok()).map_or_else(run, Ok)?);
    }
    Ok(samples)
}

/// Runs the rounds, and returns the samples of each of `rows`.
fn measure(contestants: &[Contestant], rows: &[Row], rounds: u32) -> Result<Vec<Samples>> {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {eta:>4} left  {msg:24}")?;
    let bar = ProgressBar::new(0).with_style(style);
    let mut samples = vec![Samples::default(); rows.len()];
    for round in 0..rounds * MAX_ROUNDS_FACTOR {
        let mut launches = BTreeMap::<Launch, Vec<usize>>::new();
        for (at, row) in rows.iter().enumerate() {
            if round < rounds || !samples[at].is_decided(rounds) {
                launches.entry(row.launch).or_default().push(at);
            }
        }
        let runs: Vec<_> = (launches.iter())
            .flat_map(|job| contestants.iter().map(move |contestant| (job, contestant)))
            .filter(|((launch, _), contestant)| contestant.can_run(launch))
            .collect();
        let per_round: usize = runs.iter().map(|((_, due), _)| due.len()).sum();
        let rounds_left = rounds.saturating_sub(round).max(1);
        bar.set_length(bar.position() + per_round as u64 * u64::from(rounds_left));
        for ((launch, due), contestant) in runs {
            bar.set_message(format!("round {}: {}", round + 1, contestant.name));
            let cases: Vec<_> = due.iter().map(|at| rows[*at].case.as_str()).collect();
            let found = match contestant.run(launch, &cases) {
                Err(error) if contestant.name != SUBJECT && interruption::check().is_ok() => {
                    bar.suspend(|| eprintln!("rsamsh: trying row by row, since {error:#}"));
                    run_apart(contestant, launch, &cases)?
                }
                outcome => outcome?,
            };
            for (at, sample) in due.iter().zip(found) {
                samples[*at].add(&contestant.name, sample);
            }
            bar.inc(due.len() as u64);
        }
    }
    bar.finish_and_clear();
    Ok(samples)
}
