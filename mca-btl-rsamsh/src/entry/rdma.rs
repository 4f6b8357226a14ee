//! The entry points for one-sided operations. The caller keeps the local bytes valid, and expects
//! one callback, from a call that returns success until that callback.

use std::ffi::{c_int, c_void};
use std::ptr;

use am_rdma::engine::{Action, Word, Work};
use am_rdma::{Datatype, Op};
use opal_sys::{
    mca_btl_base_rdma_completion_fn_t as Callback, mca_btl_base_registration_handle_t as Handle, *,
};
use shm::{Sink, Source};

use super::{Module, RawEndpoint, btl};
use crate::opal::module::Completion;

pub const ATOMIC_FLAGS: u32 = MCA_BTL_ATOMIC_SUPPORTS_ADD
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

/// MIN and MAX are declined, since the interface does not say whether the integers are signed.
fn operation(op: mca_btl_base_atomic_op_t) -> Option<Op> {
    Some(match op {
        MCA_BTL_ATOMIC_ADD => Op::Sum,
        MCA_BTL_ATOMIC_AND => Op::BitAnd,
        MCA_BTL_ATOMIC_OR => Op::BitOr,
        MCA_BTL_ATOMIC_XOR => Op::BitXor,
        MCA_BTL_ATOMIC_LAND => Op::LogicalAnd,
        MCA_BTL_ATOMIC_LOR => Op::LogicalOr,
        MCA_BTL_ATOMIC_LXOR => Op::LogicalXor,
        MCA_BTL_ATOMIC_SWAP => Op::Write,
        _ => return None,
    })
}

/// Floats are declined, since 4.1 passes a complex number as one, and so are misaligned addresses.
/// osc/rdma then redoes the whole array under a lock, which is right because every element of an
/// array is declined alike.
fn datatype(flags: c_int, address: u64) -> Option<Datatype> {
    let flags = flags as u32;
    let datatype =
        if flags & MCA_BTL_ATOMIC_FLAG_32BIT != 0 { Datatype::U32 } else { Datatype::U64 };
    (flags & MCA_BTL_ATOMIC_FLAG_FLOAT == 0 && address.is_multiple_of(datatype.size() as u64))
        .then_some(datatype)
}

/// The arguments that every operation has.
struct Call {
    endpoint: *mut RawEndpoint,
    local: *mut c_void,
    remote: u64,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
}

impl Call {
    /// # Safety
    /// The fields must be the arguments of one call from Open MPI.
    #[inline(always)]
    unsafe fn start(self, work: Work) -> c_int {
        // SAFETY: the callback came with these arguments.
        let completion = unsafe {
            Completion::new(self.callback, self.endpoint, [self.local, self.context, self.data])
        };
        if btl().one_sided.start(self.remote, work, completion) {
            OPAL_SUCCESS
        } else {
            OPAL_ERR_OUT_OF_RESOURCE
        }
    }

    /// # Safety
    /// As for [`Self::start`]. `local` must be null or have room for the result.
    #[inline(always)]
    unsafe fn start_atomic(
        self,
        operation: Option<Op>,
        operand: u64,
        compare: u64,
        flags: c_int,
    ) -> c_int {
        let Some((op, datatype)) = operation.zip(datatype(flags, self.remote)) else {
            return OPAL_ERR_NOT_SUPPORTED;
        };
        let action = Action { op, datatype, fetches: !self.local.is_null() };
        let fetched = if action.fetches { datatype.size() } else { 0 };
        // SAFETY: the caller's promises, passed on.
        unsafe {
            let result = Sink::from_raw(self.local.cast(), fetched);
            self.start(Work::Atomic(Word { action, operand, compare }, result))
        }
    }
}

pub unsafe extern "C" fn put(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    local: *mut c_void,
    remote: u64,
    _: *mut Handle,
    _: *mut Handle,
    len: usize,
    _flags: c_int,
    _order: c_int,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let call = Call { endpoint, local, remote, callback, context, data };
    // SAFETY: these are Open MPI's arguments, and `local` has `len` bytes.
    unsafe { call.start(Work::Put(Source::from_raw(local.cast(), len))) }
}

pub unsafe extern "C" fn get(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    local: *mut c_void,
    remote: u64,
    _: *mut Handle,
    _: *mut Handle,
    len: usize,
    _flags: c_int,
    _order: c_int,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let call = Call { endpoint, local, remote, callback, context, data };
    // SAFETY: these are Open MPI's arguments, and `local` has `len` bytes.
    unsafe { call.start(Work::Get(Sink::from_raw(local.cast(), len))) }
}

pub unsafe extern "C" fn atomic_op(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    remote: u64,
    _: *mut Handle,
    op: mca_btl_base_atomic_op_t,
    operand: u64,
    flags: c_int,
    _order: c_int,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let call = Call { endpoint, local: ptr::null_mut(), remote, callback, context, data };
    // SAFETY: these are Open MPI's arguments.
    unsafe { call.start_atomic(operation(op), operand, 0, flags) }
}

pub unsafe extern "C" fn atomic_fop(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    local: *mut c_void,
    remote: u64,
    _: *mut Handle,
    _: *mut Handle,
    op: mca_btl_base_atomic_op_t,
    operand: u64,
    flags: c_int,
    _order: c_int,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let call = Call { endpoint, local, remote, callback, context, data };
    // SAFETY: these are Open MPI's arguments.
    unsafe { call.start_atomic(operation(op), operand, 0, flags) }
}

pub unsafe extern "C" fn atomic_cswap(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    local: *mut c_void,
    remote: u64,
    _: *mut Handle,
    _: *mut Handle,
    compare: u64,
    value: u64,
    flags: c_int,
    _order: c_int,
    callback: Callback,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let call = Call { endpoint, local, remote, callback, context, data };
    // SAFETY: these are Open MPI's arguments.
    unsafe { call.start_atomic(Some(Op::SwapIfEq), value, compare, flags) }
}
