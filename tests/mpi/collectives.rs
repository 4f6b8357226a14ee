//! Tests the collectives of rsamsh's own coll component.

use crate::job::Job;
use crate::outcome::Outcome;

/// A job on rsamsh's PML, because the coll component steps aside where ob1 carries the messages.
fn own(path: &str) -> Job {
    Job::new(path).through_pml()
}

fn in_shared_memory(outcome: &Outcome) -> u64 {
    outcome.total("collectives") - outcome.total("message_collectives")
}

/// Runs a program of `tests/cases/forms`, and checks that rsamsh did all its collectives, and at least `least`.
fn check_forms(name: &str, least: u64) {
    let outcome = own(&format!("cases/forms/{name}")).pass();
    assert_eq!(outcome.shows(&[("collectives", least)]).total("passed_collectives"), 0);
}

macro_rules! forms {
    ($($name:ident >= $least:expr;)*) => {$(
        #[test]
        fn $name() {
            check_forms(stringify!($name), $least);
        }
    )*};
}

forms! {
    first_collective_waits >= 2;
    freed_handles >= 3 * 12;
    inplace_blocks >= 14 * 12;
    persistent_rounds >= 5 * 48 * 6;
    same_bits >= 5 * 36 * 3;
    scatter_memory >= 4 * 6;
    twin_edges >= 2 * 18;
    type_churn >= 2 * 9000;
}

pub fn requests(part: &str) -> Job {
    own("programs/collective_requests").argument(part)
}

#[test]
fn thousands_of_requests_may_be_under_way_beside_blocking_calls() {
    assert!(in_shared_memory(&requests("many_at_once").pass()) >= 3 * 1990);
}

#[test]
fn ranks_may_start_persistent_requests_in_different_orders() {
    assert!(in_shared_memory(&requests("starts_in_any_order").pass()) >= 3 * 60 * 4);
}

#[test]
fn forming_a_team_holds_no_sender_up() {
    assert!(in_shared_memory(&requests("senders_never_wait").pass()) >= 3 * 8 * 30);
}

#[test]
fn a_graph_may_be_made_beside_requests() {
    requests("graph_beside_requests").pass().shows(&[("collectives", 3 * 60)]);
}

#[test]
fn a_request_reports_a_mismatch_by_messages_and_in_shared_memory() {
    let outcome = requests("errors_reach_the_wait").ranks(2).run();
    assert!(
        outcome.stdout.contains("ok collective_requests") && in_shared_memory(&outcome) >= 2 * 10
    );
}

#[test]
fn a_job_may_end_while_a_team_is_being_formed() {
    requests("ends_while_forming").ranks(5).pass().shows(&[("message_collectives", 5 * 18)]);
}

pub fn random(seed: usize, rounds: usize) -> Job {
    own("programs/random_collectives").argument(&seed.to_string()).argument(&rounds.to_string())
}

#[test]
fn ranks_may_describe_the_same_values_differently() {
    own("cases/collectives/mixed_types").pass().shows(&[("collectives", 16 * 20)]);
}

#[test(slow)]
fn a_root_cannot_run_far_ahead() {
    own("cases/collectives/root_ahead").pass().shows(&[("collectives", 400_000)]);
}

#[test]
fn narrow_sums_wrap() {
    own("cases/collectives/small_sums").through_osc().pass().shows(&[("collectives", 16)]);
}

#[test(slow)]
fn a_random_mix_agrees_with_its_model_for_1_to_17_ranks() {
    for ranks in 1..=17 {
        let rounds = 1500 / ranks.max(2);
        let outcome = random(ranks, rounds).ranks(ranks).pass();
        // The blocking calls of one rank are coll/self's.
        outcome.shows(&[("collectives", (ranks * rounds / 2) as u64)]);
        assert_eq!(outcome.total("passed_collectives"), 0);
        if ranks > 1 {
            outcome.shows(&[("mapped_copies", 1)]);
            assert!(in_shared_memory(&outcome) >= (ranks * rounds / 8) as u64);
        }
    }
}

#[test]
fn long_pieces_are_right_through_the_caches_and_past_them() {
    for (ranks, far_latency) in [(2, "0ns"), (5, "0ns"), (2, "1h"), (5, "1h")] {
        let job = random(19, 300).ranks(ranks).set("far_latency", far_latency);
        job.pass().shows(&[("collectives", 150)]);
    }
}

#[test]
fn messages_and_collectives_pass_buffers_back_and_forth() {
    let job = |way| own("programs/exchanges").argument(way);
    job("messages").pass().shows(&[("migratory_sends", 300)]);
    let outcome = job("collectives").pass();
    assert!(outcome.total("migratory_sends") >= 300 + outcome.total("pml_sends"));
    job("messages").argument("collectives").unbound().pass().shows(&[("migratory_sends", 600)]);
}

#[test]
fn threads_use_a_communicator_each() {
    random(18, 200).argument("threads").ranks(3).unbound().pass().shows(&[("collectives", 600)]);
}

#[test]
fn a_rank_sleeps_in_every_collective() {
    let outcome = own("programs/collective_waits").pass();
    assert!(outcome.shows(&[("collectives", 210)]).counters()[&1]["sleeps"] >= 2 * 6);
}

#[test]
fn a_waiting_rank_notices_a_death() {
    let outcome = own("programs/collective_waits").argument("death").run();
    outcome.assert_ended_by(&["error: rank 1 lost rank 0: "]);
}

#[test]
fn a_communicator_costs_nothing_until_it_is_used() {
    own("programs/many_communicators").pass().shows(&[("collectives", 9000)]);
}

#[test(slow)]
fn the_layer_can_be_given_back_also_by_one_rank() {
    let job = || own("cases/core/shm_budget");
    job().pass().shows(&[("collectives", 6)]);
    for job in [
        job().without_coll(),
        job().mca("coll_tuned_use_dynamic_rules", "1"),
        job().through_btl(),
        job().through("[[ $OMPI_COMM_WORLD_RANK != 1 ]] || export OMPI_MCA_coll=^rsamsh; exec"),
    ] {
        assert_eq!(job.pass().total("collectives"), 0);
    }
}

#[test]
fn calls_that_are_left_to_open_mpi_are_counted() {
    let job = own("cases/forms/same_bits")
        .through("[[ $OMPI_COMM_WORLD_RANK != 1 ]] || export OMPI_MCA_coll=^rsamsh; exec");
    assert_eq!(job.pass().shows(&[("passed_collectives", 4 * 36 * 3)]).total("collectives"), 0);
}
