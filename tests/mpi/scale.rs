//! Tests jobs with many ranks, and with more ranks than cores.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use crate::job::Job;
use crate::waiting::{ON_ONE_CORE, assert_woken};

fn all_to_all(ranks: usize) -> Job {
    let mut job = Job::new("programs/all_to_all").ranks(ranks);
    let mut wrapper = String::from("env");
    if fs::metadata(job.folder.path()).unwrap().uid() == 0 {
        // all_to_all.c must run as a user who is not root. Open MPI may be installed in root's home, so that user keeps
        // the capability to read any file, and no other.
        wrapper += " setpriv --reuid=65534 --regid=65534 --clear-groups --securebits=+no_setuid_fixup \
                    --inh-caps=+dac_read_search --ambient-caps=+dac_read_search";
        fs::set_permissions(job.folder.path(), Permissions::from_mode(0o777)).unwrap();
    }
    job.wrapper = wrapper.split_whitespace().map(String::from).collect();
    job.timeout = Duration::from_secs(600);
    // Only the ranks get the limit on open files, because mpirun itself needs several descriptors for each rank.
    job.through("ulimit -n 1024 && exec")
}

#[test(slow)]
fn all_of_256_ranks_talk_with_few_files_mappings_and_pages() {
    let outcome = all_to_all(256).through_pml().through_osc().pass();
    assert_eq!(outcome.total("connections"), 256 * 255);
    outcome.shows(&[("puts", 256 * 255), ("atomics", 256 * 255), ("collectives", 256 * 20)]);
}

#[test(slow)]
fn all_of_64_ranks_talk_through_the_btl() {
    let outcome = all_to_all(64).through_btl().pass();
    assert_eq!(outcome.total("connections"), 64 * 63);
    outcome.shows(&[("puts", 64 * 63), ("sends", 3 * 64 * 63)]);
}

/// A job whose `sleep_after` is a day, so that a rank sleeps only if it finds more ranks than cores.
fn sleeping_late() -> Job {
    Job::new("programs/blocking_calls").set("sleep_after", "24h").verbose()
}

#[test]
fn ranks_on_one_core_sleep_until_they_are_woken() {
    let job = || sleeping_late().unbound().through(ON_ONE_CORE);
    assert_woken(job);
    let outcome = job().run();
    outcome.explains("rank 1 sleeps early, since there are 2 ranks for each core");
    assert!(outcome.counters()[&1]["sleeps"] >= 2 * 12);
}

#[test]
fn ranks_sleep_in_a_container_that_has_the_time_of_one_core() {
    needs!(NAMESPACES);
    // These files give the job a CPU quota of one core, in the formats of both cgroup v1 and cgroup v2.
    let quota = "mount -t tmpfs none /sys/fs/cgroup && for group in $(cut -d : -f 3 /proc/self/cgroup); do \
        (mkdir -p /sys/fs/cgroup/cpu/$group /sys/fs/cgroup/$group && cd /sys/fs/cgroup && \
        echo 100000 | tee cpu/$group/cpu.cfs_quota_us >cpu/$group/cpu.cfs_period_us && \
        echo cpu >./$group/cgroup.controllers && echo 100000 100000 >./$group/cpu.max); done";
    let outcome = sleeping_late().in_namespaces(quota).run();
    outcome.explains("rank 1 sleeps early, since there are 2 ranks for each core");
    assert!(outcome.counters()[&1]["sleeps"] >= 2 * 12);
}
