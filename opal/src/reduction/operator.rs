//! Maps an `MPI_Op` to the operation of rsamsh's kernels.

use kernels::Op;
use opal_sys::*;

/// An `MPI_Op`.
#[derive(Clone, Copy)]
pub struct Operator {
    pub(super) raw: *mut ompi_op_t,
    pub(super) name: rsamsh_op,
}

impl Operator {
    /// # Safety
    /// `raw` must be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut ompi_op_t) -> Self {
        // SAFETY: it only compares.
        Self { raw, name: unsafe { rsamsh_op_of(raw) } }
    }

    /// What the engine has for it.
    #[inline(always)]
    pub fn op(self) -> Option<Op> {
        use Op::*;
        const IN_ORDER: [Op; RSAMSH_OP_MAXLOC as usize] = [
            Sum, Write, Read, Max, Min, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr,
            BitXor,
        ];
        IN_ORDER.get(self.name as usize).copied()
    }
}
