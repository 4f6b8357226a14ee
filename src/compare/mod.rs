//! `rsamsh compare`, which runs the user's own command with and without rsamsh in turn.

mod input;
mod launch;
mod outputs;
mod ratio;
mod verdict;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output_file::OutputFile;
use input::Input;
use launch::{Launch, Run};
use verdict::Verdict;

/// The exit status if the outputs differ. A failure gives 1, and a mistake in the options 2.
const OUTPUTS_DIFFER: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    /// How often to run the command each way, after one run that is not timed
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Take each run's time from the number after this text in its output [default: time the whole command]
    #[arg(long, value_name = "TEXT")]
    seconds: Option<String>,
    /// Count numbers in the outputs as the same if they differ by at most this fraction, such as 1e-9
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    tolerance: f64,
    /// The Open MPI that the command uses [default: that of its mpirun, or else the one on PATH]
    #[arg(long, value_name = "PREFIX")]
    openmpi: Option<PathBuf>,
    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The command, such as: mpirun -n 4 ./program
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|number| (0.0..1.0).contains(number));
    number.ok_or("give a number from 0 to below 1, such as 1e-9")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let json = options.json.as_deref().map(|path| OutputFile::open(path, 0o600)).transpose()?;
    let launch =
        Launch::new(&options.command, options.openmpi.as_deref(), options.seconds.as_deref())?;
    let [with, without] = measure(&launch, &Input::take()?, options.rounds)?;
    let verdict = Verdict::new(&options.command, &with, &without, options.tolerance);
    let printed = write!(std::io::stdout(), "{verdict}");
    json.map(|file| file.write(serde_json::to_string_pretty(&verdict)? + "\n")).transpose()?;
    printed.context("cannot print the result")?;
    Ok(if verdict.outputs.differ { OUTPUTS_DIFFER.into() } else { ExitCode::SUCCESS })
}

/// Returns the runs with rsamsh and those without. The rounds start with each in turn, so that a machine which slows
/// down or speeds up favours neither.
fn measure(launch: &Launch, input: &Input, rounds: u32) -> Result<[Vec<Run>; 2]> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {eta:>4} left  {msg:28}")?;
    let bar = ProgressBar::new(2 * u64::from(rounds) + 1).with_style(style);
    bar.enable_steady_tick(std::time::Duration::from_secs(1));
    let run = |what: &str, has_rsamsh| {
        let message = format!("{what}, {} rsamsh", if has_rsamsh { "with" } else { "without" });
        if bar.is_hidden() {
            eprintln!("rsamsh: {message}");
        }
        bar.set_message(message);
        launch.run(has_rsamsh, input.open()?).inspect(|_| bar.inc(1))
    };
    let mut runs = [Vec::new(), Vec::new()];
    let outcome = run("warming up", true).and_then(|_| {
        (1..=rounds).try_for_each(|round| {
            let order = if round % 2 == 1 { [false, true] } else { [true, false] };
            order.into_iter().try_for_each(|has_rsamsh| {
                runs[usize::from(!has_rsamsh)]
                    .push(run(&format!("round {round} of {rounds}"), has_rsamsh)?);
                Ok(())
            })
        })
    });
    bar.finish_and_clear();
    outcome.map(|()| runs)
}
