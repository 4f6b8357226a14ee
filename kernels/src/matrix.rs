//! What each operation does to each type. A pair is valid if it has a kernel here.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use shm::{Run, Sink, Source, vectorised};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::long_double::LongDouble;
use crate::op::Op;

/// Keeps others from adding to the types that have a datatype.
pub trait Sealed: Copy + FromBytes + Immutable + IntoBytes {}

/// Where a kernel finds the values that it starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Old {
    InCells,
    /// In place of the compare values. The cells are then only written.
    InInput,
}

/// Updates the elements of a run among `cells`, from as many packed operands and compare values.
pub type Kernel = fn(cells: Sink<'_>, run: &Run, input: &[Source<'_>; 2], old: Old);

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

#[inline(always)]
fn load(bytes: Source<'_>, len: usize) -> Block {
    let mut block = Block::default();
    Sink::from(block.as_mut_bytes()).put(bytes.slice(0..len));
    block
}

/// Updates the first `len` bytes, which the compiler must know. If it `IS_CONDITIONAL` and changes nothing, it stores
/// nothing, since that would undo a put that has come in between.
#[inline(always)]
fn update<T: Sealed, const IS_CONDITIONAL: bool>(
    mut cells: Sink<'_>,
    (input, old): ([Source<'_>; 2], Old),
    len: usize,
    new: impl Fn(T, T, T) -> T,
) {
    const FITS: &str = "the cells are whole elements";
    let old = pick(old == Old::InCells, cells.as_source(), input[1]);
    let (mut values, given) = (load(old, len), [load(input[0], len), load(input[1], len)]);
    let elements = |at: usize| <[T]>::ref_from_bytes(&given[at].as_bytes()[..len]).expect(FITS);
    let before = values;
    let bytes = &mut values.as_mut_bytes()[..len];
    for ((cell, operand), compare) in
        <[T]>::mut_from_bytes(bytes).expect(FITS).iter_mut().zip(elements(0)).zip(elements(1))
    {
        *cell = new(*cell, *operand, *compare);
    }
    if !IS_CONDITIONAL || *bytes != before.as_bytes()[..len] {
        cells.put((&*bytes).into());
    }
}

/// Updates the element at the start of its arguments.
type One = fn(Sink<'_>, &[Source<'_>; 2], Old);

/// Updates the elements of `size` in `run`, from the first `done` bytes of each block on.
#[inline(never)]
fn singly(
    mut cells: Sink<'_>,
    run: &Run,
    (input, old): (&[Source<'_>; 2], Old),
    (done, size): (usize, usize),
    one: One,
) {
    for (index, at) in
        (0..run.count).flat_map(|index| (done..run.size).step_by(size).map(move |at| (index, at)))
    {
        let (start, packed) = (run.block(index).wrapping_add(at), index * run.size + at);
        one(
            cells.slice(start..start.wrapping_add(size)),
            &input.map(|bytes| bytes.slice(packed..packed + size)),
            old,
        );
    }
}

/// Updates all whole [`Block`]s at the start of each block of `run`.
#[inline(never)]
fn by_vectors<T: Sealed>(
    mut cells: Sink<'_>,
    run: Run,
    (input, old): ([Source<'_>; 2], Old),
    new: impl Fn(T, T, T) -> T + Copy,
) {
    const STEP: usize = size_of::<Block>();
    vectorised(
        #[inline(always)]
        move || {
            for index in 0..run.count {
                let (start, packed) = (run.block(index), index * run.size);
                let mut cells = cells.slice(start..start.wrapping_add(run.size));
                let [mut operands, mut compares] = [
                    input[0].slice(packed..packed + run.size),
                    input[1].slice(packed..packed + run.size),
                ];
                while cells.len() >= STEP
                    && operands.len() == cells.len()
                    && compares.len() == cells.len()
                {
                    let input = [operands.skip(STEP), compares.skip(STEP)];
                    update::<T, false>(cells.skip(STEP), (input, old), STEP, new);
                }
            }
        },
    );
}

/// The kernel that gives each element the value of a closure over `old`, `operand` and `compare`. Vectors take
/// long to compile, so only those that programs run over whole arrays have them.
macro_rules! kernel {
    (CONDITIONAL, $new:expr) => {
        kernel!(false, true, $new)
    };
    ($has_vectors:expr, $new:expr) => {
        kernel!($has_vectors, false, $new)
    };
    ($has_vectors:expr, $is_conditional:literal, $new:expr) => {
        Some(|mut cells, run, input, old| {
            let one: One = |cells, input, old| {
                update::<T, $is_conditional>(cells, (*input, old), size_of::<T>(), $new)
            };
            if run.count == 1 && run.size == size_of::<T>() {
                return one(cells.slice(run.start..cells.len()), input, old);
            }
            let mut done = 0;
            if const { $has_vectors && align_of::<T>() < align_of::<LongDouble>() }
                && run.size >= size_of::<Block>()
            {
                by_vectors::<T>(cells.slice(0..cells.len()), *run, (*input, old), $new);
                done = run.size - run.size % size_of::<Block>();
            }
            if done < run.size {
                singly(cells, run, (input, old), (done, size_of::<T>()), one);
            }
        })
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

pub const fn number<T: Number>(op: Op) -> Option<Kernel> {
    match op {
        Op::Sum => kernel!(true, |old, operand, _| old.sum(operand)),
        Op::Product => kernel!(true, |old, operand, _| old.product(operand)),
        Op::LogicalAnd => {
            kernel!(size_of::<T>() <= 4, |old, operand, _| logical(old, operand, bool::bitand))
        }
        Op::LogicalOr => {
            kernel!(size_of::<T>() <= 4, |old, operand, _| logical(old, operand, bool::bitor))
        }
        Op::LogicalXor => {
            kernel!(size_of::<T>() <= 4, |old, operand, _| logical(old, operand, bool::bitxor))
        }
        Op::Read => Some(|_, _, _, _| {}),
        Op::Write => kernel!(true, |_, operand, _| operand),
        Op::SwapIfEq => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare == old, operand, old))
        }
        Op::SwapIfNe => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare != old, operand, old))
        }
        _ => None,
    }
}

pub const fn real<T: Number + PartialOrd>(op: Op) -> Option<Kernel> {
    match op {
        Op::Min => kernel!(true, |old, operand, _| pick(operand < old, operand, old)),
        Op::Max => kernel!(true, |old, operand, _| pick(operand > old, operand, old)),
        Op::SwapIfLe => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare <= old, operand, old))
        }
        Op::SwapIfLt => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare < old, operand, old))
        }
        Op::SwapIfGe => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare >= old, operand, old))
        }
        Op::SwapIfGt => {
            kernel!(CONDITIONAL, |old, operand, compare| pick(compare > old, operand, old))
        }
        _ => number::<T>(op),
    }
}

pub trait Integer:
    Number
    + Ord
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
}

pub trait Signed: Number + Ord {
    type Bits: Integer;
}

macro_rules! integers {
    ($($signed:ty: $bits:ty),*) => {$(
        impl Integer for $bits {}
        impl Signed for $signed {
            type Bits = $bits;
        }
    )*};
}

integers!(i8: u8, i16: u16, i32: u32, i64: u64);

pub const fn integer<T: Integer>(op: Op) -> Option<Kernel> {
    match op {
        Op::BitAnd => kernel!(true, |old, operand, _| old & operand),
        Op::BitOr => kernel!(true, |old, operand, _| old | operand),
        Op::BitXor => kernel!(true, |old, operand, _| old ^ operand),
        Op::MaskedSwap => kernel!(CONDITIONAL, |old, operand, mask| operand & mask | old & !mask),
        _ => real::<T>(op),
    }
}

/// Only order tells a signed integer from the unsigned one that is its bits.
pub const fn signed<T: Signed>(op: Op) -> Option<Kernel> {
    match op {
        Op::Min | Op::Max | Op::SwapIfLe | Op::SwapIfLt | Op::SwapIfGe | Op::SwapIfGt => {
            real::<T>(op)
        }
        _ => integer::<T::Bits>(op),
    }
}
