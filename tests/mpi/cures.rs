//! Tests the bugs in Open MPI that the plugin works around, with no setting from the user.

use crate::drop_in::case;
use crate::hosts::across;
use crate::job::Job;

#[test]
fn ob1_writes_nothing_past_a_short_buffer() {
    Job::new("programs/short_receive").through_btl().pass().shows(&[("gets", 3)]);
    Job::new("cases/messages/truncated").through_btl().pass().shows(&[("gets", 1)]);
}

#[test]
fn nothing_is_written_past_a_short_buffer_in_a_session() {
    needs!(SERIES_5, ABOVE_OB1);
    case("session_truncated").through_btl().pass().shows(&[("gets", 1)]);
    case("session_truncated").through_pml().pass().shows(&[("pml_sends", 1)]);
}

#[test]
fn ob1_writes_nothing_past_a_short_buffer_between_hosts() {
    needs!(HOSTS);
    for links in ["1", "2"] {
        let job = across(Job::new("programs/short_receive"), 2).mca("btl_tcp_links", links);
        assert_eq!(job.pass().total("connections"), 0);
    }
}

/// The programs whose reductions Open MPI's own operators get wrong.
const ARITHMETIC: [&str; 4] = [
    "drop-in/offset_max",
    "drop-in/signed_extremes",
    "drop-in/quad_sums",
    "collectives/small_sums",
];

#[test]
fn arithmetic_is_right_in_open_mpis_collectives_and_in_rsamshs() {
    for name in ARITHMETIC {
        let job = Job::new(&format!("cases/{name}")).through_pml().through_osc();
        job.pass().shows(&[("pml_sends", 1)]);
        assert_eq!(job.through_btl().pass().shows(&[("sends", 1)]).total("collectives"), 0);
    }
}

#[test]
fn arithmetic_is_right_across_hosts() {
    needs!(HOSTS);
    for name in ARITHMETIC {
        let job = Job::new(&format!("cases/{name}"));
        let has_neighbours = job.ranks > 2;
        assert_eq!(across(job, 2).pass().total("connections") > 0, has_neighbours);
    }
}

#[test]
fn osc_rdma_fetches_into_gaps_and_leaks_nothing() {
    Job::new("cases/windows/strided_fetch").through_btl().pass().shows(&[("gets", 1)]);
    Job::new("programs/accumulate_leak").through_btl().pass().shows(&[("gets", 3 * 5000)]);
}

#[test]
fn collectives_are_right_on_uneven_hosts_where_han_is_wanted() {
    needs!(HOSTS);
    let job = crate::collectives::random(20, 120).ranks(5).mca("coll_han_priority", "35");
    across(job, 2).pass().shows(&[("two_level_collectives", 50)]);
}

#[test]
fn threads_make_their_first_topologies_at_once() {
    for _ in 0..3 {
        Job::new("programs/first_topologies").unbound().pass().shows(&[("connections", 1)]);
    }
}

#[test]
fn an_idup_is_not_paired_with_the_programs_own_collectives() {
    let job = Job::new("programs/idup_beside_collectives").through_pml();
    job.pass().shows(&[("pml_sends", 20)]);
}

#[test]
fn idups_of_one_intracommunicator_all_end_and_agree() {
    let job = Job::new("programs/concurrent_idups").through_pml().argument("intra");
    job.argument("together")
        .argument("ahead")
        .argument("staggered")
        .pass()
        .shows(&[("pml_sends", 1000)]);
}

#[test]
fn an_idup_across_hosts_is_not_paired_with_the_programs_own_collectives() {
    needs!(HOSTS);
    let job = Job::new("programs/idup_beside_collectives").through_pml();
    across(job, 2).pass().shows(&[("pml_sends", 20)]);
}
