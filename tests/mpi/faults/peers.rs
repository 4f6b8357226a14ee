//! Tests peers that die, are stopped, exit early or corrupt shared memory.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, thread};

use config::Lane;

use crate::built::is_through_btl;
use crate::job::{Cores, Job, alone};

/// Runs `killed.c` with `seed`, and returns how many milliseconds rank 0 took to report the death of rank 1.
fn kill(job: &mut Job, seed: usize) -> u32 {
    job.command = vec!["./killed".to_owned(), seed.to_string()];
    ["death", "noticed"]
        .iter()
        .for_each(|note| drop(fs::remove_file(job.folder.path().join(note))));
    let outcome = job.run();
    assert_eq!(
        outcome.stderr.matches("rsamsh: error: rank 0 lost rank 1: ").count(),
        1,
        "seed {seed}"
    );
    let report = outcome.stdout.lines().find_map(|line| line.strip_prefix("noticed after "));
    report.expect("the error callback ran").trim_end_matches(" ms").parse().unwrap()
}

fn shared_files() -> BTreeSet<PathBuf> {
    fs::read_dir("/dev/shm").unwrap().map(|file| file.unwrap().path()).collect()
}

#[test(slow)]
fn two_hundred_kills_are_reported_and_leave_nothing() {
    const AT_ONCE: usize = 4;
    // connect_timeout is longer than the job's own timeout, so only noticing the death can end the job in time.
    let job = || Job::new("programs/killed").set("connect_timeout", "24h");
    let job = || job().mca("odls_base_sigkill_timeout", "0").cores(Cores::Unreserved);
    let (mut jobs, _alone, before) = ([(); AT_ONCE].map(|()| job()), alone(), shared_files());
    let mut delays: Vec<_> = thread::scope(|scope| {
        let lines = jobs.iter_mut().enumerate().map(|(line, job)| {
            scope.spawn(move || {
                (50 * line..50 * line + 50).map(|seed| kill(job, seed)).collect::<Vec<_>>()
            })
        });
        lines.collect::<Vec<_>>().into_iter().flat_map(|line| line.join().unwrap()).collect()
    });
    delays.sort_unstable();
    println!("noticed after a median of {} ms, and at most {}", delays[100], delays[199]);
    assert_eq!(shared_files().difference(&before).next(), None);
    // The job has left no file: its folder holds only the program, the plugin, the plugin's five links and two notes.
    assert!(jobs.iter().all(|job| fs::read_dir(&job.folder).unwrap().count() == 9));
}

#[test]
fn under_ulfm_survivors_get_errors_and_carry_on() {
    needs!(SERIES_5, ABOVE_OB1);
    for bytes in ["8", "30000", "4194304"] {
        // After a death, the fence in MPI_Finalize may never end, whatever the BTL. async_mpi_finalize skips that
        // fence.
        let mut job = Job::new("programs/survivors").mca("async_mpi_finalize", "1");
        job.command = ["--with-ft", "ulfm", "./survivors", bytes].map(String::from).into();
        let outcome = job.run();
        assert!(
            outcome.stdout.contains("rank 0 survived")
                && outcome.stdout.contains("rank 1 survived")
        );
        outcome.shows(&[("sends", 20)]);
    }
}

#[test]
fn a_death_under_threads_is_reported_once_and_in_one_line() {
    let outcome = Job::new("programs/killed_under_threads").unbound().run();
    outcome.assert_ended_by(&["error: rank 0 lost rank 1: "]);
    assert_eq!(outcome.stderr.matches("rsamsh: error: ").count(), 1);
    assert!(!outcome.stderr.lines().any(|line| line == "the rsamsh BTL"));
}

#[test]
fn a_worker_that_shares_any_communicator_is_still_connected() {
    needs!(ABOVE_OB1);
    let outcome = Job::new("programs/death_while_merged").run();
    outcome.assert_ended_by(&["error: rank 0 lost "]);
    assert!(outcome.stdout.contains("disconnected"));
}

#[test(slow)]
fn a_rank_that_is_stopped_for_a_minute_is_not_taken_for_dead() {
    Job::new("programs/paused")
        .cores(Cores::Unreserved)
        .pass()
        .shows(&[("queued_sends", 2), ("sends", 2000)]);
}

#[test]
fn a_rank_that_finalizes_early_loses_nothing_that_it_sent() {
    Job::new("programs/leaves_early").pass().shows(&[("receives", 1000)]);
}

#[test]
fn nonsense_in_a_ring_is_a_protocol_error() {
    let lane = if is_through_btl() { Lane::FRAGMENTS } else { Lane::MESSAGES };
    Job::new("programs/stray_writes")
        .argument(&lane.index().to_string())
        .run()
        .assert_ended_by(&["it sent a malformed record", "stray writes"]);
}
