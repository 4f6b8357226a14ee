//! Tests jobs in containers, under resource limits, and beside other processes.

use std::process::Command;
use std::{fs, thread};

use super::troubled;
use crate::built::{search_path, series, stdout_of};
use crate::job::{Cores, Job, alone};

/// The most refusals that one rank can count for one peer. A rank stops using process_vm_readv or process_vm_writev
/// once the kernel has refused that call, but its main thread and its service thread may both have made it by then.
const MOST_REFUSALS: u64 = 2 * 2;

#[test(slow)]
fn single_copy_may_be_refused_to_one_rank_or_all_early_or_late() {
    for cause in ["seccomp", "yama", "undumpable"] {
        for (when, rank) in [("early-", None), ("early-", Some(1)), ("", None), ("", Some(1))] {
            let job = troubled("programs/every_size", &format!("{when}{cause}"), rank).ranks(2);
            let outcome = job.set("overlap_max", "0").pass();
            let refused_ranks = if rank.is_some() { 1 } else { 2 };
            assert!(
                (1..=refused_ranks * MOST_REFUSALS)
                    .contains(&outcome.total("single_copy_refusals")),
                "{when}{cause} {rank:?}"
            );
            assert_eq!(outcome.total("single_copies") > 0, rank.is_some());
        }
    }
}

#[test]
fn a_kernel_that_names_the_wrong_process_costs_no_byte() {
    for mode in ["auto", "get", "put"] {
        for rank in [None, Some(1)] {
            let job = troubled("programs/static_buffers", "early-credentials", rank);
            let outcome = job.set("single_copy", mode).set("overlap_max", "0").pass();
            // Single copy still works, because rsamsh verifies the process id that the peer itself reports, and uses
            // that.
            outcome.shows(&[("gets", 20), ("single_copies", 20)]);
        }
    }
}

#[test]
fn where_no_id_is_right_the_bytes_go_as_messages() {
    needs!(NAMESPACES);
    let job = troubled("programs/static_buffers", "early-credentials", None);
    let job = job.through("exec unshare --pid --fork --mount-proc").in_namespaces("true");
    let outcome = job.set("overlap_max", "0").pass();
    outcome.shows(&[("gets", 20), ("single_copy_refusals", 2)]);
    assert_eq!(outcome.total("single_copies"), 0);
}

#[test(slow)]
fn valgrind_knows_that_all_bytes_which_came_are_defined() {
    needs!(VALGRIND, SYSTEMS_LIBC, ABOVE_OB1);
    // In the second run only rank 1 is under Valgrind. Rank 0 must still not write into rank 1's memory, since Valgrind
    // would not see that.
    for watched in ["0|1", "1"] {
        let start = format!(
            "[[ $OMPI_COMM_WORLD_RANK =~ {watched} ]] && tool='valgrind --log-file=valgrind-%p'; exec $tool"
        );
        let job = Job::new("programs/defined_bytes").through(&start);
        job.set("overlap_max", "0").pass().shows(&[("puts", 4), ("single_copies", 12)]);
    }
}

#[test]
fn ranks_in_their_own_pid_namespaces_never_use_each_others_ids() {
    needs!(NAMESPACES);
    // Each rank is process 1 of its namespace, so a single copy by that id would read from the rank itself.
    let job = Job::new("cases/core/shm_budget")
        .without_coll()
        .set("overlap_max", "0")
        .through("exec unshare --pid --fork --mount-proc");
    let job = job.in_namespaces("true");
    let outcome = job.pass();
    assert_eq!(
        outcome.shows(&[("gets", 30)]).total("single_copies")
            + outcome.total("single_copy_refusals"),
        0
    );
}

#[test]
fn ranks_in_their_own_mount_and_ipc_namespaces_need_no_common_files() {
    needs!(NAMESPACES);
    let job = Job::new("cases/core/shm_budget").without_coll().set("overlap_max", "0");
    let job = job
        .through("exec unshare --mount --ipc sh -c 'mount -t tmpfs none /dev/shm && exec \"$0\"'");
    let job = job.in_namespaces("true");
    job.pass().shows(&[("connections", 30), ("single_copies", 1)]);
}

#[test]
fn ranks_in_different_network_namespaces_say_so_and_leave_the_pair_to_another_btl() {
    needs!(HOSTS);
    // Rank 2 has the host name and boot id of the others, but another network namespace. It reaches mpirun over eth0.
    let job = Job::new("cases/core/no_leftovers")
        .ranks(3)
        .mca("btl", "rsamsh,tcp,self")
        .mca("btl_tcp_if_include", "eth0");
    let job = job.through("exec nsenter --net=/run/netns/host$((1 + OMPI_COMM_WORLD_RANK / 2))");
    let mut job = job.across_hosts(1);
    job.wrapper[1] = "2".to_owned();
    let launcher = if series() >= 6 {
        "env PRTE_MCA_pmix_remote_connections=1 PRTE_MCA_prte_if_include=eth0"
    } else {
        "env PMIX_MCA_ptl_tcp_remote_connections=1 PMIX_MCA_ptl_base_if_include=eth0 PMIX_MCA_ptl_tcp_if_include=eth0"
    };
    job.wrapper.extend(launcher.split(' ').map(String::from));
    let outcome = job.run();
    assert!(
        outcome.succeeded
            && outcome.counters().values().map(|rank| rank["connections"]).eq([1, 1, 0])
    );
    assert_eq!(
        outcome.stderr.matches("to another BTL: it is in another network namespace").count(),
        3
    );
}

#[test]
fn dev_shm_may_be_tiny_full_or_read_only() {
    needs!(NAMESPACES);
    for set_up in [
        "mount -t tmpfs -o size=4k none /dev/shm",
        "mount -t tmpfs -o size=4k none /dev/shm && echo full >/dev/shm/full",
        "mount -t tmpfs -o ro none /dev/shm",
    ] {
        let job = Job::new("cases/core/shm_budget").in_namespaces(set_up);
        job.pass().shows(&[("connections", 30)]);
    }
}

#[test]
fn tmpdir_may_be_long_and_odd() {
    let mut job = Job::new("cases/core/shm_budget");
    let folder = job.folder.path().join(format!("ü '$x' {}", "long".repeat(40)));
    fs::create_dir(&folder).unwrap();
    job.wrapper = vec!["env".to_owned(), format!("TMPDIR={}", folder.display())];
    job.pass().shows(&[("connections", 30)]);
}

#[test(slow)]
fn a_limit_that_is_met_at_start_up_is_named_and_another_btl_may_take_over() {
    needs!(ABOVE_OB1);
    let outcome =
        troubled("cases/core/no_leftovers", "early-threads", Some(1)).mca("btl", "rsamsh,tcp,self");
    let outcome = outcome.mca("btl_tcp_if_include", "lo").run();
    assert!(outcome.succeeded && outcome.counters().len() == 3);
    assert!(
        outcome.stderr.contains("not used: cannot start a thread")
            && outcome.stderr.contains("ulimit -u")
    );
    troubled("cases/core/no_leftovers", "early-file-size", None)
        .run()
        .assert_ended_by(&["not used", "ulimit -f"]);
}

#[test]
fn a_limit_that_is_met_later_ends_the_job_with_its_name() {
    for (limit, cure) in
        [("files", "ulimit -n"), ("file-size", "ulimit -f"), ("address-space", "ulimit -v")]
    {
        for rank in [None, Some(1)] {
            troubled("cases/core/no_leftovers", limit, rank)
                .ranks(2)
                .run()
                .assert_ended_by(&["error", cure]);
        }
    }
}

/// A kernel that never overcommits can fail a page fault in shared memory and raise SIGBUS, so there rsamsh must
/// reserve its pages in advance.
#[test]
fn without_overcommit_memory_is_reserved_and_its_lack_is_a_message() {
    needs!(NAMESPACES, ABOVE_OB1);
    let strict = "echo 2 >strict && mount --bind strict /proc/sys/vm/overcommit_memory";
    for (trouble, word) in [("early-memory", "not used"), ("memory", "error")] {
        let job = troubled("cases/core/no_leftovers", trouble, None).in_namespaces(strict);
        job.run().assert_ended_by(&[word, "cannot make shared memory", "free some memory"]);
    }
    let job = Job::new("cases/core/no_leftovers").in_namespaces(strict);
    job.pass().shows(&[("connections", 12)]);
    Job::new("programs/given_back").in_namespaces(strict).pass().shows(&[("arena_blocks", 2)]);
}

#[test]
fn children_inherit_nothing() {
    Job::new("programs/children").pass().shows(&[("connections", 2)]);
}

#[test]
fn signals_may_interrupt_everything() {
    troubled("programs/every_size", "signals", None)
        .set("overlap_max", "0")
        .pass()
        .shows(&[("puts", 500), ("single_copies", 1)]);
}

#[test]
fn spawned_jobs_reach_their_parents() {
    needs!(ABOVE_OB1);
    let outcome = Job::new("cases/faults/spawn").run();
    assert!(outcome.succeeded && outcome.stdout.contains("ok spawn"));
    assert_eq!(outcome.stderr.matches(" connections=3 ").count(), 4);
}

#[test]
fn sessions_open_and_close_repeatedly() {
    needs!(SERIES_5, ABOVE_OB1);
    let outcome = Job::new("cases/faults/reinit").run();
    assert!(outcome.succeeded && outcome.stdout.contains("ok reinit"));
    assert_eq!(outcome.stderr.matches(" connections=1 ").count(), 12);
}

#[test]
fn a_singleton_needs_no_launcher() {
    let job = Job::new("programs/every_size").mca("btl", "rsamsh");
    let mut command = Command::new("timeout");
    command
        .args(["60", "sh", "-c", "./every_size 2>&1"])
        .current_dir(&job.folder)
        .env("HOME", job.folder.path());
    command.envs(job.mca.iter().map(|(key, value)| (format!("OMPI_MCA_{key}"), value)));
    let output =
        stdout_of(command.env("OMPI_MCA_mca_base_component_path", search_path(job.folder.path())));
    assert!(
        output.contains("ok every_size")
            && output.contains("rsamsh: rank 0 sends=")
            && !output.contains(" sends=0 ")
    );
}

#[test]
fn two_jobs_at_once_keep_apart() {
    let (jobs, _alone) = (
        [(); 2].map(|()| Job::new("programs/every_size").ranks(2).cores(Cores::Unreserved)),
        alone(),
    );
    thread::scope(|scope| {
        jobs.iter()
            .for_each(|job| _ = scope.spawn(|| assert_eq!(job.pass().total("connections"), 2)));
    });
}

#[test]
fn strangers_get_nothing_and_hold_nobody_up() {
    assert_eq!(Job::new("programs/strangers").pass().total("connections"), 2);
}
