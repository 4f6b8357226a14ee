//! The `rsamsh` command.

use clap::Parser;

/// The companion of the rsamsh BTL for Open MPI.
#[derive(Parser)]
#[command(version = env!("RSAMSH_VERSION"), arg_required_else_help = true)]
struct Arguments {}

fn main() {
    Arguments::parse();
}
