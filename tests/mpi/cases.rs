//! Runs the programs in `tests/cases/core`, with single copy on and off.

use crate::built::is_through_btl;
use crate::job::{Cores, Job};
use crate::outcome::Outcome;

/// Runs the program `name`, and has `check` judge its counters.
fn run(name: &str, single_copy: &str, check: fn(&Job, &Outcome)) -> Outcome {
    // Whether the policy picks single copy depends on whether the peer is running, so the job needs its own cores.
    let job =
        Job::new(&format!("cases/core/{name}")).cores(Cores::Own).set("single_copy", single_copy);
    let outcome = job.pass();
    check(&job, &outcome);
    outcome
}

/// Makes two tests of each program, which the function of the same name checks. The counter after `=>` shows that
/// the program reached the kernel when single copy was on.
macro_rules! cases {
    ($($(#[$kind:ident])? $name:ident $(=> $kernel:ident)?;)*) => {$(
        mod $name {
            #[test($($kind)?)]
            fn with_single_copy() {
                super::run(stringify!($name), "auto", super::$name).shows(&[$((stringify!($kernel), 1))?]);
            }

            #[test($($kind)?)]
            fn without_single_copy() {
                let outcome = super::run(stringify!($name), "off", super::$name);
                assert_eq!(outcome.total("single_copies") + outcome.total("single_copy_refusals"), 0);
            }
        }
    )*};
}

cases! {
    atomic_hinted;
    atomic_values;
    burst_backlog;
    burst_order;
    cas_counter;
    cma_denied => single_copy_refusals;
    #[slow] flood_memory;
    #[slow] huge_message => single_copies;
    no_leftovers;
    random_traffic;
    shm_budget;
    strided;
    threads;
}

fn atomic_hinted(job: &Job, outcome: &Outcome) {
    // Each rank makes six updates at rank 0 in each round.
    let (ranks, rounds) = (job.ranks as u64, job.constant("ROUNDS"));
    if is_through_btl() {
        // osc/rdma makes rank 0's own updates without a BTL. It sends the sums of 32 and 64 bits as atomics, and
        // makes the other three sums by a get and a put. The way of the maximum depends on the series.
        let remote = (ranks - 1) * rounds;
        outcome.shows(&[("atomics", 2 * remote), ("gets", 3 * remote)]);
        assert_eq!(outcome.total("atomics") + outcome.total("gets"), 6 * remote);
    } else {
        assert_eq!(outcome.total("atomics"), 6 * ranks * rounds);
    }
}

fn atomic_values(_: &Job, outcome: &Outcome) {
    // Each of two ranks makes 22 steps, with and without the hint. osc/rdma picks an atomic or a get for each.
    assert_eq!(outcome.total("atomics") + outcome.total("gets"), 2 * 22 * 2);
    if is_through_btl() {
        outcome.shows(&[("atomics", 28), ("gets", 36)]);
    } else {
        assert_eq!(outcome.total("gets"), 0);
    }
}

fn burst_backlog(job: &Job, outcome: &Outcome) {
    // The whole burst waits in the backlog, but for what fits the peer's short ring of 4 slots and one of 128.
    let burst = job.constant("BURST");
    outcome.shows(&[("sends", burst), ("queued_sends", burst - 128 - 4)]);
}

fn burst_order(job: &Job, outcome: &Outcome) {
    outcome.shows(&[("sends", 3 * job.constant("BURST"))]);
}

fn cas_counter(job: &Job, outcome: &Outcome) {
    let (ranks, increments) = (job.ranks as u64, job.constant("INCREMENTS"));
    if is_through_btl() {
        // osc/rdma swaps at least the counters of one and two bytes by a get and a put, and rank 0 needs no BTL.
        let narrow = 2 * (ranks - 1) * increments;
        outcome.shows(&[("puts", narrow), ("gets", narrow)]);
    } else {
        outcome.shows(&[("atomics", 4 * ranks * increments)]);
    }
}

fn cma_denied(job: &Job, outcome: &Outcome) {
    // Six of the program's ten sizes are above the eager limit of 64 KiB, and the receiver fetches those by a get.
    let messages = 2 * job.constant("ROUNDS");
    outcome.shows(&[("sends", messages), ("gets", messages * 6 / 10)]);
}

fn flood_memory(job: &Job, outcome: &Outcome) {
    outcome.shows(&[("sends", 3 * job.constant("MESSAGES") + job.constant("RESTARTS"))]);
}

fn huge_message(_: &Job, outcome: &Outcome) {
    // One get is the program's own, and the other fetches its message.
    outcome.shows(&[("puts", 1), ("gets", 2)]);
}

/// The number of connections when each rank has one to every other.
fn all_pairs(job: &Job) -> u64 {
    (job.ranks * (job.ranks - 1)) as u64
}

fn no_leftovers(job: &Job, outcome: &Outcome) {
    assert_eq!(outcome.total("connections"), all_pairs(job));
}

fn random_traffic(job: &Job, outcome: &Outcome) {
    // The program runs for a fixed time, so no larger count is certain.
    outcome.shows(&[
        ("sends", 1),
        ("puts", 1),
        ("gets", 1),
        ("atomics", 1),
        ("connections", all_pairs(job)),
    ]);
}

fn shm_budget(job: &Job, outcome: &Outcome) {
    // Each rank calls MPI_Alltoall five times. Through ob1, it fetches each block of the longest call by a get.
    let path = if is_through_btl() {
        ("gets", all_pairs(job))
    } else {
        ("collectives", 5 * job.ranks as u64)
    };
    outcome.shows(&[("connections", all_pairs(job)), path]);
}

fn strided(_: &Job, outcome: &Outcome) {
    // Each of two ranks moves four sizes. osc/rdma makes an operation of each run, which has at most three values.
    let values = 21 * (1 + 47 + 400 + 4000);
    let least = 2 * if is_through_btl() { values / 3 } else { 4 };
    outcome.shows(&[("puts", least), ("gets", least), ("atomics", least)]);
}

fn threads(_: &Job, outcome: &Outcome) {
    outcome.accounts_for_threads();
}
