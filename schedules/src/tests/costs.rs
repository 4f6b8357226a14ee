//! Counts what lies on the longest path of each algorithm in shared memory. docs/performance.md quotes these counts, so
//! change both together.

use fastrand::Rng;

use super::calls::{Arithmetic, Plan};
use super::{Cost, machine, run};
use crate::CallKind::{self, *};
use crate::Mode;

const RANKS: [usize; 4] = [2, 8, 64, 256];

/// The cost of a call in which each rank's longest buffer has `len` bytes, or at least a word for each block.
fn cost(kind: CallKind, ranks: usize, len: usize) -> Cost {
    let blocks =
        if matches!(kind, Barrier | Bcast | Reduce | Allreduce | Scan) { 1 } else { ranks };
    let plan = Plan {
        root: 0,
        mode: Mode::Blocking,
        has_boards: true,
        is_in_place: false,
        has_gaps: false,
        arithmetic: Arithmetic::Sum,
        unit: 8,
        count: (len / blocks / 8).max(1),
        ..Plan::of_kind(&mut Rng::with_seed(0), kind, ranks, 0)
    };
    run(&machine(ranks, false), &[plan], 0).cost
}

#[test]
fn short_calls_take_these_transfers_of_cache_lines() {
    let table = [
        (Barrier, [2, 8, 18, 24]),
        (Bcast, [2, 2, 6, 8]),
        (Reduce, [2, 8, 14, 18]),
        (Allreduce, [2, 8, 18, 24]),
        (Scan, [2, 8, 64, 256]),
        (ReduceScatterBlock, [2, 8, 64, 256]),
        (Gather, [2, 8, 64, 256]),
        (Scatter, [2, 2, 2, 2]),
        (Allgather, [2, 8, 64, 256]),
        (Alltoall, [2, 8, 64, 256]),
    ];
    assert_eq!(
        table.map(|(kind, _)| (kind, RANKS.map(|ranks| cost(kind, ranks, 8).transfers))),
        table
    );
}

#[test]
fn calls_on_1_mib_copy_this_many_kib() {
    let table = [
        (Bcast, [1152, 1152, 2560, 2816]),
        (Reduce, [1152, 2824, 3040, 3064]),
        (Allreduce, [2048, 2830, 3040, 3064]),
        (Scan, [1152, 3584, 4032, 4080]),
        (ReduceScatterBlock, [1024, 1792, 2016, 2040]),
        (Gather, [640, 960, 1024, 1024]),
        (Scatter, [640, 912, 1010, 1022]),
        (Allgather, [1024, 1024, 1024, 1024]),
        (Alltoall, [1024, 1792, 2016, 2040]),
    ];
    assert_eq!(
        table.map(|(kind, _)| (kind, RANKS.map(|ranks| cost(kind, ranks, 1 << 20).bytes >> 10))),
        table
    );
}
