//! Programs that others wrote, as Debian packages them for its own Open MPI.

use std::fs;

use crate::job::Job;

#[test]
#[ignore = "needs Debian's hpcc"]
fn hpc_challenge_reports_success() {
    let job = Job::of(&["hpcc"], 4);
    let folder = job.folder.path();
    // With no input file, hpcc uses small defaults of its own.
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.counters().len() == 4);
    outcome.shows(&[("sends", 10_000), ("gets", 100)]);
    assert!(fs::read_to_string(folder.join("hpccoutf.txt")).unwrap().contains("\nSuccess=1\n"));
}

#[test]
#[ignore = "needs Debian's netpipe-openmpi"]
fn netpipe_passes_its_integrity_check() {
    let outcome = Job::of(&["NPopenmpi", "-i"], 2).run();
    let printed = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(outcome.succeeded && !printed.contains("failed"));
    assert!(printed.matches("Integrity check passed").count() >= 40);
    outcome.shows(&[("sends", 1000), ("gets", 100)]);
}
