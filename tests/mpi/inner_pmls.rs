//! Tests rsamsh above each PML that it works with, within a host and between hosts.

use crate::hosts::across;
use crate::inner::Inner;
use crate::job::Job;
use crate::outcome::Outcome;

fn job(path: &str, inner: Inner) -> Job {
    if inner != Inner::Ob1 {
        needs!(UCX);
    }
    Job::new(path).above(inner)
}

/// A job whose last rank runs on another host than the others.
fn split(path: &str, inner: Inner) -> Job {
    needs!(HOSTS);
    across(job(path, inner).ranks(3), 2)
}

/// Checks that the PML carried messages for rank 0, and that it held at least `held` receives for remote ones.
fn assert_both_sides(outcome: &Outcome, held: u64) {
    let first = &outcome.counters()[&0];
    assert!(first["pml_receives"] > 0 && first["pml_forwarded"] >= held);
    assert_eq!(outcome.counters()[&2]["pml_receives"], 0);
}

fn every_layer_serves_a_host(inner: Inner) {
    let outcome = job("programs/every_size", inner).verbose().run();
    let name = inner.name();
    outcome
        .explains(&format!(
            "rank 0 sends to the ranks of its host through its own PML, above {name}"
        ))
        .shows(&[("pml_sends", 100), ("windows", 2), ("puts", 10), ("collectives", 1)]);
    job("cases/windows/alloc_mem", inner).pass().shows(&[("arena_blocks", 1)]);
}

fn wildcards_hear_both_sides(inner: Inner) {
    let job = split("cases/hosts/wildcard_mixed", inner);
    assert_both_sides(&job.pass(), job.constant("ROUNDS") * job.constant("EACH"));
}

fn a_blocking_remote_send_keeps_local_ones_moving(inner: Inner) {
    // The deputy would move the local send on as well, and so hide the fault.
    let job = split("cases/hosts/send_beside_local", inner).set("serve_from_thread", "0");
    job.pass().shows(&[("pml_rendezvous", 1)]);
}

fn spawned_ranks_meet_their_parents(inner: Inner) {
    // Open MPI's barrier on the merged communicator receives from any source, with a negative tag.
    let outcome = job("cases/faults/spawn", inner).run();
    assert!(outcome.succeeded && outcome.stdout.contains("ok spawn"));
    outcome.shows(&[("pml_sends", 10)]);
}

fn collectives_work_in_two_levels(inner: Inner) {
    needs!(HOSTS);
    let job = across(job("cases/hosts/idup_beside_allreduce", inner), 2);
    job.pass().shows(&[("two_level_collectives", 8)]);
}

fn receives_probes_and_cancels_keep_their_order(inner: Inner) {
    let job = split("programs/mixed_order", inner);
    assert_both_sides(&job.pass(), job.constant("MANY"));
}

fn threads_share_wildcards_across_hosts(inner: Inner) {
    let job = split("programs/mixed_order", inner).argument("threads");
    assert_both_sides(&job.pass(), job.constant("MANY") + 1);
}

fn a_death_ends_the_job(inner: Inner) {
    // Seed 3 kills rank 1 while both ranks sleep.
    let outcome = job("programs/killed", inner).argument("3").run();
    assert!(outcome.stdout.contains("noticed after "));
    assert!(outcome.stderr.contains("rsamsh: error: rank 0 lost rank 1: "));
}

/// Makes a test of each function for each inner PML.
macro_rules! above_each {
    ($($test:ident),*) => {
        above_each!(above_ob1, Ob1: $($test),*);
        above_each!(above_ucx, Ucx: $($test),*);
        above_each!(above_cm, Cm: $($test),*);
    };
    ($module:ident, $inner:ident: $($test:ident),*) => {
        mod $module {$(
            #[test]
            fn $test() {
                super::$test(super::Inner::$inner);
            }
        )*}
    };
}

above_each!(
    every_layer_serves_a_host,
    wildcards_hear_both_sides,
    a_blocking_remote_send_keeps_local_ones_moving,
    collectives_work_in_two_levels,
    receives_probes_and_cancels_keep_their_order,
    threads_share_wildcards_across_hosts,
    spawned_ranks_meet_their_parents,
    a_death_ends_the_job
);

#[test(slow)]
fn a_context_id_above_16_bits_goes_to_the_inner_pml() {
    let job = job("programs/long_contexts", Inner::Ucx);
    job.pass().shows(&[("pml_sends", 2 * 3 * job.constant("PAIRS"))]);
}

#[test]
fn the_runtime_needs_no_btl_but_excluding_that_turns_all_off() {
    let job = job("programs/every_size", Inner::Ucx).mca("btl", "self").set("eager_limit", "4k");
    let job = job.mca("osc", "rsamsh,ucx");
    let outcome = job.run();
    assert!(outcome.succeeded);
    outcome.shows(&[("pml_sends", 100), ("windows", 2)]);
    let job = job.set("eager_limit", "lots");
    assert!(job.run().stderr.contains("not used: btl_rsamsh_eager_limit"));
    let outcome = job.mca("btl", "^rsamsh,ofi,uct,openib").verbose().run();
    assert!(outcome.succeeded && !outcome.stderr.contains("rsamsh: "));
}

#[test]
fn a_list_with_ucx_alone_keeps_the_layers_out() {
    let job = job("programs/every_size", Inner::Ucx).mca("osc", "rsamsh,ucx").ranks(3);
    let last_without = "((OMPI_COMM_WORLD_RANK < 2)) || export OMPI_MCA_pml=ucx; exec";
    let job = job.through(last_without);
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.counters()[&0]["pml_sends"] > 0);
    assert_eq!(outcome.total("windows"), 0);
    let outcome = job.mca("pml", "ucx").run();
    let is_unused = |rank: &std::collections::HashMap<_, u64>| rank["sends"] + rank["windows"] == 0;
    assert!(outcome.succeeded && outcome.counters().values().all(is_unused));
}

#[test]
fn named_alone_it_works_above_the_pml_that_open_mpi_prefers() {
    let outcome = job("programs/every_size", Inner::Ucx).mca("pml", "rsamsh").verbose().run();
    outcome.explains("rank 0 sends to the ranks of its host through its own PML, above ucx");
}
