//! The algorithms that run within a team, or straight on messages.
//!
//! This module is compiled twice. In `resumable` its functions are the `async fn`s that they are written as. In
//! `blocking` the attribute `schedule` strips every `async` and `await`, since a future keeps its variables in memory,
//! which would make a short call a sixth slower.

mod barrier;
mod broadcast;
mod direct;
mod reduce;
mod scan;
mod slices;
mod transfer;

pub use barrier::*;
pub use broadcast::*;
pub use direct::*;
pub use reduce::*;
pub use slices::reduce_scatter;
pub use transfer::*;

use super::{schedule, wait};
use crate::data::Combine;
use crate::fault::Result;
use crate::layout::Shape;
use crate::reduction::Goal;
use crate::steps::Steps;
use crate::values::Values;

/// Runs the reduction of `values` towards `goal`.
#[schedule]
#[inline(always)]
pub async fn reduction<C: Combine>(
    steps: &mut impl Steps,
    team: &Shape,
    values: Values<'_, C>,
    goal: &Goal,
) -> Result {
    match goal {
        Goal::Whole(root) => reduce(steps, team, values, *root).await,
        Goal::Prefix { is_inclusive } => scan::scan(steps, team, values, *is_inclusive).await,
        Goal::Scattered(shares) => {
            let combiner = &{ *values.combiner };
            reduce_scatter(steps, team, Values { combiner, ..values }, shares.ranges()).await
        }
    }
}
