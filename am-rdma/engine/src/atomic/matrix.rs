//! What each operation does to each type. A pair is valid if it has a kernel here.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use shm::{Run, Sink, Source, vectorised};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::long_double::LongDouble;
use super::op::Op;

/// Keeps others from adding to the types that have a datatype.
pub trait Sealed: Copy + FromBytes + Immutable + IntoBytes {}

/// Updates the elements of a run among `cells`, from as many packed operands and compare values.
pub type Kernel = fn(cells: Sink<'_>, run: &Run, input: &[Source<'_>; 2]);

pub trait Number: Sealed + Default + PartialEq {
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
    Self: Sealed,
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

/// Cells and operands may lie where a peer or the program can write, and at any alignment. They are copied
/// out this much at a time, which the compiler does in registers.
type Block = [u128; 4];

/// Updates the first `len` bytes, which the compiler must know.
#[inline(always)]
fn update<T: Sealed>(
    mut cells: Sink<'_>,
    input: [Source<'_>; 2],
    len: usize,
    new: impl Fn(T, T, T) -> T,
) {
    const FITS: &str = "the cells are whole elements";
    let load = |bytes: Source<'_>| {
        let mut block = Block::default();
        Sink::from(block.as_mut_bytes()).put(bytes.slice(0..len));
        block
    };
    let (mut values, given) = (load(cells.as_source()), [load(input[0]), load(input[1])]);
    let elements = |at: usize| <[T]>::ref_from_bytes(&given[at].as_bytes()[..len]).expect(FITS);
    let bytes = &mut values.as_mut_bytes()[..len];
    for ((cell, operand), compare) in
        <[T]>::mut_from_bytes(bytes).expect(FITS).iter_mut().zip(elements(0)).zip(elements(1))
    {
        *cell = new(*cell, *operand, *compare);
    }
    cells.put((&*bytes).into());
}

#[inline(always)]
fn each<T: Sealed>(
    mut cells: Sink<'_>,
    run: &Run,
    input: &[Source<'_>; 2],
    new: impl Fn(T, T, T) -> T + Copy,
) {
    if run.count == 1 && run.size == size_of::<T>() {
        return update(cells.slice(run.start..cells.len()), *input, size_of::<T>(), new);
    }
    let (run, [operands, compares]) = (*run, *input);
    vectorised(
        #[inline(always)]
        move || {
            for index in 0..run.count {
                let (start, packed) = (run.block(index), index * run.size..(index + 1) * run.size);
                let mut cells = cells.slice(start..start.wrapping_add(run.size));
                let (mut operands, mut compares) =
                    (operands.slice(packed.clone()), compares.slice(packed));
                macro_rules! steps {
                    ($($step:expr),*) => {$(
                        for _ in 0..cells.len() / $step {
                            let input = [operands.skip($step), compares.skip($step)];
                            update(cells.skip($step), input, $step, new);
                        }
                    )*};
                }
                steps!(size_of::<Block>(), size_of::<T>());
            }
        },
    );
}

/// The kernel that gives each element the value of a closure over `old`, `operand` and `compare`.
macro_rules! kernel {
    ($new:expr) => {
        Some(|cells, run, input| each::<T>(cells, run, input, $new))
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
