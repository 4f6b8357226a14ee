//! Checks the names and the order of the released counters, in the statistics lines and among the MPI_T variables.

use super::assert_in_order;
use crate::job::Job;

const OF_BTL: &str = "sends queued_sends receives puts gets atomics single_copies single_copy_refusals \
    scif_sends scif_dmas connections served_by_thread yields sleeps";
const OF_EMULATION: &str =
    "emulated_puts emulated_gets emulated_atomics emulation_served emulation_passed_on";

fn name(pair: &str) -> Option<&str> {
    Some(pair.split_once('=')?.0)
}

/// Checks that the counters in `released` appear in order. The program itself checks the class, type and binding of
/// each MPI_T variable, and prints its name without the prefix.
fn assert_shown(job: Job, released: &str) {
    let outcome = job.pass();
    for rank in 0..2 {
        let start = format!("rsamsh: rank {rank} ");
        let lines = outcome.stderr.lines().filter_map(|line| line.strip_prefix(&start));
        assert_in_order(lines.flat_map(|line| line.split(' ')).filter_map(name), released);
    }
    assert_in_order(outcome.stdout.lines().filter_map(name), released);
}

#[test]
fn those_of_the_btl_are_shown_in_order() {
    assert_shown(Job::new("programs/performance_variables"), OF_BTL);
}

mod in_tree {
    use super::*;

    #[test]
    fn those_of_the_emulation_are_shown_in_order() {
        needs!(PATCHED);
        let job = Job::new("programs/performance_variables").mca("btl", "tcp,self");
        assert_shown(job.mca("btl_tcp_if_include", "lo"), OF_EMULATION);
    }
}
