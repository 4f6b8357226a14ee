//! Translates the atomics of Open MPI's BTL interface into work for the one-sided engine.

use std::ffi::{c_int, c_void};

use engine::Work;
use kernels::{Action, Datatype, Op, Word};
use opal::hooks::ElementKind;
use opal_sys::*;
use shm::Sink;

/// The atomics that the BTL advertises in `btl_atomic_flags`.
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
    /// `None` for an operation that rsamsh does not know.
    op: Option<Op>,
    operand: u64,
    compare: u64,
    flags: c_int,
}

impl Atomic {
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
            MCA_BTL_ATOMIC_MIN => Some(Op::Min),
            MCA_BTL_ATOMIC_MAX => Some(Op::Max),
            MCA_BTL_ATOMIC_SWAP => Some(Op::Write),
            _ => None,
        };
        Self { op, operand, compare: 0, flags }
    }

    pub fn compare_and_swap(compare: u64, operand: u64, flags: c_int) -> Self {
        Self { op: Some(Op::SwapIfEq), operand, compare, flags }
    }

    /// Returns the engine's work for this atomic, or `None` to decline it.
    ///
    /// The BTL interface does not say whether the integers of a MIN or MAX are signed, and 4.1 passes a complex number
    /// as a float. Such an atomic is declined unless the hooks know its [`ElementKind`]. osc/rdma then redoes the whole
    /// array under a lock, which is correct because all elements of an array are declined alike.
    ///
    /// # Safety
    /// `result` must be null, or be writable for one element until the operation completes.
    #[inline(always)]
    pub unsafe fn into_work(self, result: *mut c_void) -> Option<Work> {
        let (op, flags) = (self.op?, self.flags as u32);
        let is_float = flags & MCA_BTL_ATOMIC_FLAG_FLOAT != 0;
        let element = if is_float || matches!(op, Op::Min | Op::Max) {
            ElementKind::current()?
        } else {
            ElementKind::Unsigned
        };
        let datatype = match (element, is_float, flags & MCA_BTL_ATOMIC_FLAG_32BIT != 0) {
            (ElementKind::Unsigned, false, true) => Datatype::U32,
            (ElementKind::Unsigned, false, false) => Datatype::U64,
            (ElementKind::Signed, false, true) => Datatype::I32,
            (ElementKind::Signed, false, false) => Datatype::I64,
            (ElementKind::Complex, true, false) if matches!(op, Op::Sum | Op::Write) => {
                Datatype::ComplexF32
            }
            _ => return None,
        };
        let action = Action { op, datatype, fetches: !result.is_null() };
        // SAFETY: the sink is empty if `result` is null, and otherwise the caller keeps one element there writable
        // until completion.
        let result = unsafe {
            Sink::from_raw(result.cast(), if action.fetches { datatype.size() } else { 0 })
        };
        Some(Work::Atomic(Word { action, operand: self.operand, compare: self.compare }, result))
    }
}
