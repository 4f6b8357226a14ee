//! Tests that traffic moves while a rank computes outside MPI, waits, shares a core or is stopped.

use crate::job::Job;

#[test]
fn a_busy_target_answers_puts_and_gets() {
    let outcome = Job::new("cases/progress/busy_target").pass();
    outcome.shows(&[("puts", 5), ("gets", 5), ("served_by_thread", 8)]);
}

#[test]
fn a_busy_target_answers_atomics_behind_an_unread_message() {
    let outcome = Job::new("cases/progress/busy_counter").pass();
    outcome.shows(&[("atomics", 100), ("served_by_thread", 100)]);
}

#[test]
fn serving_from_the_thread_can_be_switched_off() {
    let job = Job::new("cases/progress/busy_counter").argument("unserved");
    let outcome = job.set("serve_from_thread", "0").pass();
    assert_eq!(outcome.shows(&[("atomics", 100)]).total("served_by_thread"), 0);
}

#[test]
fn ranks_on_one_core_hand_it_over() {
    Job::new("cases/progress/shared_core").pass().shows(&[("sends", 40_000), ("yields", 1)]);
}

#[test]
fn connecting_and_receiving_need_no_mpi_call_from_the_peer() {
    let outcome = Job::new("programs/away").set("serve_from_thread", "0").pass();
    assert_eq!(
        outcome.shows(&[("connections", 2), ("single_copies", 1)]).total("served_by_thread"),
        0
    );
    Job::new("programs/away").set("single_copy", "off").pass().shows(&[("served_by_thread", 1)]);
}

#[test]
fn the_service_thread_takes_no_signal_from_outside_and_survives_fork() {
    Job::new("programs/fork_and_signals").pass().shows(&[("served_by_thread", 1)]);
}

#[test]
fn a_waiting_rank_sleeps_and_a_testing_one_does_not() {
    let outcome =
        Job::new("programs/long_wait").argument("51").set("serve_from_thread", "0").pass();
    assert!(outcome.counters()[&1]["sleeps"] > 50);
}

#[test]
fn a_rank_sleeps_in_every_blocking_call() {
    assert!(Job::new("programs/blocking_calls").pass().counters()[&1]["sleeps"] >= 2 * 12);
}

#[test]
fn a_wait_does_not_need_the_loaders_lock() {
    let job = Job::linked("programs/loader_lock", &["programs/late_threads"]);
    job.with_library("programs/constructor").pass().shows(&[("sleeps", 2), ("receives", 2)]);
}

#[test]
fn sleeping_can_be_switched_off() {
    assert_eq!(Job::new("programs/long_wait").set("sleep", "off").pass().total("sleeps"), 0);
}

#[test]
fn a_peer_that_never_answers_ends_the_job_with_the_cause_and_the_cure() {
    let outcome = Job::new("programs/stopped_peer").set("connect_timeout", "200ms").run();
    let message = "rsamsh: error: rank 0 lost rank 1: it did not answer within 200ms; if it is only \
                   stopped, raise btl_rsamsh_connect_timeout";
    assert!(!outcome.succeeded && outcome.stderr.contains(message));
}
