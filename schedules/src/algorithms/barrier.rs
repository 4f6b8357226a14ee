//! `MPI_Barrier` within a team. Its steps carry no data.

use shm::Source;

use super::{schedule, wait};
use crate::fault::Result;
use crate::layout::Shape;
use crate::steps::{Delivery, Steps, arrivals, end, publish_bytes};

/// In the first step, each member waits for its children and then signals its parent, and the roots of the tree
/// wait for each other. If the tree has more than its roots, a second step releases the members from the roots
/// down.
#[schedule]
#[inline(always)]
pub async fn barrier(steps: &mut impl Steps, team: &Shape) -> Result {
    let (tree, own) = (team.tree(), team.own);
    wait(arrivals(steps, tree.children(own), 0)).await;
    wait(publish_bytes(steps, tree.above(own), Source::EMPTY, Delivery::Copy)).await;
    if tree.parent(own).is_none() {
        wait(arrivals(steps, tree.above(own), 0)).await;
    }
    if !tree.is_flat() {
        steps.next_step();
        wait(arrivals(steps, tree.parent(own).into_iter(), 0)).await;
        wait(publish_bytes(steps, tree.children(own), Source::EMPTY, Delivery::Copy)).await;
    }
    wait(end(steps)).await
}
