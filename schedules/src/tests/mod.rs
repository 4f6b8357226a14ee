//! Runs the schedules without Open MPI, on made-up machines of up to 256 ranks. A seeded scheduler polls the ranks in a
//! random order and pauses them at any step, and a plain model says what each must end up with.
#![allow(unsafe_code)]

mod boards;
mod calls;
mod costs;
mod data;
mod messages;
mod scheduler;

use fastrand::Rng;

use crate::{CallKind, Mode, Placement};
use boards::Cost;
use calls::{Arithmetic, Plan};
use scheduler::{Run, run};

/// `ranks` ranks on sockets of eight caches with eight cores each. They fill one cache after another, or with `is_dealt`
/// go to the caches round-robin.
pub fn machine(ranks: usize, is_dealt: bool) -> Vec<Placement> {
    let cache = |rank| if is_dealt { rank % ranks.div_ceil(8) } else { rank / 8 } as u32;
    (0..ranks)
        .map(cache)
        .map(|cache| Placement { host: 0, locality: [cache, cache / 4, cache / 8] })
        .collect()
}

/// One of the machines, or ranks that are scattered over caches at random. Each of the `hosts` gets a random share of the
/// ranks, which is consecutive half of the time.
fn some_machine(rng: &mut Rng, ranks: usize, hosts: u32) -> Vec<Placement> {
    let mut placements = machine(ranks, rng.bool());
    if rng.bool() {
        rng.shuffle(&mut placements);
    }
    let mut hosts = Vec::from_iter((0..ranks).map(|_| rng.u32(..hosts)));
    if rng.bool() {
        hosts.sort_unstable();
    }
    placements.iter_mut().zip(hosts).for_each(|(placement, host)| placement.host = host);
    placements
}

/// Runs `count` random calls, whose ranks move about `most` bytes each.
fn run_random(seed: u64, ranks: usize, hosts: u32, count: usize, most: usize) {
    let rng = &mut Rng::with_seed(seed);
    let placements = some_machine(rng, ranks, hosts);
    let plans = Vec::from_iter((0..count).map(|_| Plan::random(rng, ranks, most)));
    run(&placements, &plans, seed);
}

#[test]
fn short_calls_agree_with_the_model_for_1_to_256_ranks() {
    for ranks in 1..=256 {
        run_random(ranks as u64, ranks, 1, (200 / ranks).max(1), 600);
    }
}

#[test]
fn every_kind_agrees_with_the_model_on_256_ranks() {
    let rng = &mut Rng::with_seed(1);
    let plan = |kind: &CallKind| Plan {
        has_boards: true,
        mode: Mode::Blocking,
        ..Plan::of_kind(rng, *kind, 256, 4096)
    };
    run(&machine(256, true), &Vec::from_iter(CallKind::ALL.iter().map(plan)), 1);
}

#[test]
fn calls_of_many_steps_agree_with_the_model() {
    for ranks in 1..=12 {
        run_random(1000 + ranks as u64, ranks, 1, 120 / ranks.max(3), 700_000);
    }
    run_random(1100, 40, 1, 8, 200_000);
}

#[test]
fn calls_across_hosts_agree_with_the_model() {
    for ranks in 2..=24 {
        run_random(2000 + ranks as u64, ranks, 2 + ranks as u32 % 6, 22, 3000);
    }
    for (ranks, hosts) in [(4, 2), (5, 3), (7, 5), (9, 2)] {
        run_random(2100 + ranks as u64, ranks, hosts, 20, 1_200_000);
    }
    run_random(2200, 256, 13, 8, 600);
}

/// Every rank's elements repeat with a short period, so each result must too, wherever the pieces and slices were cut.
#[test]
fn sums_that_round_have_the_same_bits_whatever_the_call_the_length_and_the_medium() {
    use CallKind::{Allreduce, Reduce, ReduceScatterBlock};
    let (all, long) = (&[Allreduce, Reduce, ReduceScatterBlock][..], 7000);
    // Across hosts, the order of the arithmetic depends on who gets the result.
    for (ranks, hosts, kinds, most) in [
        (3, 1, all, 500),
        (9, 1, all, 166),
        (20, 1, all, 75),
        (9, 1, &[Allreduce, Reduce], long),
        (14, 3, &[Allreduce], long),
    ] {
        let rng = &mut Rng::with_seed(ranks as u64);
        let (placements, mut plans) = (some_machine(rng, ranks, hosts), Vec::new());
        for &kind in kinds {
            for (periods, has_boards) in [(1, true), (1, false), (most, true), (most, false)] {
                let plan = Plan::of_kind(rng, kind, ranks, 0);
                let (count, unit) = (periods * calls::PERIOD, 8);
                plans.push(Plan {
                    arithmetic: Arithmetic::Rounding,
                    count,
                    unit,
                    has_gaps: false,
                    has_boards,
                    ..plan
                });
            }
        }
        let Run { results, .. } = run(&placements, &plans, 7);
        let mut periods = results.iter().flat_map(|result| result.chunks(8 * calls::PERIOD));
        let first = periods.next().unwrap();
        assert!(periods.all(|period| period == first), "the sums of {ranks} ranks differ");
    }
}
