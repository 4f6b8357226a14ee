//! Tests the collectives of rsamsh's own coll component.

use crate::job::Job;

/// A job on rsamsh's PML, because the coll component steps aside where ob1 carries the messages.
fn own(path: &str) -> Job {
    Job::new(path).through_pml()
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
        if ranks == 1 {
            // A communicator of one rank is left to Open MPI's coll/self.
            assert_eq!(outcome.total("collectives"), 0);
        } else {
            outcome.shows(&[("collectives", (ranks * rounds / 4) as u64), ("mapped_copies", 1)]);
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
fn threads_use_a_communicator_each() {
    random(18, 200).argument("threads").ranks(3).unbound().pass().shows(&[("collectives", 600)]);
}

#[test]
fn a_rank_sleeps_in_every_collective() {
    let outcome = own("programs/collective_waits").pass();
    assert!(outcome.shows(&[("collectives", 210)]).counters()[&1]["sleeps"] >= 2 * 5);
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
