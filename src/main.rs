//! The `rsamsh` command.

mod bench;

use std::process::ExitCode;

use clap::Parser;

/// The companion of the rsamsh BTL for Open MPI.
#[derive(Parser)]
#[command(version = env!("RSAMSH_VERSION"))]
enum Command {
    /// Time rsamsh beside the stock BTL and any other MPI, in interleaved rounds.
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let Command::Bench(options) = Command::parse();
    match bench::run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rsamsh: {error:#}");
            ExitCode::FAILURE
        }
    }
}
