//! The callback that ends a one-sided operation.

use std::ffi::c_void;
use std::ptr;

use opal_sys::{
    OPAL_ERROR, OPAL_SUCCESS, mca_btl_base_endpoint_t, mca_btl_base_module_t,
    mca_btl_base_rdma_completion_fn_t,
};

/// Where an operation went.
pub trait Destination: Copy + Send {
    /// The module and the endpoint by which Open MPI named it.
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

// SAFETY: Open MPI expects its callbacks in whichever thread runs progress.
unsafe impl<D: Send> Send for Completion<D> {}

impl<D: Destination> Completion<D> {
    /// # Safety
    /// `callback` must expect one call with these arguments.
    #[inline(always)]
    pub unsafe fn new(to: D, callback: Callback) -> Self {
        Self { to, callback }
    }

    #[inline(always)]
    pub fn call(self, has_succeeded: bool) {
        let (btl, endpoint) = self.to.into_raw();
        let Callback { function, local, context, data } = self.callback;
        let status = if has_succeeded { OPAL_SUCCESS } else { OPAL_ERROR };
        if let Some(function) = function {
            // SAFETY: `new` was promised that this call is expected, and it consumes `self`.
            unsafe { function(btl, endpoint, local, ptr::null_mut(), context, data, status) };
        }
    }
}
