//! `MPI_Reduce` and `MPI_Allreduce` within a team.
//!
//! Every algorithm for these, and for a reduce-scatter, combines an element in the same order: a member's own value,
//! then each child's subtree in turn, and at the top each root's subtree in turn. A floating-point result therefore
//! does not depend on the length or the root.

use policy::Flow;
use shm::LINE;

use super::slices::reduce_by_slices;
use super::{schedule, wait};
use crate::data::Combine;
use crate::fault::Result;
use crate::fold::{Fold, copy_from};
use crate::layout::Shape;
use crate::scratch::Scratch;
use crate::steps::{Delivery, Split, Steps, arrival, arrivals, end, publish_bytes};
use crate::values::Values;

/// Reduces `values` to the member `root`, or to all if there is none.
#[schedule]
#[inline(always)]
pub async fn reduce<C: Combine>(
    steps: &mut impl Steps,
    team: &Shape,
    values: Values<'_, C>,
    root: Option<usize>,
) -> Result {
    if values.input.len() > LINE / 2 {
        // The call gets a copy, so that a short reduction can keep its combiner in registers.
        let combiner = &{ *values.combiner };
        return reduce_long(steps, team, Values { combiner, ..values }, root).await;
    }
    reduce_piece(steps, team, values, root, Delivery::Copy, &mut Scratch::default()).await;
    wait(end(steps)).await
}

/// Goes by slices, or else piece by piece, so that a parent combines one piece while its children publish the next.
#[schedule]
#[inline(never)]
async fn reduce_long<S: Steps, C: Combine>(
    steps: &mut S,
    team: &Shape,
    mut values: Values<'_, C>,
    root: Option<usize>,
) -> Result {
    let combiner = values.combiner;
    if policy::reduces_by_slices(
        values.input.len(),
        team.size(),
        combiner.is_plain(),
        !S::IS_SHARED,
    ) {
        return reduce_by_slices(steps, team, values, root).await;
    }
    let (size, delivery) =
        (values.piece_len::<S>(Flow::new(root.is_none())), values.delivery(steps));
    let mut partial = Scratch::default();
    loop {
        let (input, result) = values.take(size);
        reduce_piece(steps, team, Values { combiner, input, result }, root, delivery, &mut partial)
            .await;
        if values.input.is_empty() {
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}

/// Reduces one piece up the tree in one step. For a reduce, `root` then combines the values of the tree's roots. For an
/// allreduce each of those does so, and a second step passes the result down.
#[schedule]
#[inline(always)]
async fn reduce_piece<C: Combine>(
    steps: &mut impl Steps,
    team: &Shape,
    values: Values<'_, C>,
    root: Option<usize>,
    mut delivery: Delivery,
    partial: &mut Scratch,
) {
    let (own, len, is_in_place) = (team.own, values.input.len(), values.is_in_place());
    let Values { combiner, mut input, mut result } = values;
    let tree = team.tree_for(combiner.is_commutative());
    let (parent, mut cells) = (tree.parent(own), None);
    // A fold may overwrite only its first two values, so any later root sets an input in place aside.
    if tree.children(own).len() > 0
        || (is_in_place && tree.roots.get(1).is_some_and(|second| own > *second))
    {
        wait(arrivals(steps, tree.children(own), len)).await;
        let cells = cells.insert(partial.sink(len));
        let mut fold = Fold::new(combiner, cells.slice(0..len));
        fold.add(input);
        for child in tree.children(own) {
            fold.add_from(steps, child, Split::OneForAll);
        }
        fold.finish();
        // A partial result lies in private memory, so only a leaf's input can go zero-copy.
        (input, delivery) = (cells.as_source(), Delivery::Copy);
    }
    let (reader, is_other) = (parent.or(root), move |member: &usize| *member != own);
    let readers = if reader.is_some() { reader.as_slice() } else { &tree.roots };
    wait(publish_bytes(steps, readers.iter().copied().filter(is_other), input, delivery)).await;
    if root.map_or(parent.is_none(), |root| root == own) {
        wait(arrivals(steps, tree.roots.iter().copied().filter(is_other), len)).await;
        let mut fold = Fold::new(combiner, result.slice(0..len));
        for &writer in &tree.roots {
            if writer == own {
                fold.add(input);
            } else {
                fold.add_from(steps, writer, Split::OneForAll);
            }
        }
        fold.finish();
    }
    if !tree.is_flat() && root.is_none() {
        steps.next_step();
        if let Some(parent) = parent {
            wait(arrival(steps, parent, len)).await;
            copy_from(steps, parent, result.slice(0..len));
        }
        wait(publish_bytes(steps, tree.children(own), result.as_source(), Delivery::Copy)).await;
    }
}
