//! The reductions in which each member combines one slice of all inputs: `MPI_Reduce_scatter`, and a long `MPI_Reduce`
//! or `MPI_Allreduce`, whose arithmetic is then spread over all members.

use std::ops::Range;

use shm::{LINE, Sink, Source};

use super::{schedule, wait};
use crate::data::Combine;
use crate::fault::Result;
use crate::fold::{Fold, copy_from};
use crate::layout::Shape;
use crate::parts::Parts;
use crate::scratch::Scratch;
use crate::steps::{
    Cut, Delivery, Split, Steps, arrival, arrivals, end, publish, publish_bytes, share_in,
};
use crate::tree::Tree;
use crate::values::{Values, window};

/// What a member puts into one step: `of(member)` is the slice that `member` combines. As [`Parts`], it leaves out the
/// slice of the member `own`.
struct Slices<F> {
    of: F,
    own: usize,
    members: usize,
}

impl<'a, F: Fn(usize) -> Source<'a>> Slices<F> {
    fn part(&self, part: usize) -> Source<'a> {
        (self.of)(part + usize::from(part >= self.own))
    }
}

impl<'a, F: Fn(usize) -> Source<'a>> Parts for Slices<F> {
    fn count(&self) -> usize {
        self.members - 1
    }

    fn remaining(&self, part: usize) -> usize {
        self.part(part).len()
    }

    fn address(&self, part: usize) -> u64 {
        self.part(part).as_ptr().expose_provenance() as u64
    }

    fn pack(&mut self, part: usize, mut sink: Sink<'_>) {
        sink.put(self.part(part));
    }

    fn pack_uncached(&mut self, part: usize, mut sink: Sink<'_>) {
        sink.put_uncached(self.part(part));
    }
}

/// The current step's values for the slice of the member `own`, all of which have arrived.
struct Operands<'a, S, C> {
    steps: &'a S,
    tree: &'a Tree,
    combiner: &'a C,
    own: usize,
    own_values: Source<'a>,
}

impl<S: Steps, C: Combine> Operands<'_, S, C> {
    /// Folds the values of `member` and of all its descendants. A subtree that does not come first is reduced by itself
    /// beforehand, which keeps the tree's order.
    fn add_subtree<'a>(&'a self, fold: &mut Fold<'a, C>, member: usize) {
        if !fold.is_empty() && self.tree.children(member).len() > 0 {
            let (len, mut scratch) = (self.own_values.len(), Scratch::default());
            let mut subtree = Fold::new(self.combiner, scratch.sink(len));
            self.add_subtree(&mut subtree, member);
            subtree.finish();
            return fold.add_next(scratch.sink(len).as_source());
        }
        if member == self.own {
            fold.add(self.own_values);
        } else {
            fold.add_from(self.steps, member, Split::OnePerReader);
        }
        self.tree.children(member).for_each(|child| self.add_subtree(fold, child));
    }
}

/// Publishes `slice_of(member)` for each other member, and combines all members' slices for this one into `cells`.
#[schedule]
async fn combine_slice<'a, C: Combine>(
    steps: &mut impl Steps,
    team: &Shape,
    combiner: &C,
    slice_of: impl Fn(usize) -> Source<'a>,
    delivery: Delivery,
    cells: Sink<'_>,
) {
    let (own, own_values) = (team.own, slice_of(team.own));
    let mut slices = Slices { of: slice_of, own, members: team.size() };
    if (0..slices.count()).any(|part| slices.remaining(part) > 0) {
        let cut = Cut { split: Split::OnePerReader, delivery, ..Cut::WHOLE };
        wait(publish(steps, team.others(), &mut slices, cut)).await;
    }
    if !own_values.is_empty() {
        wait(arrivals(steps, team.others_in_turn(), own_values.len())).await;
        let tree = team.tree_for(combiner.is_commutative());
        let operands = Operands { steps, tree, combiner, own, own_values };
        let mut fold = Fold::new(combiner, cells);
        tree.roots.iter().for_each(|root| operands.add_subtree(&mut fold, *root));
        fold.finish();
    }
}

/// Gives each member the reduction of the bytes `block_of(member)` of all inputs. Each step takes the next piece of
/// every block. In place, the result overwrites only bytes that this step or an earlier one has taken.
#[schedule]
#[inline(never)]
pub async fn reduce_scatter<S: Steps, C: Combine>(
    steps: &mut S,
    team: &Shape,
    mut values: Values<'_, C>,
    block_of: impl Fn(usize) -> Range<usize>,
) -> Result {
    let (size, delivery) = (values.whole_elements(share_in::<S>(team)), values.delivery(steps));
    let (is_in_place, mut scratch) = (values.is_in_place(), Scratch::default());
    let longest = (0..team.size()).map(|member| block_of(member).len()).max().unwrap_or(0);
    for done in (0..longest).step_by(size) {
        if done > 0 {
            steps.next_step();
        }
        let slice_of = |member| values.input.slice(window(block_of(member), done, size));
        let len = slice_of(team.own).len();
        let mut result = values.result.skip(len);
        let cells = if is_in_place { scratch.sink(len) } else { result.slice(0..len) };
        combine_slice(steps, team, values.combiner, slice_of, delivery, cells).await;
        if is_in_place {
            result.put(scratch.sink(len).as_source());
        }
    }
    wait(end(steps)).await
}

/// Reduces `values` to the member `root`, or to all if there is none. Each round takes two steps: in the first the
/// members combine a slice each, and in the second they publish those slices of the result.
#[schedule]
#[inline(never)]
pub async fn reduce_by_slices<S: Steps, C: Combine>(
    steps: &mut S,
    team: &Shape,
    mut values: Values<'_, C>,
    root: Option<usize>,
) -> Result {
    let (members, own, mut scratch) = (team.size(), team.own, Scratch::default());
    let even = values.input.len().div_ceil(members).next_multiple_of(LINE);
    let (size, delivery) =
        (values.whole_elements(even.min(share_in::<S>(team))), values.delivery(steps));
    while !values.input.is_empty() {
        let (input, mut result) = values.take(members * size);
        let range_of = |member| window(0..input.len(), member * size, size);
        let (slice_of, len) = (|member| input.slice(range_of(member)), range_of(own).len());
        combine_slice(steps, team, values.combiner, slice_of, delivery, scratch.sink(len)).await;
        steps.next_step();
        let combined = scratch.sink(len);
        let readers =
            team.others().filter(|member| len > 0 && root.is_none_or(|root| root == *member));
        wait(publish_bytes(steps, readers, combined.as_source(), Delivery::Copy)).await;
        if root.is_none_or(|root| root == own) {
            result.slice(range_of(own)).put(combined.as_source());
            let writers = team.others_in_turn().filter(|member| !range_of(*member).is_empty());
            steps.prefetch(writers.clone());
            for writer in writers {
                wait(arrival(steps, writer, size)).await;
                copy_from(steps, writer, result.slice(range_of(writer)));
            }
        }
        steps.next_step();
    }
    wait(end(steps)).await
}
