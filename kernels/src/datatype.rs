//! The element types that have kernels: as the enum [`Datatype`], and as the Rust types that implement [`Element`].

use crate::long_double::LongDouble;
use crate::loops::Kernel;
use crate::matrix;
use crate::number::Sealed;
use crate::op::Op;

/// A Rust type that has a [`Datatype`]. A complex number is an array: `[real, imaginary]`.
pub trait Element: Sealed {
    /// The [`Datatype`] that stands for this Rust type.
    const DATATYPE: Datatype;
}

/// Defines [`Datatype`] from rows of `Variant: Rust type, family`. The family is the function in `matrix` that gives
/// the type's kernels.
macro_rules! datatypes {
    ($($name:ident: $type:ty, $family:ident;)*) => {
        /// The type of the elements of an atomic operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Datatype {
            $(#[doc = concat!("`", stringify!($type), "`")] $name,)*
        }

        impl Datatype {
            /// Every datatype.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The size of one element in bytes.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$name => size_of::<$type>(),)* }
            }

            /// The number of bytes that an element's address must be a multiple of. It is the same as in C.
            #[inline]
            pub const fn alignment(self) -> usize {
                match self { $(Self::$name => align_of::<$type>(),)* }
            }

            /// The kernel for `op` on this type, if the pair is valid. The table is built at compile time.
            #[inline(always)]
            pub(crate) fn kernel(self, op: Op) -> Option<Kernel> {
                static KERNELS: [[Option<Kernel>; Op::ALL.len()]; Datatype::ALL.len()] = [$({
                    let (mut row, mut at) = ([None; _], 0);
                    while at < Op::ALL.len() {
                        (row[at], at) = (matrix::$family::<$type>(Op::ALL[at]), at + 1);
                    }
                    row
                }),*];
                KERNELS[self as usize][op as usize]
            }
        }

        $(
            impl Sealed for $type {}
            impl Element for $type {
                const DATATYPE: Datatype = Datatype::$name;
            }
        )*
    };
}

datatypes! {
    I8: i8, signed;
    U8: u8, integer;
    I16: i16, signed;
    U16: u16, integer;
    I32: i32, signed;
    U32: u32, integer;
    I64: i64, signed;
    U64: u64, integer;
    F32: f32, real;
    F64: f64, real;
    LongDouble: LongDouble, long_real;
    ComplexF32: [f32; 2], number;
    ComplexF64: [f64; 2], number;
    ComplexLongDouble: [LongDouble; 2], long_complex;
}
