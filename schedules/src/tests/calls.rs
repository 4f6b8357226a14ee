//! Random calls, and the plain model of what each rank must get from them.

use std::cell::OnceCell;
use std::ops::Range;

use fastrand::Rng;
use zerocopy::IntoBytes;

use super::data::{Operation, Strided};
use crate::{
    Block, CallKind, Collective, Goal, Mode, Pattern, Reduction, Shares, Transfer, Unpack,
};

/// The values of [`Arithmetic::Rounding`] repeat after this many words.
pub const PERIOD: usize = 3;
/// What memory holds where nothing may be written.
const UNTOUCHED: u8 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Sum,
    /// Composes the maps `x -> a * x + b`, with `a` and `b` in the halves of a word. That does not commute.
    Composition,
    /// A sum of floats, whose result depends on the order, so that the model does not know it.
    Rounding,
}

impl Arithmetic {
    pub fn apply(self, mut left: Vec<u8>, right: &[u8]) -> Vec<u8> {
        for (left, right) in left.as_chunks_mut().0.iter_mut().zip(right.as_chunks().0) {
            let (one, other) = (u64::from_ne_bytes(*left), u64::from_ne_bytes(*right));
            let (factor, term) = ((one >> 32) * (other >> 32), (one >> 32) * (other & 0xffff_ffff));
            *left = u64::to_ne_bytes(match self {
                Self::Sum => one.wrapping_add(other),
                Self::Composition => factor << 32 | term.wrapping_add(one) & 0xffff_ffff,
                Self::Rounding => (f64::from_bits(one) + f64::from_bits(other)).to_bits(),
            });
        }
        left
    }
}

/// One call, as all ranks know it.
pub struct Plan {
    pub kind: CallKind,
    pub ranks: usize,
    pub root: usize,
    pub mode: Mode,
    pub has_boards: bool,
    pub is_in_place: bool,
    /// Every third rank keeps its data with gaps, and the operation is then not one on plain numbers.
    pub has_gaps: bool,
    pub arithmetic: Arithmetic,
    /// The bytes of an element, and the elements of a block.
    pub unit: usize,
    pub count: usize,
    pub salt: u64,
    /// For each rank, the reduction of the inputs up to its own.
    pub prefixes: OnceCell<Vec<Vec<u8>>>,
}

impl Plan {
    pub fn random(rng: &mut Rng, ranks: usize, most: usize) -> Self {
        let kind = *rng.choice(CallKind::ALL).unwrap();
        Self::of_kind(rng, kind, ranks, most)
    }

    /// A call of `kind` in which a rank's blocks have up to about `most` bytes together.
    pub fn of_kind(rng: &mut Rng, kind: CallKind, ranks: usize, most: usize) -> Self {
        use CallKind::*;
        let most = if matches!(kind, Bcast | Reduce | Allreduce | Scan | Exscan) {
            most
        } else {
            most / ranks
        };
        let has_gaps = rng.bool();
        let unit = if has_gaps {
            rng.choice([8, 24, 200, 70_000]).filter(|unit| *unit <= most)
        } else {
            None
        };
        let (unit, shift) = (unit.unwrap_or(8), rng.choice([0, 0, 2, 7]).unwrap());
        Self {
            kind,
            ranks,
            root: rng.usize(..ranks),
            mode: if rng.bool() { Mode::Blocking } else { Mode::Resumed },
            has_boards: rng.u8(..3) > 0,
            is_in_place: rng.bool(),
            has_gaps,
            arithmetic: if rng.bool() { Arithmetic::Sum } else { Arithmetic::Composition },
            unit,
            count: 1 + rng.usize(..=(most >> shift) / unit),
            salt: rng.u64(..),
            prefixes: OnceCell::new(),
        }
    }

    fn rng(&self, from: usize, to: usize) -> Rng {
        Rng::with_seed(self.salt ^ (from << 20 | to) as u64)
    }

    /// The length of the block between two ranks, which is the same both ways. In the `v` and `w` calls some are empty.
    fn len(&self, from: usize, to: usize) -> usize {
        use CallKind::*;
        let is_even = !matches!(
            self.kind,
            Gatherv | Scatterv | Allgatherv | Alltoallv | Alltoallw | ReduceScatter
        );
        let halves = if is_even || from + to == 0 {
            2
        } else {
            self.rng(from.min(to), from.max(to)).usize(..4)
        };
        self.count * halves / 2 * self.unit
    }

    /// The `len` bytes that `from` has for `to`.
    fn bytes(&self, from: usize, to: usize, len: usize) -> Vec<u8> {
        let (first, step) = (self.rng(from, to).u64(..), self.salt | 1);
        let word = |at: usize| match self.arithmetic {
            Arithmetic::Rounding => (1.0 / (3 + from * PERIOD + at % PERIOD) as f64).to_bits(),
            _ => step.wrapping_mul(at as u64).wrapping_add(first) | 1 << 32,
        };
        Vec::from_iter((0..len / 8).map(word)).as_bytes().to_vec()
    }

    /// The ends of the edges that leave `rank`, in a graph with loops and with twins.
    fn destinations(&self, rank: usize) -> Vec<usize> {
        let mut rng = self.rng(rank, usize::from(u16::MAX));
        (0..rng.usize(..5)).map(|_| (rank + rng.usize(..4)) % self.ranks).collect()
    }
}

/// One rank's memory for a call.
#[derive(Default)]
pub struct Part {
    /// Each buffer, and what all its bytes must be afterwards if the model knows that.
    buffers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    gap: usize,
    unit: usize,
    result: Option<Strided>,
}

impl Part {
    /// A new buffer that holds `before`, and in which `after` must overwrite the start.
    fn buffer(&mut self, before: &[u8], after: Option<&[u8]>) -> Strided {
        let (unit, gap) = (self.unit, self.gap);
        let block = |memory: &mut Vec<u8>| Strided {
            start: memory.as_mut_ptr(),
            from: 0,
            to: before.len(),
            unit,
            gap,
        };
        let mut memory = vec![UNTOUCHED; before.len() / unit * (unit + gap) + 8];
        block(&mut memory).unpack(before.into());
        let mut wanted = memory.clone();
        after.inspect(|after| block(&mut wanted).unpack((*after).into()));
        let block = block(&mut memory);
        self.buffers.push((memory, after.map(|_| wanted)));
        block
    }

    fn input(&mut self, bytes: &[u8]) -> Strided {
        self.buffer(bytes, Some(&[]))
    }

    fn output(&mut self, bytes: &[u8]) -> Strided {
        self.buffer(&vec![0; bytes.len()], Some(bytes))
    }

    pub fn new(plan: &Plan, rank: usize) -> (Collective<Strided, Operation>, Self) {
        use CallKind::*;
        let gap = if plan.has_gaps && rank % 3 == 1 { 5 } else { 0 };
        let mut part = Self { gap, unit: plan.unit, ..Self::default() };
        let collective = match plan.kind {
            Barrier => Collective::Barrier,
            Bcast => {
                let bytes = plan.bytes(plan.root, 0, plan.len(0, 0));
                let buffer =
                    if rank == plan.root { part.input(&bytes) } else { part.output(&bytes) };
                Collective::Broadcast { buffer, root: plan.root, is_announced: false }
            }
            Reduce | Allreduce | Scan | Exscan | ReduceScatter | ReduceScatterBlock => {
                Collective::Reduction(part.reduction(plan, rank))
            }
            _ => Collective::Transfer(Box::new(part.transfer(plan, rank))),
        };
        (collective, part)
    }

    fn reduction(&mut self, plan: &Plan, rank: usize) -> Reduction<Strided, Operation> {
        let (last, mut whole) = (plan.ranks - 1, 0..plan.len(0, 0));
        let (goal, through, range): (_, _, Range<usize>) = match plan.kind {
            CallKind::Allreduce => (Goal::Whole(None), last, whole.clone()),
            CallKind::Reduce => {
                (Goal::Whole(Some(plan.root)), last, 0..whole.end * usize::from(rank == plan.root))
            }
            CallKind::Scan => (Goal::Prefix { is_inclusive: true }, rank, whole.clone()),
            CallKind::Exscan => {
                (Goal::Prefix { is_inclusive: false }, rank.max(1) - 1, 0..whole.end * rank.min(1))
            }
            kind => {
                let uneven = Shares::of_lengths((0..plan.ranks).map(|rank| plan.len(rank, 0)));
                let shares =
                    if kind == CallKind::ReduceScatter { uneven } else { Shares::Even(whole.end) };
                whole.end = shares.range(last).end;
                let range = shares.range(rank);
                (Goal::Scattered(shares), last, range)
            }
        };
        let prefixes = plan.prefixes.get_or_init(|| {
            let mut prefixes = vec![plan.bytes(0, 0, whole.end)];
            for rank in 1..plan.ranks {
                prefixes.push(
                    plan.arithmetic
                        .apply(prefixes[rank - 1].clone(), &plan.bytes(rank, 0, whole.end)),
                );
            }
            prefixes
        });
        let (own, len) = (plan.bytes(rank, 0, whole.end), range.len());
        let wanted =
            Some(&prefixes[through][range]).filter(|_| plan.arithmetic != Arithmetic::Rounding);
        let (input, result) = if plan.is_in_place {
            let both = self.buffer(&own, wanted);
            (both, both.part(0..len))
        } else {
            (self.input(&own), self.buffer(&vec![0; len], wanted))
        };
        self.result = Some(result);
        let combiner =
            Operation { arithmetic: plan.arithmetic, unit: plan.unit, is_plain: !plan.has_gaps };
        Reduction { combiner, input, result, goal }
    }

    fn transfer(&mut self, plan: &Plan, rank: usize) -> Transfer<Strided> {
        use CallKind::*;
        let (mut transfer, others) =
            (Transfer::default(), (0..plan.ranks).filter(|other| *other != rank));
        let block = |from, to| plan.bytes(from, to, plan.len(from, to));
        match plan.kind {
            Gather | Gatherv | Allgather | Allgatherv => {
                let root = matches!(plan.kind, Gather | Gatherv).then_some(plan.root);
                let own = self.input(&block(rank, 0));
                transfer.pattern = Pattern::Gather(root);
                transfer.sends.extend((root != Some(rank)).then_some((rank, own)));
                if root.is_none_or(|root| root == rank) {
                    transfer.own = (!plan.is_in_place).then(|| (own, self.output(&block(rank, 0))));
                    transfer
                        .receives
                        .extend(others.map(|from| (from, self.output(&block(from, 0)))));
                }
            }
            Scatter | Scatterv if rank != plan.root => {
                transfer.receives.push((plan.root, self.output(&block(plan.root, rank))));
            }
            Alltoall | Alltoallv | Alltoallw if plan.is_in_place => {
                transfer.pattern = Pattern::InPlace;
                transfer.sends.extend(
                    others.map(|to| (to, self.buffer(&block(rank, to), Some(&block(to, rank))))),
                );
                transfer.receives = transfer.sends.clone();
            }
            Scatter | Scatterv | Alltoall | Alltoallv | Alltoallw => {
                transfer.own =
                    Some((self.input(&block(rank, rank)), self.output(&block(rank, rank))));
                transfer.sends.extend(others.clone().map(|to| (to, self.input(&block(rank, to)))));
                let writers = others.filter(|_| !matches!(plan.kind, Scatter | Scatterv));
                transfer
                    .receives
                    .extend(writers.map(|from| (from, self.output(&block(from, rank)))));
            }
            _ => {
                transfer.pattern = Pattern::Neighbours;
                let edges = |from| plan.destinations(from).into_iter().enumerate();
                transfer
                    .sends
                    .extend(edges(rank).map(|(edge, to)| (to, self.input(&block(rank, edge)))));
                for from in 0..plan.ranks {
                    let own = edges(from).filter(|(_, to)| *to == rank);
                    transfer
                        .receives
                        .extend(own.map(|(edge, _)| (from, self.output(&block(from, edge)))));
                }
            }
        }
        transfer
    }

    /// Compares every buffer with the model, and then spoils it, as a program may. Returns a reduction's result.
    pub fn check(mut self, plan: &Plan, rank: usize) -> Vec<u8> {
        let result = self.result.map(Strided::to_vec).unwrap_or_default();
        for (memory, wanted) in &mut self.buffers {
            let Plan { kind, ranks, count, unit, is_in_place, has_boards, .. } = plan;
            assert!(
                wanted.iter().all(|wanted| wanted == memory),
                "rank {rank} of {ranks} is wrong after {kind:?} of {count} x {unit} bytes, in place {is_in_place}, \
                 with boards {has_boards}"
            );
            memory.fill(0);
        }
        result
    }
}
