//! `rsamsh doctor`, which queries Open MPI and the host, runs a trial job of two ranks, and says what to change.

mod host;
mod installing;
mod lists;
mod openmpi;
mod plugin;
mod plugin_file;
mod pml;
mod rank;
mod report;
mod settings;
mod shell;
mod single_copy;
mod traffic;
mod trial;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

pub use openmpi::OpenMpi;
pub use rank::run_rank;
use report::Report;
use trial::Trial;

#[derive(clap::Args)]
pub struct Options {
    /// The Open MPI to examine [default: the one on PATH, or else the one that rsamsh was built for]
    #[arg(long, value_name = "PREFIX")]
    openmpi: Option<PathBuf>,
    /// An MCA parameter from the job's mpirun line. Those in files and the environment count anyway
    #[arg(long, num_args = 2, allow_negative_numbers = true, value_names = ["KEY", "VALUE"])]
    mca: Vec<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut report = Report::default();
    if let Some(openmpi) =
        OpenMpi::examine(options.openmpi.as_deref(), options.mca.as_chunks().0, &mut report)
    {
        let is_loaded = plugin::examine(&openmpi, &mut report);
        let settings = settings::examine(&openmpi, &mut report);
        host::examine(&openmpi, &settings, &mut report);
        // Without the plugin, a trial job would only confirm that it is missing, or fail for lack of a BTL.
        if is_loaded {
            let trial = Trial::run(&openmpi)?;
            pml::examine(&openmpi, &trial, &mut report);
            traffic::examine(&openmpi, &trial, &mut report);
            single_copy::examine(&openmpi, &settings, &trial, &mut report);
        }
    }
    let text = if options.json { format!("{:#}\n", report.to_json()) } else { report.to_string() };
    std::io::stdout().write_all(text.as_bytes()).context("cannot print the findings")?;
    Ok(if report.is_used() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
