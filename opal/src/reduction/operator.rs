//! Maps an `MPI_Op` to the operation of rsamsh's kernels.

use kernels::Op;
use opal_sys::*;

/// An `MPI_Op`, together with which predefined operation it is, if any.
#[derive(Clone, Copy)]
pub struct Operator {
    pub(super) raw: *mut ompi_op_t,
    pub(super) name: rsamsh_op,
}

impl Operator {
    /// # Safety
    /// `raw` must point to an operation that stays alive while the result is used.
    pub unsafe fn from_raw(raw: *mut ompi_op_t) -> Self {
        // SAFETY: `rsamsh_op_of` only compares `raw` with the predefined handles, and does not follow it.
        Self { raw, name: unsafe { rsamsh_op_of(raw) } }
    }

    /// Returns the matching operation of the kernels. `MPI_MAXLOC`, `MPI_MINLOC` and a user's operation have none.
    pub fn op(self) -> Option<Op> {
        use Op::*;
        const IN_ORDER: [Op; RSAMSH_OP_MAXLOC as usize] = [
            Sum, Write, Read, Max, Min, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr,
            BitXor,
        ];
        IN_ORDER.get(self.name as usize).copied()
    }
}
