//! Tests what only an Open MPI with `ompi-patches` does. `scripts/test in-tree` runs these tests.

use std::process::Command;

use crate::built::{stdout_of, tool};
use crate::job::Job;

fn over(btl: &str, program: &str) -> Job {
    Job::new(program).mca("btl", btl).mca("btl_tcp_if_include", "lo")
}

#[test(slow)]
fn one_sided_programs_run_on_the_engine_over_tcp() {
    needs!(PATCHED);
    for (program, counter, least) in [
        ("cases/core/atomic_hinted", "emulated_atomics", 12_000),
        ("cases/core/atomic_values", "emulated_atomics", 28),
        ("cases/core/cas_counter", "emulated_gets", 360),
        ("cases/core/huge_message", "emulated_puts", 1),
        ("cases/core/strided", "emulated_gets", 50_000),
        ("cases/core/threads", "emulated_atomics", 400),
        ("programs/every_size", "emulated_puts", 250),
        ("programs/odd_atomics", "emulated_atomics", 240),
    ] {
        over("tcp,self", program).pass().shows(&[(counter, least), ("emulation_served", least)]);
    }
}

#[test]
fn the_limits_of_a_btl_are_kept() {
    needs!(PATCHED);
    let job = over("tcp,self", "programs/every_size").mca("btl_tcp_max_send_size", "3000");
    let job = job.mca("btl_tcp_eager_limit", "1000").mca("btl_tcp_rndv_eager_limit", "1000");
    job.pass().shows(&[("emulation_served", 2000)]);
}

#[test]
fn a_btl_with_sound_puts_and_gets_is_left_the_large_ones() {
    needs!(PATCHED);
    let outcome = over("sm,self", "programs/every_size").pass();
    outcome.shows(&[("emulation_passed_on", 100), ("emulated_puts", 100), ("emulated_gets", 100)]);
}

#[test]
fn a_truncated_message_stays_inside_its_buffer() {
    needs!(PATCHED);
    Job::new("cases/messages/truncated").through_btl().pass().shows(&[("gets", 1)]);
    Job::new("cases/windows/strided_fetch").through_btl().pass().shows(&[("atomics", 1)]);
}

#[test]
fn concurrent_idups_all_end_and_agree() {
    needs!(PATCHED);
    Job::new("programs/concurrent_idups").through_btl().pass().shows(&[("sends", 1000)]);
    Job::new("programs/concurrent_idups").pass().shows(&[("sends", 1000)]);
}

#[test]
fn open_mpi_shows_none_of_rusts_symbols() {
    needs!(PATCHED);
    let library = tool("../lib/libopen-pal.so");
    let symbols = stdout_of(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(library));
    assert!(
        symbols.contains("\nopal_btl_base_am_rdma_create\n")
            && symbols.contains("\nmca_btl_rsamsh_component\n")
    );
    let is_rusts = |symbol: &&str| {
        ["_ZN", "_R", "rust", "__rust", "rsamsh"].iter().any(|start| symbol.starts_with(start))
    };
    assert_eq!(symbols.lines().find(is_rusts), None);
}
