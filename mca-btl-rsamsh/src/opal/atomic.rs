//! Open MPI's names for atomics, and which of them rsamsh does.

use std::ffi::{c_int, c_void};

use am_rdma::engine::{Action, Word, Work};
use am_rdma::{Datatype, Op};
use opal_sys::*;
use shm::Sink;

pub const FLAGS: u32 = MCA_BTL_ATOMIC_SUPPORTS_ADD
    | MCA_BTL_ATOMIC_SUPPORTS_AND
    | MCA_BTL_ATOMIC_SUPPORTS_OR
    | MCA_BTL_ATOMIC_SUPPORTS_XOR
    | MCA_BTL_ATOMIC_SUPPORTS_LAND
    | MCA_BTL_ATOMIC_SUPPORTS_LOR
    | MCA_BTL_ATOMIC_SUPPORTS_LXOR
    | MCA_BTL_ATOMIC_SUPPORTS_SWAP
    | MCA_BTL_ATOMIC_SUPPORTS_CSWAP
    | MCA_BTL_ATOMIC_SUPPORTS_32BIT
    | MCA_BTL_ATOMIC_SUPPORTS_GLOB;

/// An atomic as Open MPI asks for it.
pub struct Atomic {
    op: Option<Op>,
    operand: u64,
    compare: u64,
    flags: c_int,
}

impl Atomic {
    /// MIN and MAX are declined, since the interface does not say whether the integers are signed.
    #[inline(always)]
    pub fn new(op: mca_btl_base_atomic_op_t, operand: u64, flags: c_int) -> Self {
        let op = match op {
            MCA_BTL_ATOMIC_ADD => Some(Op::Sum),
            MCA_BTL_ATOMIC_AND => Some(Op::BitAnd),
            MCA_BTL_ATOMIC_OR => Some(Op::BitOr),
            MCA_BTL_ATOMIC_XOR => Some(Op::BitXor),
            MCA_BTL_ATOMIC_LAND => Some(Op::LogicalAnd),
            MCA_BTL_ATOMIC_LOR => Some(Op::LogicalOr),
            MCA_BTL_ATOMIC_LXOR => Some(Op::LogicalXor),
            MCA_BTL_ATOMIC_SWAP => Some(Op::Write),
            _ => None,
        };
        Self { op, operand, compare: 0, flags }
    }

    #[inline(always)]
    pub fn compare_and_swap(compare: u64, operand: u64, flags: c_int) -> Self {
        Self { op: Some(Op::SwapIfEq), operand, compare, flags }
    }

    /// Floats are declined, since 4.1 passes a complex number as one, and so are misaligned addresses.
    /// osc/rdma then redoes the whole array under a lock, which is right because every element of an
    /// array is declined alike.
    ///
    /// # Safety
    /// `result` must be null, or have room for the old value until the operation completes.
    #[inline(always)]
    pub unsafe fn into_work(self, address: u64, result: *mut c_void) -> Option<Work> {
        let flags = self.flags as u32;
        let datatype =
            if flags & MCA_BTL_ATOMIC_FLAG_32BIT != 0 { Datatype::U32 } else { Datatype::U64 };
        if flags & MCA_BTL_ATOMIC_FLAG_FLOAT != 0 || !address.is_multiple_of(datatype.size() as u64)
        {
            return None;
        }
        let action = Action { op: self.op?, datatype, fetches: !result.is_null() };
        // SAFETY: the caller's promise.
        let result = unsafe {
            Sink::from_raw(result.cast(), if action.fetches { datatype.size() } else { 0 })
        };
        Some(Work::Atomic(Word { action, operand: self.operand, compare: self.compare }, result))
    }
}
