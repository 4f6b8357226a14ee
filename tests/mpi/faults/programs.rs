//! Tests programs that do unusual things which stock Open MPI allows.

use crate::job::Job;
use crate::outcome::Outcome;

/// How many processes, spawned ones included, printed all of `counts` among their counters. Ranks of different spawned
/// jobs have the same number, so `Outcome::counters` cannot tell them apart.
fn lines_with(outcome: &Outcome, counts: &[&str]) -> usize {
    let has_all = |line: &&str| counts.iter().all(|count| line.contains(&format!(" {count} ")));
    outcome.stderr.lines().filter(has_all).count()
}

#[test]
fn workers_that_have_gone_cost_their_parent_nothing() {
    needs!(ABOVE_OB1);
    let outcome = Job::new("cases/faults/many_spawns").run();
    assert!(outcome.succeeded && outcome.stdout.contains("ok many_spawns"));
    // Each of the 20 workers receives five long messages and sends one. The receiver fetches each by a get.
    assert_eq!(lines_with(&outcome, &["gets=20", "connections=20"]), 1);
    assert_eq!(lines_with(&outcome, &["gets=5", "connections=1"]), 20);
}

#[test(slow)]
fn a_worker_may_die_once_it_has_disconnected() {
    needs!(ABOVE_OB1);
    let outcome = Job::new("cases/faults/death_after_disconnect").pass();
    assert_eq!(outcome.shows(&[("receives", 1)]).total("connections"), 1);
}

#[test]
fn a_store_to_a_guarded_window_reaches_the_programs_handler() {
    Job::new("cases/faults/guarded_window").pass().shows(&[("atomics", 1)]);
}

#[test]
fn accumulating_a_maximum_costs_no_memory() {
    let outcome = Job::new("cases/faults/max_leak").pass();
    // Each accumulate is either one atomic, or a get and a put.
    assert!(outcome.total("atomics") + outcome.total("gets").min(outcome.total("puts")) >= 200_000);
}

#[test]
fn every_minimum_and_maximum_is_right_and_costs_no_memory() {
    Job::new("programs/extremes").pass().shows(&[("atomics", 200 * 6 * 24)]);
}

#[test]
fn a_rank_may_wait_on_a_stack_of_its_own() {
    needs!(X86_64);
    Job::new("cases/faults/own_stack").pass().shows(&[("sends", 1), ("receives", 1)]);
}
