//! `MPI_Reduce` and `MPI_Allreduce` within a team.
//!
//! Every algorithm for these, and for a reduce-scatter, combines an element in the same order: a member's own value,
//! then each child's subtree in turn, and at the top each root's subtree in turn. A floating-point result therefore
//! does not depend on the length or the root.

use policy::Flow;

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
///
/// Each piece goes up the tree in one step, so that a parent combines one piece while its children publish the next.
/// For a reduce, `root` then combines the values of the tree's roots. For an allreduce each of those does so, and a
/// second step passes the result down.
#[schedule]
#[inline(always)]
pub async fn reduce<S: Steps, C: Combine>(
    steps: &mut S,
    team: &Shape,
    mut values: Values<'_, C>,
    root: Option<usize>,
) -> Result {
    let (combiner, own) = (values.combiner, team.own);
    if S::IS_SHARED
        && policy::reduces_by_slices(values.input.len(), team.size(), combiner.is_plain())
    {
        // The call gets a copy, so that a short reduction can keep its combiner in registers.
        let combiner = &{ *combiner };
        return reduce_by_slices(steps, team, Values { combiner, ..values }, root).await;
    }
    let tree = team.tree_for(combiner.is_commutative());
    let (parent, size) = (tree.parent(own), values.piece_len::<S>(Flow::new(root.is_none())));
    // A fold may overwrite only its first two values, so any later root sets an input in place aside.
    let has_partial = tree.children(own).len() > 0
        || (values.is_in_place() && tree.roots.get(1).is_some_and(|second| own > *second));
    // A partial result lies in private memory, so only a leaf's input can go zero-copy.
    let delivery = if has_partial { Delivery::Copy } else { values.delivery(steps) };
    let (reader, mut partial) = (parent.or(root), Scratch::default());
    let readers = if reader.is_some() { reader.as_slice() } else { &tree.roots };
    let readers = readers.iter().copied().filter(|reader| *reader != own);
    loop {
        let (mut input, mut result) = values.take(size);
        let (len, mut cells) =
            (input.len(), partial.sink(if has_partial { input.len() } else { 0 }));
        if has_partial {
            wait(arrivals(steps, tree.children(own), len)).await;
            let mut fold = Fold::new(combiner, cells.slice(0..len));
            fold.add(input);
            tree.children(own).for_each(|child| fold.add_from(steps, child, Split::OneForAll));
            fold.finish();
            input = cells.as_source();
        }
        wait(publish_bytes(steps, readers.clone(), input, delivery)).await;
        if root.map_or(parent.is_none(), |root| root == own) {
            wait(arrivals(steps, tree.roots.iter().copied().filter(|root| *root != own), len))
                .await;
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
            wait(publish_bytes(steps, tree.children(own), result.as_source(), Delivery::Copy))
                .await;
        }
        if values.input.is_empty() {
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}
