//! Tests the features that are new in Open MPI 6.0: big counts, more buffers for buffered sends, and the standard ABI.

use crate::job::Job;

fn big_counts(kind: &str) -> Job {
    Job::new("programs/big_counts").argument(kind).through_pml().through_osc()
}

#[test]
fn a_message_may_have_over_2_to_the_32_elements() {
    needs!(SERIES_6);
    big_counts("messages").pass().shows(&[("pml_rendezvous", 1), ("gets", 1)]);
}

#[test]
fn collectives_take_counts_and_displacements_of_64_bits() {
    needs!(SERIES_6);
    // Each rank makes 23 collective calls: ten short ones, six long ones and seven barriers.
    assert_eq!(big_counts("collectives").pass().total("collectives"), 2 * 23);
}

#[test]
fn windows_take_counts_and_units_of_64_bits() {
    needs!(SERIES_6);
    big_counts("windows").pass().shows(&[("windows", 4), ("puts", 1), ("gets", 3), ("atomics", 1)]);
}

#[test]
fn a_buffered_send_uses_the_buffer_that_serves_its_communicator() {
    needs!(SERIES_6);
    let outcome = Job::new("programs/attached_buffers").through_pml().pass();
    assert_eq!(outcome.total("pml_rendezvous"), 5);
}

#[test]
fn programs_for_the_standard_abi_use_every_component() {
    needs!(SERIES_6);
    let job = |path| Job::with_standard_abi(path).through_pml().through_osc();
    job("cases/messages/wildcard_probe").pass().shows(&[("pml_rendezvous", 480)]);
    job("cases/collectives/mixed_types").pass().shows(&[("collectives", 16 * 20)]);
    job("cases/windows/pair_accumulate").pass().shows(&[
        ("windows", 96),
        ("puts", 66),
        ("mapped_atomics", 30),
    ]);
    job("programs/arena").pass().shows(&[("arena_blocks", 2), ("mapped_copies", 1)]);
}

#[test]
fn programs_for_the_standard_abi_have_collectives_in_two_levels() {
    needs!(SERIES_6, HOSTS);
    let job = Job::with_standard_abi("programs/random_collectives").argument("4").argument("120");
    let job = job.ranks(4).through_pml().mca("btl", "rsamsh,tcp,self");
    job.across_hosts(2).pass().shows(&[("two_level_collectives", 40)]);
}
