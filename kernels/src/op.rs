//! The atomic operations.

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What an atomic does to each element, which held `old` before.
        ///
        /// Integers wrap round. Comparisons are C's: one with a NaN is false, but for `!=`, and the
        /// two zeros are equal. Logical operations leave 0 or 1.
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
    /// `old + operand`
    Sum,
    /// `old * operand`. For complex numbers that is `(ac - bd, ad + bc)`, also where one is infinite.
    Product,
    /// Whether neither is zero.
    LogicalAnd,
    /// Whether either is not zero.
    LogicalOr,
    /// Whether exactly one is zero.
    LogicalXor,
    /// `old & operand`
    BitAnd,
    /// `old | operand`
    BitOr,
    /// `old ^ operand`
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
    #[inline(always)]
    pub(crate) fn compares(self) -> bool {
        self as u8 >= Self::SwapIfEq as u8
    }
}
