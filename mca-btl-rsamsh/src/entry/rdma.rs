//! The entry points for put, get and atomics. If one returns success, Open MPI expects exactly one callback, and keeps
//! the local buffer valid until then.

use std::ffi::{c_int, c_void};
use std::ptr;

use engine::{Task, Trusted, Work};
use opal::btl::completion::{Callback, Completion};
use opal::btl::endpoint::BtlEndpoint;
use opal::btl::module::Role;
use opal_sys::{
    mca_btl_base_endpoint_t as RawEndpoint, mca_btl_base_module_t as Module,
    mca_btl_base_rdma_completion_fn_t as CallbackFn, mca_btl_base_registration_handle_t as Handle,
    *,
};
use runtime::Token;
use shm::{Access, Sink, Source};

use super::atomic::Atomic;
use super::state::runtime;

/// Starts `work` on the address `remote` at `endpoint`, and returns an OPAL status. `None` is an atomic that rsamsh
/// declines.
///
/// # Safety
/// `endpoint`, `remote` and `callback` must come from one call by Open MPI, whose local buffer `work` names.
#[inline(always)]
unsafe fn start(
    work: Option<Work>,
    endpoint: *mut RawEndpoint,
    remote: u64,
    callback: Callback,
) -> c_int {
    let Some(work) = work else { return OPAL_ERR_NOT_SUPPORTED };
    let to = BtlEndpoint::from_raw(endpoint);
    // SAFETY: Open MPI expects one call of `callback` for this operation, and got `remote` from the peer, which keeps
    // that memory valid.
    let task = unsafe { Trusted::new(remote, work, Token::Btl(Completion::new(to, callback))) };
    // osc/rdma runs progress and retries a refused operation, so refusing bounds the memory that a datatype of a
    // million pieces takes. ob1 does not count as retrying: it uses this module only for a rank's long messages to
    // itself, where btl/self is not loaded.
    let runtime = runtime();
    let would_retry =
        to.role() == Role::Windows && task.request().len <= runtime.settings.eager_limit;
    if runtime.start(task, would_retry) { OPAL_SUCCESS } else { OPAL_ERR_OUT_OF_RESOURCE }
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
    function: CallbackFn,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    Access::Load.check(local.cast(), len);
    let callback = Callback { function, local, context, data };
    // SAFETY: Open MPI keeps the `len` bytes at `local` valid until the callback, and passed all arguments together.
    unsafe {
        start(Some(Work::Put(Source::from_raw(local.cast(), len))), endpoint, remote, callback)
    }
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
    function: CallbackFn,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    Access::Store.check(local.cast(), len);
    let callback = Callback { function, local, context, data };
    // SAFETY: Open MPI keeps the `len` bytes at `local` valid until the callback, and passed all arguments together.
    unsafe { start(Some(Work::Get(Sink::from_raw(local.cast(), len))), endpoint, remote, callback) }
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
    function: CallbackFn,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let local = ptr::null_mut();
    let callback = Callback { function, local, context, data };
    // SAFETY: `local` is null, and Open MPI passed the other arguments together.
    unsafe { start(Atomic::new(op, operand, flags).into_work(local), endpoint, remote, callback) }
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
    function: CallbackFn,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let callback = Callback { function, local, context, data };
    // SAFETY: Open MPI keeps a word at `local` valid until the callback, and passed all arguments together.
    unsafe { start(Atomic::new(op, operand, flags).into_work(local), endpoint, remote, callback) }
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
    function: CallbackFn,
    context: *mut c_void,
    data: *mut c_void,
) -> c_int {
    let callback = Callback { function, local, context, data };
    // SAFETY: Open MPI keeps a word at `local` valid until the callback, and passed all arguments together.
    unsafe {
        start(
            Atomic::compare_and_swap(compare, value, flags).into_work(local),
            endpoint,
            remote,
            callback,
        )
    }
}
