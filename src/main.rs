//! The `rsamsh` command: parses the command line, and runs the subcommand.

mod bench;
mod compare;
mod doctor;
mod installation;
mod interruption;
mod jobs;
mod output_file;
mod report;
mod statistics;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Tells why an MPI job hangs and where its time goes, and checks and times rsamsh, the shared-memory plugin for Open MPI.
#[derive(Parser)]
#[command(version = env!("RSAMSH_VERSION"), propagate_version = true)]
enum Command {
    /// Find out whether a job would use rsamsh, and at full speed
    ///
    /// Run it where the job will run, and with the job's environment. It exits with 1 if rsamsh would not
    /// be used, and with 0 if it would, even at less than full speed.
    Doctor(doctor::Options),
    /// List your running jobs on this host
    Jobs,
    /// Tell what each rank of a running job is doing, and who holds the others up
    ///
    /// It only reads, so it neither stops the job nor needs anything of it.
    Why(jobs::Options),
    /// Make an HTML page of the profile that --mca btl_rsamsh_profile 1 writes
    Report(report::Options),
    /// Time your own command with and without rsamsh, and compare its outputs
    ///
    /// It runs the command many times, in the current folder. It exits with 3 if the outputs differ.
    Compare(compare::Options),
    /// Time rsamsh beside the stock BTL and any other MPI, in interleaved rounds
    Bench(bench::Options),
    /// One rank of the doctor's trial job, which the doctor starts through mpirun
    #[command(hide = true)]
    DoctorRank { libdir: PathBuf },
}

fn run(command: Command) -> Result<ExitCode> {
    if matches!(command, Command::Doctor(_) | Command::Compare(_) | Command::Bench(_)) {
        interruption::defer()?;
    }
    match command {
        Command::Doctor(options) => return doctor::run(&options),
        Command::Compare(options) => return compare::run(&options),
        Command::Jobs => jobs::list(),
        Command::Why(options) => jobs::why(&options),
        Command::Report(options) => report::run(&options),
        Command::Bench(options) => bench::run(&options),
        Command::DoctorRank { libdir } => doctor::run_rank(&libdir),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let outcome = run(Command::parse());
    interruption::die_if_interrupted();
    outcome.unwrap_or_else(|error| {
        eprintln!("rsamsh: {error:#}");
        ExitCode::FAILURE
    })
}
