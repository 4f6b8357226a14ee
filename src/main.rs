//! The `rsamsh` command: parses the command line, and runs `doctor` or `bench`.

mod bench;
mod doctor;
mod installation;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Checks and times rsamsh, the shared-memory plugin for Open MPI.
#[derive(Parser)]
#[command(version = env!("RSAMSH_VERSION"), propagate_version = true)]
enum Command {
    /// Find out whether a job would use rsamsh, and at full speed
    ///
    /// Run it where the job will run, and with the job's environment. It exits with 1 if rsamsh would not
    /// be used, and with 0 if it would, even at less than full speed.
    Doctor(doctor::Options),
    /// Time rsamsh beside the stock BTL and any other MPI, in interleaved rounds
    Bench(bench::Options),
    /// One rank of the doctor's trial job, which the doctor starts through mpirun
    #[command(hide = true)]
    DoctorRank { libdir: PathBuf },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Doctor(options) => doctor::run(&options),
        Command::Bench(options) => bench::run(&options).map(|()| ExitCode::SUCCESS),
        Command::DoctorRank { libdir } => doctor::run_rank(&libdir).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("rsamsh: {error:#}");
        ExitCode::FAILURE
    })
}
