//! The table of kernels: what each operation does to each family of types. An operation is valid for a type exactly if
//! it has a kernel here.

use std::ops::{BitAnd, BitOr, BitXor};

use crate::long_double::{self, LongDouble};
use crate::loops::{Kernel, block_kernel, pick};
use crate::number::{Integer, Number, Signed};
use crate::op::Op;

/// Makes the [`Kernel`] that sets each element to `$new(old, operand, compare)`.
///
/// SIMD loops take long to compile, so `simd` is true only for operations that programs run over whole arrays. A
/// `conditional` kernel stores nothing to an element that it leaves unchanged.
macro_rules! kernel {
    (conditional, $new:expr) => {
        kernel!(simd: false, conditional: true, $new)
    };
    (simd: $has_simd:expr, $new:expr) => {
        kernel!(simd: $has_simd, conditional: false, $new)
    };
    (simd: $has_simd:expr, conditional: $is_conditional:literal, $new:expr) => {
        block_kernel!(|blocks| {
            // `long double` is computed by calls into C, which SIMD cannot speed up.
            if const { $has_simd && align_of::<T>() < align_of::<LongDouble>() } {
                blocks.by_simd::<T>($new)
            } else {
                blocks.by_elements::<T, $is_conditional>($new)
            }
        })
    };
}

/// Combines `a` and `b` as truth values, as C does: any value but 0 is true, and the result is 0 or 1.
#[inline(always)]
fn logical<T: Number>(a: T, b: T, combine: impl Fn(bool, bool) -> bool) -> T {
    pick(combine(a != T::default(), b != T::default()), T::one(), T::default())
}

/// The kernels of [`Op::Read`] and [`Op::Write`], which all types share.
const READ: Option<Kernel> = Some(|_, _, _, _, _, _| {});
const WRITE: Option<Kernel> = block_kernel!(|blocks| blocks.write());

/// The kernels that every type has, including the complex ones, which have no order.
pub const fn number<T: Number>(op: Op) -> Option<Kernel> {
    match op {
        Op::Sum => kernel!(simd: true, |old, operand, _| old.sum(operand)),
        Op::Product => kernel!(simd: true, |old, operand, _| old.product(operand)),
        Op::LogicalAnd => {
            kernel!(simd: size_of::<T>() <= 8, |old, operand, _| logical(old, operand, bool::bitand))
        }
        Op::LogicalOr => {
            kernel!(simd: size_of::<T>() <= 8, |old, operand, _| logical(old, operand, bool::bitor))
        }
        Op::LogicalXor => {
            kernel!(simd: size_of::<T>() <= 8, |old, operand, _| logical(old, operand, bool::bitxor))
        }
        Op::Read => READ,
        Op::Write => WRITE,
        Op::SwapIfEq => {
            kernel!(conditional, |old, operand, compare| pick(compare == old, operand, old))
        }
        Op::SwapIfNe => {
            kernel!(conditional, |old, operand, compare| pick(compare != old, operand, old))
        }
        _ => None,
    }
}

/// The kernels of a type whose values are ordered: minimum, maximum, the ordered swaps, and all of [`number`].
pub const fn real<T: Number + PartialOrd>(op: Op) -> Option<Kernel> {
    match op {
        Op::Min => kernel!(simd: true, |old, operand, _| pick(operand < old, operand, old)),
        Op::Max => kernel!(simd: true, |old, operand, _| pick(operand > old, operand, old)),
        Op::SwapIfLe => {
            kernel!(conditional, |old, operand, compare| pick(compare <= old, operand, old))
        }
        Op::SwapIfLt => {
            kernel!(conditional, |old, operand, compare| pick(compare < old, operand, old))
        }
        Op::SwapIfGe => {
            kernel!(conditional, |old, operand, compare| pick(compare >= old, operand, old))
        }
        Op::SwapIfGt => {
            kernel!(conditional, |old, operand, compare| pick(compare > old, operand, old))
        }
        _ => number::<T>(op),
    }
}

/// The kernels of an unsigned integer: the bitwise operations, and all of [`real`].
pub const fn integer<T: Integer>(op: Op) -> Option<Kernel> {
    match op {
        Op::BitAnd => kernel!(simd: true, |old, operand, _| old & operand),
        Op::BitOr => kernel!(simd: true, |old, operand, _| old | operand),
        Op::BitXor => kernel!(simd: true, |old, operand, _| old ^ operand),
        Op::MaskedSwap => kernel!(conditional, |old, operand, mask| operand & mask | old & !mask),
        _ => real::<T>(op),
    }
}

/// The kernels of a signed integer. Only comparisons depend on the sign, so all other operations share the kernels of
/// the unsigned type, which saves code.
pub const fn signed<T: Signed>(op: Op) -> Option<Kernel> {
    match op {
        Op::Min | Op::Max | Op::SwapIfLe | Op::SwapIfLt | Op::SwapIfGe | Op::SwapIfGt => {
            real::<T>(op)
        }
        _ => integer::<T::Bits>(op),
    }
}

/// The kernels of `long double`: those of [`real`], with a loop in C for the operations that programs run over arrays.
pub const fn long_real<T: Number + PartialOrd>(op: Op) -> Option<Kernel> {
    match op {
        Op::Sum => block_kernel!(|blocks| blocks.by_c(long_double::SUMS)),
        Op::Product => block_kernel!(|blocks| blocks.by_c(long_double::PRODUCTS)),
        Op::Min => block_kernel!(|blocks| blocks.by_c(long_double::MINIMA)),
        Op::Max => block_kernel!(|blocks| blocks.by_c(long_double::MAXIMA)),
        _ => real::<T>(op),
    }
}

/// The same for its complex numbers, whose sum is that of their parts.
pub const fn long_complex<T: Number>(op: Op) -> Option<Kernel> {
    match op {
        Op::Sum => block_kernel!(|blocks| blocks.by_c(long_double::SUMS)),
        Op::Product => block_kernel!(|blocks| blocks.by_c(long_double::COMPLEX_PRODUCTS)),
        _ => number::<T>(op),
    }
}
