//! The entry points for one-sided operations. The caller keeps the local bytes valid, and expects
//! one callback, from a call that returns success until that callback.

use std::ffi::{c_int, c_void};
use std::ptr;

use am_rdma::engine::Work;
use opal_sys::{
    mca_btl_base_rdma_completion_fn_t as Callback, mca_btl_base_registration_handle_t as Handle, *,
};
use shm::{Sink, Source};

use super::{Module, RawEndpoint, btl};
use crate::opal::atomic::Atomic;
use crate::opal::completion::Completion;
use crate::opal::module::Endpoint;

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
        let to = Endpoint::from_raw(self.endpoint);
        // SAFETY: the callback came with these arguments.
        let completion =
            unsafe { Completion::new(to, self.callback, [self.local, self.context, self.data]) };
        if btl().one_sided.start(self.remote, work, completion) {
            OPAL_SUCCESS
        } else {
            OPAL_ERR_OUT_OF_RESOURCE
        }
    }

    /// # Safety
    /// As for [`Self::start`]. `local` must be null or have room for the result.
    #[inline(always)]
    unsafe fn start_atomic(self, atomic: Atomic) -> c_int {
        // SAFETY: the caller's promises, passed on.
        unsafe {
            atomic
                .into_work(self.remote, self.local)
                .map_or(OPAL_ERR_NOT_SUPPORTED, |work| self.start(work))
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
    unsafe { call.start_atomic(Atomic::new(op, operand, flags)) }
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
    unsafe { call.start_atomic(Atomic::new(op, operand, flags)) }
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
    unsafe { call.start_atomic(Atomic::compare_and_swap(compare, value, flags)) }
}
