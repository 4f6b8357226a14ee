//! Tests rsamsh under floods of traffic. `RSAMSH_SOAK_SECONDS` makes the random mix run for longer than its 4 seconds.

use std::env;
use std::time::Duration;

use crate::job::Job;

#[test]
fn floods_in_both_directions_keep_order_and_bounded_memory() {
    Job::new("programs/flood").pass().shows(&[
        ("sends", 132_000),
        ("puts", 132_000),
        ("atomics", 16_500),
    ]);
}

#[test(slow)]
fn a_random_mix_is_right_through_rings_that_are_always_full() {
    let seconds = env::var("RSAMSH_SOAK_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
    let job = Job::new("programs/random_mix").set("ring_slots", "2").set("bulk_quota", "1k");
    let mut job = job.set("max_operations", "4");
    job.command =
        ["--bind-to", "none", "./random_mix", &seconds.to_string(), "7"].map(String::from).into();
    job.timeout += Duration::from_secs(seconds);
    job.pass().shows(&[("queued_sends", 1), ("puts", 1), ("gets", 1), ("atomics", 1)]);
}
