//! The packed values on which the algorithms of a reduction work.

use std::ops::Range;

use policy::{Chunks, Flow, tuning};
use shm::{Sink, Source};

use crate::data::Combine;
use crate::parts::Piece;
use crate::steps::{Delivery, Steps};

/// One member's packed values for a reduction.
pub struct Values<'a, C> {
    pub combiner: &'a C,
    pub input: Source<'a>,
    /// The place for the result. It is empty on a member that gets none, and starts where `input` does with
    /// `MPI_IN_PLACE`.
    pub result: Sink<'a>,
}

impl<'a, C: Combine> Values<'a, C> {
    pub fn is_in_place(&self) -> bool {
        self.input.as_ptr() == self.result.as_ptr()
    }

    /// How the input is published. In place it is never zero-copy, since the result would overwrite it while the others
    /// read it.
    #[inline(always)]
    pub fn delivery(&self, steps: &impl Steps) -> Delivery {
        if self.is_in_place() {
            Delivery::Copy
        } else {
            steps.delivery_for(&Piece::last(self.input))
        }
    }

    /// The whole elements that fit `len` bytes, or else one element.
    #[inline(always)]
    pub fn whole_elements(&self, len: usize) -> usize {
        let unit = self.combiner.unit();
        if unit.is_power_of_two() { len & !(unit - 1) } else { len / unit * unit }.max(unit)
    }

    /// The length of the pieces in which the input goes through `S`. Only plain numbers are cut finer than need be: some
    /// programs' operations count on getting a short vector whole, as they do from Open MPI.
    #[inline(always)]
    pub fn piece_len<S: Steps>(&self, flow: Flow) -> usize {
        if !S::IS_SHARED {
            return self.whole_elements(tuning::MESSAGE_PIECE);
        }
        let flow = if self.combiner.is_plain() { flow } else { Flow::Exchange };
        self.whole_elements(Chunks::common_size(self.input.len(), flow))
    }

    /// Splits off the next `len` bytes, or all that remain, of the input and of the result.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> (Source<'a>, Sink<'a>) {
        (self.input.skip(len.min(self.input.len())), self.result.skip(len.min(self.result.len())))
    }
}

/// The part of `range` that starts `done` bytes into it, and has at most `most` bytes.
pub fn window(range: Range<usize>, done: usize, most: usize) -> Range<usize> {
    (range.start + done).min(range.end)..(range.start + done + most).min(range.end)
}
