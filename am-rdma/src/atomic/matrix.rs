//! What each operation does to each type. A pair is valid if it has a kernel here.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use shm::Source;
use zerocopy::{FromBytes, IntoBytes};

use super::{Element, LongDouble, Op};

/// Updates aligned elements from as many operands and compare values.
pub type Kernel = fn(cells: &mut [u8], operands: Source<'_>, compares: Source<'_>);

pub trait Number: Element + Default + PartialEq {
    fn one() -> Self;
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($one:expr, $sum:ident, $product:ident: $($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn one() -> Self {
                $one
            }

            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                self.$sum(other)
            }

            #[inline(always)]
            fn product(self, other: Self) -> Self {
                self.$product(other)
            }
        }
    )*};
}

numbers!(1, wrapping_add, wrapping_mul: i8, u8, i16, u16, i32, u32, i64, u64);
numbers!(1.0, add, mul: f32, f64);
numbers!(1.0.into(), add, mul: LongDouble);

impl<T: Number + Sub<Output = T>> Number for [T; 2]
where
    Self: Element,
{
    #[inline(always)]
    fn one() -> Self {
        [T::one(), T::default()]
    }

    #[inline(always)]
    fn sum(self, other: Self) -> Self {
        [self[0].sum(other[0]), self[1].sum(other[1])]
    }

    #[inline(always)]
    fn product(self, [c, d]: Self) -> Self {
        let [a, b] = self;
        [a.product(c) - b.product(d), a.product(d).sum(b.product(c))]
    }
}

/// Operands may lie where a peer can write, and at any alignment. They are copied out this much at a
/// time, which the compiler does in registers.
type Line = [u128; 4];

#[inline(always)]
fn each<T: Element>(
    cells: &mut [u8],
    mut operands: Source<'_>,
    mut compares: Source<'_>,
    new: impl Fn(T, T, T) -> T,
) {
    const FITS: &str = "the cells are whole, aligned elements, and each has its values";
    let cells = <[T]>::mut_from_bytes(cells).expect(FITS);
    let mut lines = cells.chunks_exact_mut(size_of::<Line>() / size_of::<T>());
    for cells in &mut lines {
        let values: [Line; 2] = [operands.take().expect(FITS), compares.take().expect(FITS)];
        let [operands, compares] =
            values.each_ref().map(|line| <[T]>::ref_from_bytes(line.as_bytes()).expect(FITS));
        for ((cell, operand), compare) in cells.iter_mut().zip(operands).zip(compares) {
            *cell = new(*cell, *operand, *compare);
        }
    }
    for cell in lines.into_remainder() {
        *cell = new(*cell, operands.take().expect(FITS), compares.take().expect(FITS));
    }
}

/// The kernel that gives each element the value of a closure over `old`, `operand` and `compare`.
macro_rules! kernel {
    ($new:expr) => {
        Some(|cells, operands, compares| each::<T>(cells, operands, compares, $new))
    };
}

#[inline(always)]
fn pick<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

#[inline(always)]
fn logical<T: Number>(a: T, b: T, combine: impl Fn(bool, bool) -> bool) -> T {
    pick(combine(a != T::default(), b != T::default()), T::one(), T::default())
}

pub fn number<T: Number>(op: Op) -> Option<Kernel> {
    match op {
        Op::Sum => kernel!(|old, operand, _| old.sum(operand)),
        Op::Product => kernel!(|old, operand, _| old.product(operand)),
        Op::LogicalAnd => kernel!(|old, operand, _| logical(old, operand, bool::bitand)),
        Op::LogicalOr => kernel!(|old, operand, _| logical(old, operand, bool::bitor)),
        Op::LogicalXor => kernel!(|old, operand, _| logical(old, operand, bool::bitxor)),
        Op::Read => Some(|_, _, _| {}),
        Op::Write => kernel!(|_, operand, _| operand),
        Op::SwapIfEq => kernel!(|old, operand, compare| pick(compare == old, operand, old)),
        Op::SwapIfNe => kernel!(|old, operand, compare| pick(compare != old, operand, old)),
        _ => None,
    }
}

pub fn real<T: Number + PartialOrd>(op: Op) -> Option<Kernel> {
    match op {
        Op::Min => kernel!(|old, operand, _| pick(operand < old, operand, old)),
        Op::Max => kernel!(|old, operand, _| pick(operand > old, operand, old)),
        Op::SwapIfLe => kernel!(|old, operand, compare| pick(compare <= old, operand, old)),
        Op::SwapIfLt => kernel!(|old, operand, compare| pick(compare < old, operand, old)),
        Op::SwapIfGe => kernel!(|old, operand, compare| pick(compare >= old, operand, old)),
        Op::SwapIfGt => kernel!(|old, operand, compare| pick(compare > old, operand, old)),
        _ => number::<T>(op),
    }
}

pub fn integer<T>(op: Op) -> Option<Kernel>
where
    T: Number + Ord + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T> + Not<Output = T>,
{
    match op {
        Op::BitAnd => kernel!(|old, operand, _| old & operand),
        Op::BitOr => kernel!(|old, operand, _| old | operand),
        Op::BitXor => kernel!(|old, operand, _| old ^ operand),
        Op::MaskedSwap => kernel!(|old, operand, mask| operand & mask | old & !mask),
        _ => real::<T>(op),
    }
}
