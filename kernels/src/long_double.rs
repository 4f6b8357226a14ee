//! C's `long double`. Rust has no such type, so the functions in `long_double.c` do its arithmetic.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::ffi::c_int;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// C's `long double` as it lies in memory. On x86-64 the number has 80 bits and is padded to 16 bytes. On aarch64 it
/// has all 128 bits.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C, align(16))]
pub struct LongDouble([u8; 16]);

// SAFETY: the signatures match the definitions in long_double.c. Those touch only the 16 bytes behind each pointer,
// which a reference to a `LongDouble` keeps valid and aligned.
unsafe extern "C" {
    safe fn am_rdma_long_double_from(to: &mut LongDouble, from: f64);
    safe fn am_rdma_long_double_round(a: &LongDouble) -> f64;
    safe fn am_rdma_long_double_add(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_sub(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_mul(to: &mut LongDouble, a: &LongDouble, b: &LongDouble);
    safe fn am_rdma_long_double_compare(a: &LongDouble, b: &LongDouble) -> c_int;
}

/// A loop of long_double.c, which sets `len` bytes of cells to `old op operands`. One call of C for each number would
/// take several times as long as the arithmetic.
pub(crate) struct CLoop {
    pub update:
        unsafe extern "C" fn(cells: *mut u8, old: *const u8, operands: *const u8, len: usize),
    /// The size of an element, of which `len` must be a multiple.
    pub size: usize,
}

macro_rules! loops {
    ($($name:ident: $type:ty, $function:ident;)*) => {$(
        pub(crate) const $name: CLoop = {
            unsafe extern "C" {
                fn $function(cells: *mut u8, old: *const u8, operands: *const u8, len: usize);
            }
            CLoop { update: $function, size: size_of::<$type>() }
        };
    )*};
}

loops! {
    SUMS: LongDouble, am_rdma_long_double_sums;
    PRODUCTS: LongDouble, am_rdma_long_double_products;
    MINIMA: LongDouble, am_rdma_long_double_minima;
    MAXIMA: LongDouble, am_rdma_long_double_maxima;
    COMPLEX_PRODUCTS: [LongDouble; 2], am_rdma_long_double_complex_products;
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

    /// Rounds the number to the nearest `f64`.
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
        // The C function returns 2 if either number is a NaN.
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
