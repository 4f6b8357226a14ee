//! Turns the arguments of an MPI call into this rank's part of a collective.
//!
//! For most calls, Open MPI returns early on a rank whose count is 0. Another rank may describe the same empty call by
//! an empty datatype, and does get here. So an empty call is described by `None`, and is neither run nor counted.

use opal::collectives::topology::Edges;
use schedules::{Block, Call, CallKind, Combine, Goal, Layout, Pattern, Reduction, Shares};

use super::state::{Target, coll};
use crate::buffer::Buffer;
use crate::coll::Collective;
use crate::combiner::Combiner;

pub type Description = Option<(Call, Collective)>;

/// The call that is being described. Where a method takes a function of a rank or an edge, that gives its block.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub kind: CallKind,
    pub target: Target<'a>,
    pub layout: &'a Layout,
}

impl Caller<'_> {
    #[inline(always)]
    pub fn barrier(self) -> Description {
        Some((Call::of(self.kind, None), Collective::Barrier))
    }

    #[inline(always)]
    pub fn broadcast(self, buffer: Buffer, root: usize) -> Description {
        (buffer.packed_len() > 0 && self.layout.size() > 1).then(|| {
            (
                Call::of(self.kind, Some(root)),
                Collective::Broadcast { buffer, root, is_announced: false },
            )
        })
    }

    /// A gather to `root`, or an allgather if there is none.
    #[inline(always)]
    pub fn gather(
        self,
        send: Buffer,
        receives: impl Fn(usize) -> Buffer,
        root: Option<usize>,
    ) -> Description {
        let (own, given) = (self.layout.rank(), send.unless_in_place());
        let data = given.unwrap_or_else(|| receives(own));
        let is_empty = match self.kind {
            CallKind::Gatherv => false,
            CallKind::Allgatherv => {
                (0..self.layout.size()).all(|rank| receives(rank).packed_len() == 0)
            }
            _ => data.packed_len() == 0,
        };
        (!is_empty).then_some(())?;
        let mut transfer = coll().transfer(Pattern::Gather(root));
        if root != Some(own) {
            transfer.sends.push((own, data));
        }
        if root.is_none_or(|root| root == own) {
            transfer.own = given.map(|data| (data, receives(own)));
            transfer
                .receives
                .extend(self.layout.others_in_turn().map(|rank| (rank, receives(rank))));
        }
        Some((Call::of(self.kind, root), Collective::Transfer(transfer)))
    }

    #[inline(always)]
    pub fn scatter(
        self,
        sends: impl Fn(usize) -> Buffer,
        receive: Buffer,
        root: usize,
    ) -> Description {
        let given = receive.unless_in_place();
        if self.kind == CallKind::Scatter && given.unwrap_or_else(|| sends(root)).packed_len() == 0
        {
            return None;
        }
        let mut transfer = coll().transfer(Pattern::Personal);
        if root == self.layout.rank() {
            transfer.own = given.map(|place| (sends(root), place));
            transfer.sends.extend(self.layout.others().map(|rank| (rank, sends(rank))));
        } else {
            transfer.receives.push((root, receive));
        }
        Some((Call::of(self.kind, Some(root)), Collective::Transfer(transfer)))
    }

    /// An all-to-all. With `MPI_IN_PLACE` there are no `sends`, and the data to send is in `receives`.
    #[inline(always)]
    pub fn exchange(
        self,
        sends: Option<impl Fn(usize) -> Buffer>,
        receives: impl Fn(usize) -> Buffer,
    ) -> Description {
        let own = self.layout.rank();
        if self.kind == CallKind::Alltoall && receives(own).packed_len() == 0 {
            return None;
        }
        let mut transfer =
            coll().transfer(if sends.is_some() { Pattern::Personal } else { Pattern::InPlace });
        let send = |rank| sends.as_ref().map_or_else(|| receives(rank), |sends| sends(rank));
        transfer.own = sends.as_ref().map(|sends| (sends(own), receives(own)));
        transfer.sends.extend(self.layout.others().map(|rank| (rank, send(rank))));
        transfer.receives.extend(self.layout.others_in_turn().map(|rank| (rank, receives(rank))));
        Some((Call::of(self.kind, None), Collective::Transfer(transfer)))
    }

    /// A neighbourhood collective. `sends` and `receives` take the index of an edge's block.
    #[inline(always)]
    pub fn neighbours(
        self,
        sends: impl Fn(usize) -> Buffer,
        receives: impl Fn(usize) -> Buffer,
    ) -> Description {
        let (Edges { sources, destinations }, mut transfer) =
            (self.target.edges(), coll().transfer(Pattern::Neighbours));
        transfer.sends.extend(destinations.iter().map(|edge| (edge.rank, sends(edge.block))));
        transfer.receives.extend(sources.iter().map(|edge| (edge.rank, receives(edge.block))));
        Some((Call::of(self.kind, None), Collective::Transfer(transfer)))
    }

    /// A reduction of `input`, of which this rank gets `result`.
    #[inline(always)]
    fn reduction(
        self,
        combiner: Combiner,
        input: Buffer,
        result: Buffer,
        goal: Goal,
    ) -> Description {
        let root = if let Goal::Whole(root) = goal { root } else { None };
        let (operation, len) = (Some(combiner.operation()), input.packed_len());
        let call = Call { operation, len, ..Call::of(self.kind, root) };
        (len > 0)
            .then_some((call, Collective::Reduction(Reduction { combiner, input, result, goal })))
    }

    /// A reduce, an allreduce or a scan. `buffers` are for the input and the result, and have the same count.
    #[inline(always)]
    pub fn reduce(
        self,
        combiner: Combiner,
        [input, result]: [Buffer; 2],
        goal: Goal,
    ) -> Description {
        let has_result = match goal {
            Goal::Whole(Some(root)) => root == self.layout.rank(),
            Goal::Prefix { is_inclusive } => is_inclusive || self.layout.rank() > 0,
            _ => true,
        };
        let input = input.unless_in_place().unwrap_or(result);
        self.reduction(combiner, input, if has_result { result } else { result.block(0, 0) }, goal)
    }

    /// A reduce-scatter in which each rank gets `count_of(rank)` elements.
    #[inline(always)]
    pub fn reduce_scatter(
        self,
        combiner: Combiner,
        [input, result]: [Buffer; 2],
        count_of: impl Fn(usize) -> usize,
    ) -> Description {
        let (ranks, unit) = (self.layout.size(), combiner.unit());
        let shares = match self.kind {
            CallKind::ReduceScatterBlock => Shares::Even(count_of(0) * unit),
            _ => Shares::of_lengths((0..ranks).map(|rank| count_of(rank) * unit)),
        };
        let input =
            input.unless_in_place().unwrap_or(result).block(0, (0..ranks).map(&count_of).sum());
        self.reduction(
            combiner,
            input,
            result.block(0, count_of(self.layout.rank())),
            Goal::Scattered(shares),
        )
    }
}
