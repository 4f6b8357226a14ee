//! C's `long double`, computed by the C compiler's own code.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::ffi::c_int;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// C's `long double` as it lies in memory. On x86-64 that is 80 bits, and padding up to 16 bytes. On
/// aarch64 it is all 128.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C, align(16))]
pub struct LongDouble([u8; 16]);

// SAFETY: these match long_double.c, which touches only the 16 aligned bytes behind each reference.
unsafe extern "C" {
    safe fn am_rdma_long_double_from(to: &mut LongDouble, from: f64);
    safe fn am_rdma_long_double_round(a: &LongDouble) -> f64;
    safe fn am_rdma_long_double_add(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_sub(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_mul(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_compare(a: &LongDouble, b: &LongDouble) -> c_int;
}

impl LongDouble {
    /// The number that a C program keeps in these bytes.
    pub const fn from_ne_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The bytes in which a C program keeps the number.
    pub const fn to_ne_bytes(self) -> [u8; 16] {
        self.0
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        am_rdma_long_double_round(&self)
    }
}

impl From<f64> for LongDouble {
    fn from(value: f64) -> Self {
        let mut wide = Self::default();
        am_rdma_long_double_from(&mut wide, value);
        wide
    }
}

macro_rules! arithmetic {
    ($($trait:ident::$method:ident by $function:ident),*) => {$(
        impl $trait for LongDouble {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                let mut result = Self::default();
                $function(&mut result, &self, &other);
                result
            }
        }
    )*};
}

arithmetic!(
    Add::add by am_rdma_long_double_add,
    Sub::sub by am_rdma_long_double_sub,
    Mul::mul by am_rdma_long_double_mul
);

impl PartialOrd for LongDouble {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let sign = am_rdma_long_double_compare(self, other);
        (sign != 2).then(|| sign.cmp(&0))
    }
}

impl PartialEq for LongDouble {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl fmt::Debug for LongDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}
