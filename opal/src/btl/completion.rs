//! The callback that ends a one-sided operation.

use std::ffi::c_void;
use std::ptr;

use opal_sys::{
    OPAL_ERROR, OPAL_SUCCESS, mca_btl_base_endpoint_t, mca_btl_base_module_t,
    mca_btl_base_rdma_completion_fn_t,
};

/// The target of a one-sided operation, which the operation's callback must be told.
pub trait Destination: Copy + Send {
    /// Returns the module and the endpoint that Open MPI passed when it started the operation.
    fn into_raw(self) -> (*mut mca_btl_base_module_t, *mut mca_btl_base_endpoint_t);
}

/// The callback that Open MPI passes with a put, a get or an atomic, and the arguments that it wants back.
#[derive(Clone, Copy)]
pub struct Callback {
    pub function: mca_btl_base_rdma_completion_fn_t,
    /// The operation's local buffer, which is null for an atomic that fetches nothing.
    pub local: *mut c_void,
    pub context: *mut c_void,
    pub data: *mut c_void,
}

/// The right to run an operation's [`Callback`], once, when the operation has ended.
pub struct Completion<D> {
    pub to: D,
    callback: Callback,
}

// SAFETY: the pointers are only handed back to Open MPI, which accepts a callback in any thread that runs progress.
unsafe impl<D: Send> Send for Completion<D> {}

impl<D: Destination> Completion<D> {
    /// # Safety
    /// Open MPI must have passed `callback` with an operation to `to`, and must still expect exactly one call of it.
    pub unsafe fn new(to: D, callback: Callback) -> Self {
        Self { to, callback }
    }

    /// Runs the callback with `OPAL_SUCCESS` or `OPAL_ERROR`. It may run progress, so the caller must hold no lock.
    #[inline(always)]
    pub fn call(self, has_succeeded: bool) {
        let (btl, endpoint) = self.to.into_raw();
        let Callback { function, local, context, data } = self.callback;
        let status = if has_succeeded { OPAL_SUCCESS } else { OPAL_ERROR };
        if let Some(function) = function {
            // SAFETY: the caller of `new` guaranteed that Open MPI expects one such call, and consuming `self` rules
            // out a second.
            unsafe { function(btl, endpoint, local, ptr::null_mut(), context, data, status) };
        }
    }
}
