//! The traits through which one generic kernel serves many element types. Their methods are `#[inline(always)]`, since
//! SIMD loops call them.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::long_double::LongDouble;

/// An element type that can be copied as bytes. It is not exported, so no other crate can implement `Element`.
pub trait Sealed: Copy + FromBytes + Immutable + IntoBytes {}

/// An element type with a sum and a product, which wrap round for integers. `Default` gives zero.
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

/// A complex number, as `[real, imaginary]`.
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

/// An unsigned integer, which also has the bitwise operations.
pub trait Integer:
    Number
    + Ord
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
}

/// A signed integer.
pub trait Signed: Number + Ord {
    /// The unsigned integer of the same size.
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
