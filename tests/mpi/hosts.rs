//! Jobs that span hosts, which are made of namespaces. Local pairs use rsamsh, and the others TCP.

use std::collections::HashMap;

use crate::built::{is_built_in, is_series_5};
use crate::job::Job;
use crate::outcome::Outcome;

fn across(job: Job, hosts: usize) -> Option<Job> {
    // On 4.1, osc/rdma needs one BTL that reaches every rank.
    let osc = if is_series_5() { "rdma,sm" } else { "pt2pt" };
    job.mca("btl", "rsamsh,tcp,self").mca("osc", osc).across_hosts(hosts)
}

/// Each rank was connected to just the others of its host.
fn assert_only_neighbours(outcome: &Outcome, neighbours: u64) {
    let has_talked =
        |rank: &HashMap<_, u64>| rank["sends"] + rank["receives"] + rank["atomics"] > 0;
    assert!(
        outcome
            .counters()
            .values()
            .all(|rank| rank["connections"] == neighbours && has_talked(rank))
    );
}

fn assert_emulated(outcome: &Outcome, counters: &[&str]) {
    for counter in counters.iter().chain(&["emulation_served"]).filter(|_| is_built_in()) {
        outcome.shows(&[(counter, 1)]);
    }
}

#[test]
fn messages_and_collectives_use_rsamsh_within_each_of_three_hosts() {
    for case in ["no_leftovers", "shm_budget"] {
        let Some(job) = across(Job::new(&format!("cases/core/{case}")).ranks(6), 3) else { return };
        assert_only_neighbours(&job.pass(), 1);
    }
}

#[test]
fn every_size_arrives_within_and_between_hosts() {
    let Some(job) = across(Job::new("programs/every_size").ranks(4), 2) else { return };
    let outcome = job.pass();
    assert_only_neighbours(&outcome, 1);
    assert_emulated(&outcome, &["emulated_puts", "emulated_gets", "emulation_passed_on"]);
}

#[test]
fn atomics_from_near_and_far_lose_nothing() {
    for case in ["atomic_hinted", "cas_counter"] {
        let Some(job) = across(Job::new(&format!("cases/core/{case}")), 2) else { return };
        let outcome = job.pass();
        assert_only_neighbours(&outcome, 1);
        assert_emulated(&outcome, &["emulated_atomics", "atomics"]);
    }
}

#[test]
fn a_pair_on_two_hosts_is_left_to_tcp() {
    // Stock 4.1 has no threads in osc/pt2pt, and stock 5.0 gets some atomics wrong.
    let cases = [
        ("strided", true),
        ("threads", is_series_5()),
        ("atomic_values", is_built_in() || !is_series_5()),
    ];
    for (case, _) in cases.into_iter().filter(|(_, can_pass)| *can_pass) {
        let Some(job) = across(Job::new(&format!("cases/core/{case}")), 2) else { return };
        let outcome = job.pass();
        assert_eq!(outcome.total("connections"), 0);
        assert_emulated(&outcome, &["emulated_atomics"]);
    }
}

#[test]
fn a_rank_that_also_uses_tcp_never_sleeps() {
    let Some(job) = across(Job::new("programs/long_wait"), 2) else { return };
    assert_eq!(job.pass().shows(&[("sends", 1)]).total("sleeps"), 0);
}

#[test]
fn verbose_tells_neighbours_from_ranks_on_other_hosts() {
    let Some(job) = across(Job::new("cases/core/no_leftovers").ranks(4).verbose(), 2) else {
        return;
    };
    job.run()
        .explains("rank 0 reaches rank 1 through shared memory, with single copy where that pays: it is on this host")
        .explains("rank 0 leaves rank 2 to another BTL: it is on another host");
}
