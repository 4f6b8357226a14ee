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
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut ompi_op_t) -> Self {
        // SAFETY: the caller keeps `raw` alive, the offset is that of its `int` handle, and the table is constant.
        let name = unsafe {
            let handle = raw.byte_add(rsamsh_op_handle_offset).cast::<u32>().read();
            rsamsh_op_by_handle.get(handle as usize).copied()
        };
        Self { raw, name: name.unwrap_or(RSAMSH_OP_OF_USER) }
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

    pub fn as_ptr(self) -> *mut ompi_op_t {
        self.raw
    }

    pub fn is_of_user(self) -> bool {
        self.name == RSAMSH_OP_OF_USER
    }

    pub fn is_minloc(self) -> bool {
        self.name == RSAMSH_OP_MINLOC
    }

    pub fn commutes(self) -> bool {
        // SAFETY: the caller of `from_raw` keeps the operation alive, and only its flags are read.
        !self.is_of_user() || unsafe { rsamsh_op_commutes(self.raw) }
    }

    /// Sets the elements at `right` to `left op right`, by the user's function or by Open MPI's own arithmetic.
    ///
    /// # Safety
    /// Both addresses must be of separate, writable buffers of `count` elements of the live `datatype`, for which the
    /// operation is defined.
    pub unsafe fn apply(
        self,
        left: *mut u8,
        right: *mut u8,
        count: usize,
        datatype: *mut ompi_datatype_t,
    ) {
        let count = count.try_into().expect("an operation was given over 2^31 elements at once");
        // SAFETY: the caller guarantees the buffers and the datatype, and that of `from_raw` the operation.
        unsafe { rsamsh_apply_op(self.raw, left.cast(), right.cast(), count, datatype) };
    }
}
