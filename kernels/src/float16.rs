//! Reductions of IEEE's floats of 16 bits, which few processors can add or multiply.
//!
//! The elements are widened to `f32` a block at a time, with the processor's vector conversions, and the result is
//! narrowed again. An `f32` has more than twice their precision, so that gives the correctly rounded result.

use half::f16;
use half::slice::HalfFloatSliceExt;
use shm::{Sink, Source, vectorised};
use zerocopy::IntoBytes;

use crate::op::Op;

/// How many elements are widened at a time. The copies then stay in the first-level cache.
const BLOCK: usize = 512;

/// A sum, a product, a minimum or a maximum of 16-bit floats.
#[derive(Clone, Copy)]
pub struct Float16Action(Op);

impl Float16Action {
    pub fn new(op: Op) -> Option<Self> {
        matches!(op, Op::Sum | Op::Product | Op::Min | Op::Max).then_some(Self(op))
    }

    /// Stores `old op operands` in `cells`. Either input may be `cells` itself.
    pub fn combine(self, cells: Sink<'_>, old: Source<'_>, operands: Source<'_>) {
        match self.0 {
            Op::Sum => by_blocks(cells, [old, operands], |old, operand| old + operand),
            Op::Product => by_blocks(cells, [old, operands], |old, operand| old * operand),
            Op::Min => {
                by_blocks(cells, [old, operands], |old, new| if new < old { new } else { old })
            }
            _ => by_blocks(cells, [old, operands], |old, new| if new > old { new } else { old }),
        }
    }
}

fn by_blocks(mut cells: Sink<'_>, mut inputs: [Source<'_>; 2], new: impl Fn(f32, f32) -> f32) {
    let (mut narrow, mut wide) = ([f16::ZERO; BLOCK], [[0.0; BLOCK]; 2]);
    while let count @ 1.. = BLOCK.min(cells.len() / size_of::<f16>()) {
        let narrow = &mut narrow[..count];
        for (input, wide) in inputs.iter_mut().zip(&mut wide) {
            Sink::from(narrow.as_mut_bytes()).put(input.skip(count * size_of::<f16>()));
            narrow.convert_to_f32_slice(&mut wide[..count]);
        }
        let [values, operands] = &mut wide;
        vectorised(
            #[inline(always)]
            || {
                for (value, operand) in values[..count].iter_mut().zip(&operands[..count]) {
                    *value = new(*value, *operand);
                }
            },
        );
        narrow.convert_from_f32_slice(&values[..count]);
        cells.put(narrow.as_bytes().into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sums and products of two such floats are exact as `f64`, so narrowing those rounds only once.
    #[test]
    fn every_value_is_combined_and_rounded_as_by_exact_arithmetic() {
        let old = Vec::from_iter((1..=u16::MAX).map(f16::from_bits));
        let operands =
            Vec::from_iter((1..=u16::MAX).map(|at| f16::from_bits(at.wrapping_mul(40_503))));
        type Model = fn(f64, f64) -> f64;
        let models: [(Op, Model); 4] = [
            (Op::Sum, |old, new| old + new),
            (Op::Product, |old, new| old * new),
            (Op::Min, |old, new| if new < old { new } else { old }),
            (Op::Max, |old, new| if new > old { new } else { old }),
        ];
        for (op, model) in models {
            let mut cells = old.clone();
            let mut sink = Sink::from(cells.as_mut_bytes());
            let (sink, source) = sink.with_source();
            Float16Action::new(op).unwrap().combine(sink, source, operands.as_bytes().into());
            for ((cell, old), operand) in cells.iter().zip(&old).zip(&operands) {
                let wanted = f16::from_f64_const(model(old.to_f64(), operand.to_f64()));
                let is_right =
                    cell.to_bits() == wanted.to_bits() || (cell.is_nan() && wanted.is_nan());
                assert!(is_right, "{op:?} of {old} and {operand} is {cell}, not {wanted}");
            }
        }
    }
}
