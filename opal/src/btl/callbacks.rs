//! The callbacks that Open MPI registers with a BTL: for each tag's messages, and for errors.

use std::ffi::c_char;
use std::ptr;

use opal_sys::{
    MCA_BTL_ERROR_FLAGS_FATAL, mca_btl_base_module_t, opal_proc_t, rsamsh_deliver,
    rsamsh_error_place,
};
use shm::{Message, PeerId};

use super::endpoint::BtlEndpoint;
use super::module::Role;
use crate::process::Proc;

/// Hands a message to the layer that registered its tag. Returns false if none has.
#[inline(always)]
pub fn deliver(Message { from, tag, bytes }: Message<'_>) -> bool {
    let endpoint =
        BtlEndpoint::new(if from == PeerId::OWN { Role::Windows } else { Role::Messages }, from);
    // SAFETY: the bytes are valid for the call, which is as long as Open MPI uses them.
    unsafe {
        rsamsh_deliver(
            endpoint.module(),
            endpoint.as_raw(),
            tag,
            bytes.as_ptr().cast(),
            bytes.len(),
        )
    }
}

type ErrorFunction =
    unsafe extern "C" fn(*mut mca_btl_base_module_t, i32, *mut opal_proc_t, *mut c_char);

/// What ob1 gave to `btl_register_error`.
pub struct ErrorCallback(ErrorFunction);

impl ErrorCallback {
    /// # Safety
    /// `function` must be one that Open MPI registered.
    pub unsafe fn new(function: ErrorFunction) -> Self {
        Self(function)
    }

    pub fn call(&self, culprit: Option<Proc>) {
        let proc = culprit.map_or(ptr::null_mut(), Proc::as_ptr);
        // SAFETY: the process and the place may be null, and are only read.
        unsafe {
            self.0(
                Role::Messages.module(),
                MCA_BTL_ERROR_FLAGS_FATAL as i32,
                proc,
                rsamsh_error_place(),
            )
        };
    }
}
