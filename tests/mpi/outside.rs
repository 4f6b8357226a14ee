//! Runs programs from other projects, as Debian packages them for its own Open MPI, and runs rsamsh on an old
//! processor.

use std::fs;
use std::process::Command;

use crate::built::{plugin, stdout_of};
use crate::job::Job;

/// The contents of `hpccinf.txt`, which has one value on each line. The values ask for a 1200 by 1200 matrix in blocks
/// of 64 on a 2 by 2 grid, one variant of each algorithm, and no further sizes.
fn hpcc_input() -> String {
    let values =
        "- - unused 8 1 1200 1 64 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0";
    values.split(' ').flat_map(|value| [value, "\n"]).collect()
}

#[test(slow)]
fn hpc_challenge_reports_success() {
    needs!(DEBIANS_OPEN_MPI, HPCC);
    let job = Job::of(&["hpcc"], 4);
    let folder = job.folder.path();
    fs::write(folder.join("hpccinf.txt"), hpcc_input()).unwrap();
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.counters().len() == 4);
    outcome.shows(&[("sends", 10_000), ("gets", 100)]);
    assert!(fs::read_to_string(folder.join("hpccoutf.txt")).unwrap().contains("\nSuccess=1\n"));
}

#[test(slow)]
fn netpipe_passes_its_integrity_check() {
    needs!(DEBIANS_OPEN_MPI, NETPIPE);
    let outcome = Job::of(&["NPopenmpi", "-i"], 2).run();
    let printed = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(outcome.succeeded && !printed.contains("failed"));
    assert!(printed.matches("Integrity check passed").count() >= 40);
    outcome.shows(&[("sends", 1000), ("gets", 100)]);
}

#[test]
fn the_plugin_and_the_command_run_on_the_first_x86_64_processor() {
    needs!(X86_64, DEBIANS_OPEN_MPI, QEMU);
    let emulator = ["qemu-x86_64", "-cpu", "Opteron_G1"];
    // These settings force the non-temporal stores, whose instructions depend on the processor.
    let job = Job::new("programs/every_size")
        .ranks(2)
        .set("far_latency", "0ns")
        .set("uncached_min", "4k");
    let outcome = job.through(&format!("exec {}", emulator.join(" "))).run();
    assert!(outcome.succeeded && outcome.stdout.contains("ok every_size"));
    outcome.shows(&[("sends", 100), ("puts", 100), ("gets", 100)]);
    let mut command = Command::new(emulator[0]);
    command.args(&emulator[1..]).arg(plugin().with_file_name("rsamsh"));
    assert!(stdout_of(command.arg("--help")).contains("doctor"));
}
