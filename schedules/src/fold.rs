//! Combines the values of several members from left to right.

use shm::{Sink, Source};

use crate::data::Combine;
use crate::steps::{Split, Steps, check_length};

/// A partial result. The first two values are combined straight into the cells, since one pass lets the cache misses of
/// both inputs and of the result overlap. So either of those two may be the cells themselves.
pub struct Fold<'a, C> {
    combiner: &'a C,
    cells: Sink<'a>,
    /// The first values, until the second come.
    first: Option<Source<'a>>,
    is_empty: bool,
}

impl<'a, C: Combine> Fold<'a, C> {
    #[inline(always)]
    pub fn new(combiner: &'a C, cells: Sink<'a>) -> Self {
        Self { combiner, cells, first: None, is_empty: true }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    #[inline(always)]
    pub fn add(&mut self, values: Source<'a>) {
        if std::mem::replace(&mut self.is_empty, false) {
            self.first = Some(values);
        } else {
            self.add_next(values);
        }
    }

    /// Like [`Self::add`] for a fold that is not empty, which need not keep `values`.
    #[inline(always)]
    pub fn add_next(&mut self, values: Source<'_>) {
        let (cells, so_far) = self.cells.with_source();
        self.combiner.combine(cells, self.first.take().unwrap_or(so_far), values);
    }

    /// Adds this member's piece of the current step of `writer`, unless a mismatch has spoilt it.
    #[inline(always)]
    pub fn add_from(&mut self, steps: &'a impl Steps, writer: usize, split: Split) {
        let piece = steps.piece(writer, split);
        if check_length(steps, writer, piece, self.cells.len()) {
            self.add(piece.bytes);
        }
    }

    /// Leaves the result in the cells.
    #[inline(always)]
    pub fn finish(mut self) {
        if let Some(first) = self.first.filter(|first| first.as_ptr() != self.cells.as_ptr()) {
            self.cells.put(first);
        }
    }
}

/// Copies this member's piece of the current step of `writer`, which must fill `cells`.
#[inline(always)]
pub fn copy_from(steps: &impl Steps, writer: usize, mut cells: Sink<'_>) {
    let piece = steps.piece(writer, Split::OneForAll);
    if check_length(steps, writer, piece, cells.len()) {
        cells.put(piece.bytes);
    }
}
