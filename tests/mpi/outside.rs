//! Programs that others wrote, as Debian packages them for its own Open MPI.

use std::fs;

use crate::job::Job;

/// hpcc reads one value from each line. These ask for a 1200 by 1200 matrix in blocks of 64 on a 2 by 2
/// grid, one variant of each algorithm, and no further sizes.
fn hpcc_input() -> String {
    let values =
        "- - unused 8 1 1200 1 64 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0";
    values.split(' ').flat_map(|value| [value, "\n"]).collect()
}

#[test]
#[ignore = "needs Debian's hpcc"]
fn hpc_challenge_reports_success() {
    let job = Job::of(&["hpcc"], 4);
    let folder = job.folder.path();
    fs::write(folder.join("hpccinf.txt"), hpcc_input()).unwrap();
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
