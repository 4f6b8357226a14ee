//! Runs MPI programs under a real `mpirun`, with the plugin from the build folder in `RSAMSH_BUILD` (default: `build`).
//! Open MPI silently falls back to its own components, so each test also checks rsamsh's counters.

// This replaces Rust's own `#[test]` in every module, so that no test can miss the harness.
#[macro_use]
extern crate mpi_test_attribute;

#[macro_use]
mod harness;
#[macro_use]
mod needs;

mod built;
mod cases;
mod collectives;
mod command;
mod comparing;
mod cures;
mod doctor;
mod drop_in;
mod faults;
mod gpus;
mod hangs;
mod hosts;
mod huge_pages;
mod in_tree;
mod inner;
mod inner_pmls;
mod job;
mod loading;
mod messages;
mod namespaces;
mod observing;
mod outcome;
mod outside;
mod parameters;
mod partitioned;
mod profiles;
mod progress;
mod released;
mod running;
mod scale;
mod scif;
mod selection;
mod series_6;
mod slurm;
#[path = "../scif/standin.rs"]
mod standin;
mod threads;
mod traffic;
mod waiting;
mod windows;

fn main() -> std::process::ExitCode {
    harness::main()
}
