//! The operations that atomics, accumulates and reductions apply to elements.

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What an atomic does to each element. Below, `old` is the element's value before the operation.
        ///
        /// Integers wrap round. Comparisons are C's: the two zeros are equal, and every comparison with a NaN is false
        /// except `!=`. Logical operations store 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $name,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

ops! {
    /// Stores the operand if it is less than `old`.
    Min,
    /// Stores the operand if it is greater than `old`.
    Max,
    /// Stores `old + operand`.
    Sum,
    /// Stores `old * operand`. For complex numbers that is `(ac - bd, ad + bc)`, even if a part is infinite.
    Product,
    /// Stores 1 if neither `old` nor the operand is zero, and else 0.
    LogicalAnd,
    /// Stores 1 if `old` or the operand is not zero, and else 0.
    LogicalOr,
    /// Stores 1 if exactly one of `old` and the operand is zero, and else 0.
    LogicalXor,
    /// Stores `old & operand`.
    BitAnd,
    /// Stores `old | operand`.
    BitOr,
    /// Stores `old ^ operand`.
    BitXor,
    /// Changes nothing, and ignores the operand.
    Read,
    /// Stores the operand.
    Write,
    /// Stores the operand if `compare == old`.
    SwapIfEq,
    /// Stores the operand if `compare != old`.
    SwapIfNe,
    /// Stores the operand if `compare <= old`.
    SwapIfLe,
    /// Stores the operand if `compare < old`.
    SwapIfLt,
    /// Stores the operand if `compare >= old`.
    SwapIfGe,
    /// Stores the operand if `compare > old`.
    SwapIfGt,
    /// Stores those bits of the operand that are set in `compare`.
    MaskedSwap,
}

impl Op {
    /// Whether the operation takes a compare value or a mask. Those that do are listed last, from `SwapIfEq` on.
    #[inline]
    pub(crate) fn compares(self) -> bool {
        self as u8 >= Self::SwapIfEq as u8
    }
}
