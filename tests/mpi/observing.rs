//! Tests what a running job reports about itself: the paths that it chose, and its counters.

use config::Counter;

use crate::faults::troubled;
use crate::job::Job;

#[test]
fn verbose_names_the_path_to_each_peer_once() {
    let outcome = Job::new("cases/core/no_leftovers").ranks(3).verbose().run();
    for (from, to) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
        outcome.explains(&format!(
            "rank {from} reaches rank {to} through shared memory, with single copy where that pays: it is on this host"
        ));
    }
    Job::new("cases/core/no_leftovers").set("single_copy", "off").verbose().run().explains(
        "rank 0 reaches rank 1 through shared memory alone: it is on this host, and btl_rsamsh_single_copy is off",
    );
}

#[test]
fn verbose_says_why_a_peer_is_left_to_another_btl() {
    let job = Job::new("cases/core/no_leftovers").ranks(2).verbose();
    let job = job.mca("btl", "rsamsh,tcp,self").mca("btl_tcp_if_include", "lo");
    let job = job.through("((OMPI_COMM_WORLD_RANK)) && export OMPI_MCA_btl=tcp,self; exec");
    job.run().explains("rank 0 leaves rank 1 to another BTL: it does not run rsamsh");
}

#[test]
fn verbose_says_why_single_copy_is_given_up() {
    let job = troubled("programs/every_size", "yama", Some(1)).ranks(2).set("overlap_max", "0");
    job.verbose().run().explains(
        "rank 1 goes without single copy for rank 0: the kernel refuses process_vm_readv: Operation not permitted (os error 1)",
    );
}

#[test]
fn verbose_says_that_a_pid_namespace_rules_out_single_copy() {
    needs!(NAMESPACES);
    let job = Job::new("cases/core/shm_budget")
        .ranks(2)
        .through("exec unshare --pid --fork --mount-proc");
    let job = job.verbose().in_namespaces("true");
    job.run()
        .explains("rank 0 goes without single copy for rank 1: it has no id in this PID namespace");
}

/// Runs the job, and returns by how much each MPI_T variable grew, in the order in which MPI_T lists them.
fn performance_variables(job: Job) -> Vec<(String, u64)> {
    let outcome = job.pass();
    let pairs = outcome.stdout.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect()
}

fn assert_counted(variables: &[(String, u64)], table: &[Counter], counts: &[(&str, u64)]) {
    assert!(variables.iter().map(|(name, _)| name).eq(table.iter().map(|counter| counter.name())));
    for (name, count) in counts {
        assert!(variables.contains(&(name.to_string(), *count)), "{name}");
    }
}

#[test]
fn mpi_t_reads_every_counter() {
    let variables = performance_variables(Job::new("programs/performance_variables"));
    let counts = [("sends", 5000), ("puts", 30), ("gets", 20), ("atomics", 10), ("scif_sends", 0)];
    assert_counted(&variables, Counter::OF_BTL, &counts);
}

mod in_tree {
    use super::*;

    #[test]
    fn mpi_t_reads_the_counters_of_the_emulation() {
        needs!(PATCHED);
        let job = Job::new("programs/performance_variables").mca("btl", "tcp,self");
        let variables = performance_variables(job.mca("btl_tcp_if_include", "lo"));
        assert_counted(
            &variables,
            Counter::OF_EMULATION,
            &[("emulated_puts", 30), ("emulated_gets", 20)],
        );
    }
}
