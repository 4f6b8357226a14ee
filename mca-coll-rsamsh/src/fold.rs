//! Adds one rank's values to the partial result of a reduction, within a host or between hosts.

use kernels::Action;
use shm::{Sink, Source};

use crate::error::{MISMATCH, Result};

/// The abort message for a missing kernel. The entry points take only reductions that have one.
pub const NO_KERNEL: &str =
    "rsamsh took a reduction for whose operation and datatype it has no kernel";

/// How one rank's values enter a partial result.
#[derive(Clone, Copy)]
pub struct Fold {
    pub action: Action,
    /// The result is still empty, so the values are copied into it instead of combined with it.
    pub is_first: bool,
}

impl Fold {
    pub fn first(action: Action) -> Self {
        Self { action, is_first: true }
    }

    pub fn next(action: Action) -> Self {
        Self { action, is_first: false }
    }

    /// Copies or combines `values` into `cells`. Different lengths mean that the ranks gave different counts.
    #[inline(always)]
    pub fn add(self, cells: &mut Sink<'_>, values: Source<'_>) -> Result {
        let (len, mut cells) = (values.len(), cells.slice(0..cells.len()));
        if len != cells.len() {
            return Err(MISMATCH);
        }
        if self.is_first {
            cells.put(values);
        } else {
            self.action.apply(cells, (0..len).into(), [values; 2]).expect(NO_KERNEL);
        }
        Ok(())
    }
}
