//! Reductions of IEEE's floats of 16 bits, which few processors can add or multiply.
//!
//! The elements are widened to `f32`, and the result is narrowed again. An `f32` has more than twice their precision, so
//! that gives the correctly rounded result.

use std::array::from_fn;

use half::f16;
use half::slice::HalfFloatSliceExt;
use shm::{Sink, Source};
use zerocopy::IntoBytes;

use crate::op::Op;

/// How many elements are widened at a time, which fill one AVX register.
const LANES: usize = 8;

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

fn by_blocks(
    mut cells: Sink<'_>,
    mut inputs: [Source<'_>; 2],
    new: impl Fn(f32, f32) -> f32 + Copy,
) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        let len = cells.len() - cells.len() % size_of::<[f16; LANES]>();
        #[allow(unsafe_code)]
        // SAFETY: the condition above detected F16C, which `with_f16c` is compiled for.
        unsafe {
            with_f16c(cells.skip(len), inputs.each_mut().map(|input| input.skip(len)), new);
        }
    }
    while let count @ 1.. = LANES.min(cells.len() / size_of::<f16>()) {
        let (mut narrow, len) = ([f16::ZERO; LANES], count * size_of::<f16>());
        let [values, operands] = inputs.each_mut().map(|input| {
            let mut wide = [0.0; LANES];
            Sink::from(narrow.as_mut_bytes()).put(input.skip(len));
            narrow.convert_to_f32_slice(&mut wide);
            wide
        });
        narrow.convert_from_f32_slice(&from_fn::<_, LANES, _>(|at| new(values[at], operands[at])));
        cells.put(narrow.as_bytes()[..len].into());
    }
}

/// The loop of [`by_blocks`] for whole blocks, with the conversions inline. `half` makes a call for each, which takes
/// several times as long as all the rest.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "f16c")]
fn with_f16c(
    mut cells: Sink<'_>,
    [mut old, mut operands]: [Source<'_>; 2],
    new: impl Fn(f32, f32) -> f32,
) {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use zerocopy::transmute;

    const LEN: usize = size_of::<[f16; LANES]>();
    let widen = |bytes: Source<'_>| -> [f32; LANES] {
        let mut narrow = [0_u8; LEN];
        Sink::from(&mut narrow[..]).put(bytes);
        transmute!(_mm256_cvtph_ps(transmute!(narrow)))
    };
    // The three lengths are always equal. Testing that lets the compiler drop the bounds checks in the loop.
    while cells.len() >= LEN && old.len() == cells.len() && operands.len() == cells.len() {
        let (values, given) = (widen(old.skip(LEN)), widen(operands.skip(LEN)));
        let wide: [f32; LANES] = from_fn(|at| new(values[at], given[at]));
        cells.put_value(&_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(transmute!(wide)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `cell` is the float nearest to `exact`, and the even one if two are as near.
    fn is_rounded(cell: f16, exact: f64) -> bool {
        // From here on, a value rounds to infinity.
        if exact.is_nan() || exact.abs() >= 65520.0 {
            return cell.to_f64() == exact * f64::INFINITY || (cell.is_nan() && exact.is_nan());
        }
        let (bits, error) = (cell.to_bits(), |bits| (f16::from_bits(bits).to_f64() - exact).abs());
        let is_better =
            |other| error(other) < error(bits) || (error(other) == error(bits) && bits % 2 == 1);
        cell.is_finite() && !is_better(bits.wrapping_add(1)) && !is_better(bits.wrapping_sub(1))
    }

    /// Sums and products of two such floats are exact as `f64`.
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
                let exact = model(old.to_f64(), operand.to_f64());
                assert!(
                    is_rounded(*cell, exact),
                    "{op:?} of {old} and {operand} is {cell}, not {exact}"
                );
            }
        }
    }
}
