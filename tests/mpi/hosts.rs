//! Tests jobs that span hosts, which are made of namespaces. Ranks on one host use rsamsh, and other pairs use TCP.

use std::collections::HashMap;

use crate::built::{is_built_in, is_through_btl, series};
use crate::inner::Inner;
use crate::job::Job;
use crate::outcome::Outcome;

pub fn across(job: Job, hosts: usize) -> Job {
    // Open MPI 4.1 gets osc/pt2pt, because its osc/rdma needs one BTL that reaches every rank.
    let own = if is_through_btl() { "" } else { "rsamsh," };
    let other = match job.inner {
        Inner::Ucx => "ucx,sm",
        _ if series() >= 5 => "rdma,sm",
        _ => "pt2pt",
    };
    let osc = &format!("{own}{other}");
    let mut job = job.mca("btl", "rsamsh,tcp,self").mca("osc", osc).across_hosts(hosts);
    if job.inner == Inner::Cm {
        job.options.extend(["-x", "NO_MATCHED_PROBES=1"].map(String::from));
    }
    job
}

/// Checks that each rank has used rsamsh, and is connected to exactly the `neighbours` other ranks of its host.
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

/// In the patched Open MPI, checks from `counters` that rsamsh's one-sided emulation ran over TCP. A plugin has no
/// emulation, so there its counters must be absent.
fn assert_emulated(outcome: &Outcome, counters: &[&str]) {
    assert_eq!(outcome.stderr.contains(" emulation_served="), is_built_in());
    if is_built_in() {
        for counter in counters.iter().chain(&["emulation_served"]) {
            outcome.shows(&[(counter, 1)]);
        }
    }
}

#[test]
fn messages_and_collectives_use_rsamsh_within_each_of_three_hosts() {
    needs!(HOSTS);
    for case in ["no_leftovers", "shm_budget"] {
        let job = across(Job::new(&format!("cases/core/{case}")).ranks(6), 3);
        assert_only_neighbours(&job.pass(), 1);
    }
}

#[test]
fn every_size_arrives_within_and_between_hosts() {
    needs!(HOSTS, WIDE_WINDOWS);
    let job = across(Job::new("programs/every_size").ranks(4), 2);
    let outcome = job.pass();
    assert_only_neighbours(&outcome, 1);
    assert_emulated(&outcome, &["emulated_puts", "emulated_gets", "emulation_passed_on"]);
}

#[test(slow)]
fn the_pml_carries_the_ranks_of_a_host_and_wildcards_hear_all() {
    needs!(HOSTS);
    for (ranks, hosts, seed) in [(4, 2, "1"), (6, 3, "2"), (6, 2, "3")] {
        let job = Job::new("programs/random_messages").through_pml().ranks(ranks);
        let outcome = across(job.argument(seed).argument("150"), hosts).pass();
        assert_only_neighbours(&outcome, (ranks / hosts - 1) as u64);
        assert!(outcome.counters().values().all(|rank| rank["pml_sends"] == rank["sends"]));
    }
    // The mtl/ofi of Open MPI 4.1 never ends a synchronous send that a matched probe takes.
    if Inner::of_run() != Inner::Cm || series() >= 5 {
        let job = across(Job::new("cases/messages/wildcard_probe").through_pml(), 2);
        job.pass().shows(&[("pml_receives", 500)]);
    }
}

#[test]
fn collectives_work_in_two_levels() {
    needs!(HOSTS);
    for (ranks, hosts) in [(4, 2), (5, 3), (6, 2), (7, 4)] {
        let outcome = across(crate::collectives::random(ranks, 120).ranks(ranks), hosts).pass();
        outcome.shows(&[("two_level_collectives", 10 * ranks as u64)]);
    }
}

#[test]
fn every_form_is_right_across_hosts() {
    needs!(HOSTS);
    for name in ["inplace_blocks", "twin_edges", "freed_handles", "persistent_rounds", "same_bits"]
    {
        let mut job = across(Job::new(&format!("cases/forms/{name}")).through_pml(), 2);
        // The blocking all-to-all is left to Open MPI, and pml/ucx misplaces one of this program's types.
        if job.inner == Inner::Ucx && name == "inplace_blocks" {
            job.options.extend(["-x", "ONLY=non-blocking"].map(String::from));
        }
        job.pass().shows(&[("collectives", 2 * 12)]);
    }
    for part in ["starts_in_any_order", "graph_beside_requests"] {
        across(crate::collectives::requests(part), 2)
            .pass()
            .shows(&[("two_level_collectives", 3 * 60)]);
    }
}

/// Runs random messages on two hosts, with the program's `mode`.
fn assert_neighbours_use_the_pml(mode: &str) {
    let job = Job::new("programs/random_messages").through_pml().argument("4").argument("30");
    let outcome = across(job.argument(mode).ranks(4), 2).pass();
    assert_only_neighbours(&outcome, 1);
    assert!(outcome.counters().values().all(|rank| rank["pml_sends"] == rank["sends"]));
    outcome.shows(&[("pml_forwarded", 1), ("two_level_collectives", 4)]);
}

#[test]
fn threads_use_the_pml_and_the_coll_across_hosts() {
    needs!(HOSTS);
    assert_neighbours_use_the_pml("threads");
}

#[test]
fn communicators_from_a_session_use_the_pml_and_the_coll() {
    needs!(HOSTS, SERIES_5, ABOVE_OB1);
    assert_neighbours_use_the_pml("session");
}

#[test]
fn threads_that_a_later_session_allows_use_them_too() {
    needs!(HOSTS, LATE_THREADS, ABOVE_OB1);
    assert_neighbours_use_the_pml("late");
}

#[test]
fn atomics_from_near_and_far_lose_nothing() {
    needs!(HOSTS, ABOVE_OB1);
    // atomic_hinted gets only 100 rounds, since a round trip over TCP may take a whole time slice on a shared core.
    for job in
        [Job::new("cases/core/atomic_hinted").argument("100"), Job::new("cases/core/cas_counter")]
    {
        let outcome = across(job, 2).pass();
        assert_only_neighbours(&outcome, 1);
        assert_emulated(&outcome, &["emulated_atomics", "atomics"]);
    }
}

#[test]
fn a_send_from_within_progress_runs_no_other_component() {
    needs!(HOSTS, ABOVE_OB1);
    let job = Job::new("programs/nested_progress").through_pml();
    across(job, 2).pass().shows(&[("pml_sends", 100)]);
}

fn assert_left_to_tcp(case: &str) {
    let outcome = across(Job::new(&format!("cases/core/{case}")), 2).pass();
    assert_eq!(outcome.total("connections"), 0);
    assert_emulated(&outcome, &["emulated_atomics"]);
}

#[test]
fn a_pair_on_two_hosts_is_left_to_tcp() {
    needs!(HOSTS, ABOVE_OB1);
    assert_left_to_tcp("strided");
}

#[test]
fn threads_on_two_hosts_are_left_to_tcp() {
    // The osc/pt2pt of Open MPI 4.1 does not support MPI_THREAD_MULTIPLE.
    needs!(SERIES_5, HOSTS, ABOVE_OB1);
    assert_left_to_tcp("threads");
}

#[test]
fn every_atomic_between_two_hosts_is_left_to_tcp() {
    needs!(HOSTS, ABOVE_OB1);
    assert_left_to_tcp("atomic_values");
}

#[test]
fn a_window_that_spans_hosts_is_left_to_another_osc() {
    needs!(HOSTS, ABOVE_OB1);
    let outcome = across(Job::new("cases/core/cas_counter").ranks(4), 2).pass();
    assert_eq!(outcome.shows(&[("connections", 4)]).total("windows"), 0);
}

#[test]
fn a_rank_that_also_uses_tcp_never_sleeps() {
    needs!(HOSTS, WIDE_WINDOWS);
    let job = across(Job::new("programs/long_wait"), 2);
    assert_eq!(job.pass().shows(&[("sends", 1)]).total("sleeps"), 0);
}

#[test]
fn verbose_tells_neighbours_from_ranks_on_other_hosts() {
    needs!(HOSTS, ABOVE_OB1);
    let job = across(Job::new("cases/core/no_leftovers").ranks(4).verbose(), 2);
    job.run()
        .explains("rank 0 reaches rank 1 through shared memory, with single copy where that pays: it is on this host")
        .explains("rank 0 leaves rank 2 to another BTL: it is on another host");
}
