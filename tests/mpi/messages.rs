//! Tests point-to-point messages through rsamsh's own PML.

use crate::job::Job;
use crate::outcome::Outcome;

fn case(name: &str) -> Job {
    Job::new(&format!("cases/messages/{name}")).through_pml()
}

/// Checks that the job passes, and that rsamsh's PML, not ob1, sent every message.
fn pass(job: &Job) -> Outcome {
    let outcome = job.pass();
    assert_eq!(outcome.total("pml_sends"), outcome.total("sends"));
    outcome
}

#[test]
fn a_cancelled_send_needs_no_receiver() {
    pass(&case("cancel_send")).shows(&[("pml_rendezvous", 7)]);
    pass(&Job::new("programs/cancel_races").through_pml()).shows(&[("pml_rendezvous", 2000)]);
}

#[test(slow)]
fn one_element_may_hold_over_4_gib() {
    pass(&case("huge_type")).shows(&[("pml_rendezvous", 1), ("collectives", 2)]);
}

#[test]
fn sends_that_run_ahead_stay_with_their_sender() {
    pass(&case("late_receiver_memory"))
        .shows(&[("pml_rendezvous", 4000), ("pml_unexpected", 5000)]);
}

#[test]
fn blocking_sends_need_no_receive_within_the_budget_and_wait_beyond_it() {
    let job = Job::new("programs/eager_budget").through_pml().set("eager_budget", "4m");
    pass(&job).shows(&[("pml_unexpected", 60), ("queued_sends", 1)]);
}

#[test]
fn a_backlog_moves_on_during_later_sends() {
    pass(&Job::new("programs/backlog_moves").through_pml()).shows(&[("queued_sends", 800)]);
}

#[test]
fn long_queues_match_rightly() {
    pass(&case("long_queues")).shows(&[("pml_sends", 40_000), ("pml_unexpected", 20_000)]);
}

#[test]
fn a_persistent_request_outlives_its_errors() {
    pass(&case("persistent_error")).shows(&[("pml_receives", 10)]);
}

#[test]
fn a_truncated_message_stays_inside_its_buffer() {
    pass(&case("truncated")).shows(&[("pml_receives", 56), ("gets", 8)]);
}

#[test]
fn wildcard_probes_keep_each_senders_order() {
    pass(&case("wildcard_probe")).shows(&[("pml_rendezvous", 480)]);
}

#[test]
fn partitioned_sends_arrive() {
    needs!(SERIES_5);
    pass(&Job::new("programs/partitions").through_pml()).shows(&[("pml_sends", 160)]);
}

#[test]
fn windows_that_are_made_of_messages_work() {
    needs!(SERIES_4);
    for program in ["cases/core/atomic_hinted", "cases/core/strided", "programs/every_size"] {
        let outcome = pass(&Job::new(program).through_pml().mca("osc", "pt2pt"));
        assert_eq!(outcome.total("puts") + outcome.total("atomics"), 0);
    }
}

fn random(seed: &str, rounds: &str, extra: &str) -> Job {
    Job::new("programs/random_messages")
        .through_pml()
        .argument(seed)
        .argument(rounds)
        .argument(extra)
}

#[test]
fn a_random_mix_of_every_call_is_right() {
    for (seed, ranks) in [("1", 1), ("2", 2), ("3", 3), ("4", 5)] {
        let outcome = pass(&random(seed, "400", "local").ranks(ranks));
        outcome.shows(&[("pml_unexpected", 100), ("pml_rendezvous", 100)]);
    }
}

#[test]
fn a_random_mix_is_right_under_threads() {
    pass(&random("5", "100", "threads").ranks(2).unbound()).shows(&[("pml_rendezvous", 100)]);
}

#[test]
fn a_random_mix_is_right_when_everything_is_short() {
    let job = random("6", "200", "local").set("ring_slots", "2").set("bulk_quota", "1k");
    pass(&job.set("eager_budget", "0").set("single_copy", "off")).shows(&[("queued_sends", 100)]);
    let job = random("7", "60", "local").set("bulk_size", "0").set("eager_limit", "1k");
    pass(&job.ranks(2)).shows(&[("pml_rendezvous", 100)]);
}

#[test]
fn long_messages_go_early_only_while_their_receives_are_posted() {
    pass(&Job::new("programs/early_sends").through_pml()).shows(&[("early_sends", 50)]);
    let lowered = Job::new("cases/core/threads").through_pml().set("eager_limit", "63k");
    assert_eq!(pass(&lowered).shows(&[("gets", 400)]).total("early_sends"), 0);
}
