//! Tests every path through the transport, each under the settings that force it.

use std::fs;

use crate::built::{is_through_btl, series};
use crate::job::{Cores, Job};

fn every_size() -> Job {
    Job::new("programs/every_size")
}

#[test]
fn every_size_arrives_in_each_single_copy_mode() {
    for mode in ["auto", "get", "put"] {
        let outcome = every_size().cores(Cores::Own).set("single_copy", mode).pass();
        outcome.shows(&[("sends", 3000), ("puts", 500), ("gets", 500), ("single_copies", 1)]);
    }
}

#[test]
fn get_and_put_modes_make_only_their_own_system_call() {
    needs!(ABOVE_OB1);
    for (mode, made, spared) in [("get", "readv(", "writev("), ("put", "writev(", "readv(")] {
        let mut job = every_size().cores(Cores::Own).set("single_copy", mode);
        let strace =
            "strace -f --seccomp-bpf -A -o calls -e trace=process_vm_readv,process_vm_writev";
        job.command.splice(..0, strace.split(' ').map(String::from));
        job.pass();
        let calls = fs::read_to_string(job.folder.path().join("calls")).unwrap();
        assert!(calls.contains(made) && !calls.contains(spared));
    }
}

#[test]
fn every_size_arrives_through_the_rings_alone() {
    let job =
        every_size().set("single_copy", "off").set("bulk_size", "0").set("ring_slots", "4096");
    assert_eq!(job.pass().shows(&[("puts", 500), ("gets", 500)]).total("single_copies"), 0);
}

#[test]
fn every_size_arrives_when_everything_is_always_full() {
    let job = every_size().set("single_copy", "off").set("ring_slots", "2").set("bulk_quota", "1k");
    let job = job.set("max_operations", "1").set("watched_peers", "0").set("eager_limit", "256");
    job.pass().shows(&[("puts", 500), ("gets", 500)]);
}

#[test]
fn every_size_arrives_with_the_largest_messages_and_without_btl_self() {
    let job = every_size().set("eager_limit", "64k").set("chunk_size", "64k").mca("btl", "rsamsh");
    job.pass().shows(&[("sends", 3000)]);
}

#[test]
fn a_transpose_takes_one_operation_a_piece_and_bounded_memory() {
    let outcome = Job::new("programs/transpose").through_btl().pass();
    assert_eq!([outcome.total("puts"), outcome.total("gets")], [2_000_000; 2]);
}

#[test]
fn the_osc_ships_a_transpose_64_kib_at_a_time() {
    let outcome = Job::new("programs/transpose").through_osc().pass();
    assert_eq!(
        [outcome.total("puts"), outcome.total("gets")],
        [2 * 4_000_000_u64.div_ceil(64 << 10); 2]
    );
}

#[test]
fn odd_atomics_are_right_or_declined() {
    let outcome = Job::new("programs/odd_atomics").pass();
    // From Open MPI 5.0 on, osc/rdma makes misaligned atomics out of gets and puts, so only a third reach the BTL as
    // atomics.
    let through_btl = if series() >= 5 { 240 } else { 720 };
    outcome.shows_by_osc(&[("atomics", 44)], &[("atomics", through_btl)]);
}

#[test]
fn atomics_are_right_by_compare_and_swap_too() {
    let job = Job::new("cases/core/atomic_hinted").through_btl().mca("osc_rdma_acc_use_amo", "0");
    job.pass().shows(&[("atomics", 30_000)]);
}

#[test]
fn a_refusal_in_mid_run_is_silent_and_not_repeated() {
    let outcome = Job::new("programs/refused_midway").pass();
    outcome.shows(&[("single_copies", 1), ("single_copy_refusals", 2)]);
    assert!(outcome.total("single_copy_refusals") <= 4);
}

#[test]
fn small_traffic_makes_no_allocation_and_no_system_call() {
    let mut job = Job::new("programs/small_traffic").set("yield_after", "1h").set("patience", "1h");
    // The trace leaves out poll and epoll_wait, which Open MPI's own event loop calls now and then.
    let strace =
        "exec strace -o calls-$OMPI_COMM_WORLD_RANK -e trace='!poll,epoll_wait' ./small_traffic";
    job.command = ["sh", "-c", strace].map(String::from).into();
    let job = job.set("sleep", "0");
    let (outcome, trips) = (job.pass(), 2 * (job.constant("WARM_UP") + job.constant("TRIPS")));
    // Every other draw is a compare-and-swap, which osc/rdma makes by a get and a put from Open MPI 5.0 on.
    let atomics = if is_through_btl() && series() >= 5 { trips / 2 } else { trips };
    outcome.shows(&[("sends", trips), ("atomics", atomics)]);
    for rank in 0..2 {
        let calls = fs::read_to_string(job.folder.path().join(format!("calls-{rank}"))).unwrap();
        let between = calls.split("\"mark\"").nth(1).unwrap().lines().count();
        assert!(between < 20, "rank {rank} made {between} system calls between the marks");
    }
}
