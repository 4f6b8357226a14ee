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

/// Whom to tell that an operation has ended.
pub struct Completion<D> {
    pub to: D,
    callback: mca_btl_base_rdma_completion_fn_t,
    /// The local address, the context and the data, which are only handed back.
    arguments: [*mut c_void; 3],
}

// SAFETY: Open MPI expects its callbacks in whichever thread runs progress.
unsafe impl<D: Send> Send for Completion<D> {}

impl<D: Destination> Completion<D> {
    /// # Safety
    /// `callback` must expect one call with these arguments.
    #[inline(always)]
    pub unsafe fn new(
        to: D,
        callback: mca_btl_base_rdma_completion_fn_t,
        arguments: [*mut c_void; 3],
    ) -> Self {
        Self { to, callback, arguments }
    }

    /// The address of the operation's local bytes.
    #[inline(always)]
    pub fn local(&self) -> *mut c_void {
        self.arguments[0]
    }

    #[inline(always)]
    pub fn call(self, has_succeeded: bool) {
        let ((btl, endpoint), [local, context, data]) = (self.to.into_raw(), self.arguments);
        let status = if has_succeeded { OPAL_SUCCESS } else { OPAL_ERROR };
        if let Some(callback) = self.callback {
            // SAFETY: `new` was promised that this call is expected, and it consumes `self`.
            unsafe { callback(btl, endpoint, local, ptr::null_mut(), context, data, status) };
        }
    }
}
