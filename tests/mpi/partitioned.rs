//! Tests partitioned communication through rsamsh's part component, and the jobs that are left to part/persist.

use crate::hosts::across;
use crate::job::Job;
use crate::outcome::Outcome;

/// Checks that the job passes, and that rsamsh has carried at least `least` partitions, each of which has arrived.
fn pass(job: &Job, least: u64) -> Outcome {
    let outcome = job.pass();
    outcome.shows(&[("partitions_sent", least)]);
    assert_eq!(outcome.total("partitions_received"), outcome.total("partitions_sent"));
    outcome
}

fn random(seed: &str) -> Job {
    Job::new("programs/random_partitions").argument(seed).argument("40")
}

fn plain() -> Job {
    Job::new("programs/partitions")
}

#[test]
fn random_transfers_arrive_through_either_pml() {
    needs!(SERIES_5);
    pass(&random("1").through_pml(), 1000).shows(&[("pml_rendezvous", 1)]);
    pass(&random("2").through_btl(), 1000).shows(&[("gets", 1)]);
}

#[test(slow)]
fn random_transfers_arrive_while_ranks_leave_mpi() {
    needs!(SERIES_5);
    for (ranks, patience) in [(2, "1us"), (2, "20us"), (3, "20us")] {
        let job = Job::linked("programs/random_partitions", &["programs/absences"]);
        let job = job.through_pml().ranks(ranks).set("patience", patience);
        pass(&job.argument("5").argument("20"), 100).shows(&[("served_by_thread", 1)]);
    }
}

#[test]
fn random_transfers_arrive_through_tiny_rings() {
    needs!(SERIES_5);
    let job =
        random("3").set("ring_slots", "2").set("eager_limit", "256").set("single_copy", "off");
    pass(&job, 1000).shows(&[("queued_sends", 1)]);
}

#[test]
fn random_transfers_arrive_within_and_between_hosts() {
    needs!(SERIES_5, HOSTS);
    pass(&across(random("4").ranks(4), 2), 1000);
}

#[test]
fn the_edges_hold_through_either_pml() {
    needs!(SERIES_5);
    let job = || Job::new("programs/partition_edges");
    for job in [job().through_pml(), job().through_btl()] {
        pass(&job, 3 * job.constant("MANY_PARTS") + job.constant("MANY_REQUESTS"));
    }
}

#[test]
fn threads_ready_and_watch_partitions_at_once() {
    needs!(SERIES_5);
    let job = Job::new("programs/partition_threads").unbound();
    pass(&job, 2 * job.constant("EPOCHS") * job.constant("SENT_PARTS"));
}

#[test]
fn a_rank_that_waits_ends_its_transfer_while_the_other_is_outside_mpi() {
    needs!(SERIES_5);
    let job = || Job::new("programs/partition_away").through_pml();
    for job in [job(), job().set("eager_limit", "256"), job().argument("threads")] {
        pass(&job, 2 * job.constant("MOST_PARTS")).shows(&[("served_by_thread", 1)]);
    }
}

#[test]
fn each_start_of_mpi_by_a_session_has_the_component() {
    needs!(SERIES_5, ABOVE_OB1);
    let job = Job::new("programs/partition_sessions").verbose();
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.stdout.ends_with("ok partition_sessions\n"));
    let starts =
        outcome.stderr.matches("rank 0 does partitioned transfers through its own").count();
    assert_eq!(starts as u64, job.constant("STARTS"));
    outcome.shows(&[("partitions_received", job.constant("PARTS"))]);
}

#[test]
fn a_transfer_reaches_a_spawned_process() {
    needs!(SERIES_5);
    let job = Job::new("programs/partition_spawn");
    let outcome = job.run();
    let received = format!(" partitions_received={}", job.constant("PARTS"));
    assert!(outcome.succeeded && outcome.stdout.ends_with("ok partition_spawn\n"));
    assert!(outcome.stderr.contains(&received));
}

#[test]
fn a_program_for_the_standard_abi_has_it_too() {
    needs!(SERIES_6);
    let job = Job::with_standard_abi("programs/partition_edges");
    pass(&job, 3 * job.constant("MANY_PARTS"));
}

#[test]
fn a_mistake_gives_its_class_or_else_its_cause_and_cure() {
    needs!(SERIES_5);
    pass(&Job::new("programs/partition_errors"), 2);
    let outcome = Job::new("programs/partition_errors").argument("fatal").run();
    let sentence = "MPI_Psend_init: the rank is 1, but must be MPI_PROC_NULL or from 0 to 0";
    assert!(!outcome.succeeded && outcome.stderr.contains(sentence));
}

#[test]
fn the_parameter_part_chooses_the_component() {
    needs!(SERIES_5);
    pass(&plain().mca("part", "rsamsh"), 160);
    for list in ["persist", "^rsamsh"] {
        let outcome = plain().mca("part", list).pass();
        assert_eq!(outcome.shows(&[("sends", 160)]).total("partitions_sent"), 0);
    }
}

#[test]
fn whatever_keeps_the_btl_out_keeps_it_out() {
    needs!(SERIES_5);
    let outcome = plain().mca("btl", "^rsamsh,ofi,uct,openib").verbose().run();
    assert!(outcome.succeeded && !outcome.stderr.contains("rsamsh: "));
}

#[test]
fn a_rank_without_it_has_the_others_use_part_persist() {
    needs!(SERIES_5, ABOVE_OB1);
    for setting in ["part=persist", "btl=tcp,self"] {
        let start = format!("((OMPI_COMM_WORLD_RANK != 1)) || export OMPI_MCA_{setting}; exec");
        let outcome = plain().mca("btl", "rsamsh,tcp,self").through(&start).verbose().run();
        outcome.explains("rank 0 leaves partitions to part/persist, which rank 1 uses");
        assert_eq!(outcome.total("partitions_sent"), 0);
    }
}

#[test]
fn a_halo_arrives_in_partitions_that_its_ends_divide_differently() {
    needs!(SERIES_5);
    pass(&Job::new("cases/overlap/partitioned_halo"), 100);
}
