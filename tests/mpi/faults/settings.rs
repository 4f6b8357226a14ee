//! Tests MCA parameters in the forms in which people type them, and ranks whose settings differ.

use std::fs;

use super::troubled;
use crate::job::Job;

/// In `cma_denied.c`, 28 of each rank's 40 messages are longer than 32 KiB, and the receiver fetches those by a get.
const GETS_ABOVE_32K: u64 = 2 * 28;

fn exchange() -> Job {
    Job::new("cases/core/cma_denied")
}

#[test]
fn values_mean_the_same_on_the_command_line_in_the_environment_and_in_a_file() {
    let check = |job: Job| {
        let outcome = job.pass();
        assert_eq!(
            (outcome.total("gets"), outcome.total("single_copy_refusals")),
            (GETS_ABOVE_32K, 0)
        );
    };
    for (size, off) in [("32k", "Off"), ("32K", "false"), ("32KiB", "0"), (" 0x8000 ", " NO ")] {
        check(exchange().set("eager_limit", size).set("single_copy", off));
        let variables = format!(
            "OMPI_MCA_btl_rsamsh_eager_limit='{size}' OMPI_MCA_btl_rsamsh_single_copy='{off}'"
        );
        check(exchange().through(&format!("{variables} exec")));
        let (job, text) = (
            exchange(),
            format!("btl_rsamsh_eager_limit = {size}\r\nbtl_rsamsh_single_copy={off}  \r\n"),
        );
        fs::create_dir(job.folder.path().join(".openmpi")).unwrap();
        fs::write(job.folder.path().join(".openmpi/mca-params.conf"), text).unwrap();
        check(job);
    }
}

#[test]
fn values_may_have_fractions() {
    let job = exchange()
        .set("eager_limit", "31.5k")
        .set("sleep_after", "0.5ms")
        .set("chunk_size", "1.5k");
    job.set("single_copy", "off").pass().shows(&[("gets", GETS_ABOVE_32K)]);
}

#[test]
fn a_misspelt_name_gets_one_line_with_the_nearest() {
    let outcome = exchange().set("eager_limt", "8k").run();
    let lines = Vec::from_iter(outcome.stderr.lines().filter(|line| line.contains("eager_limt")));
    assert!(outcome.succeeded && outcome.counters().len() == 2);
    assert!(matches!(lines[..], [line] if line.contains("the nearest is btl_rsamsh_eager_limit")));
}

#[test]
fn ranks_with_different_settings_work_together() {
    let choices = [
        ("eager_limit", "256 64k 4k"),
        ("chunk_size", "64k 256 8k"),
        ("ring_slots", "2 1024 64"),
        ("bulk_size", "8m 140k 0"),
        ("single_copy", "get off put"),
        ("serve_from_thread", "0 1 1"),
    ];
    let picks = choices.map(|(name, values)| {
        format!(
            "each=({values}); export OMPI_MCA_btl_rsamsh_{name}=${{each[OMPI_COMM_WORLD_RANK]}};"
        )
    });
    Job::new("programs/every_size")
        .through(&(picks.concat() + " exec"))
        .pass()
        .shows(&[("connections", 6), ("puts", 500)]);
}

#[test]
fn a_bad_value_on_one_rank_is_named_with_its_range() {
    needs!(ABOVE_OB1);
    let job = exchange()
        .through("((OMPI_COMM_WORLD_RANK)) && export OMPI_MCA_btl_rsamsh_eager_limit=1m; exec");
    job.run()
        .assert_ended_by(&["btl_rsamsh_eager_limit is \"1m\", but must be a size from 256 to 64k"]);
}

#[test]
fn ranks_of_different_releases_say_so_and_leave_the_pair_to_another_btl() {
    let job = troubled("cases/core/no_leftovers", "early-version", None).ranks(2);
    let outcome = job.mca("btl", "rsamsh,tcp,self").mca("btl_tcp_if_include", "lo").run();
    assert!(outcome.succeeded && outcome.total("connections") == 0);
    assert_eq!(outcome.stderr.matches("segment layout 99").count(), 2);
    assert!(outcome.stderr.contains("give all ranks the same release of rsamsh"));
}
