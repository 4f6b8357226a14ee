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

/// Hands a message to the Open MPI layer, usually ob1, that registered a callback for its tag. Returns false if no
/// layer has.
#[inline(always)]
pub fn deliver(Message { from, tag, bytes }: Message<'_>) -> bool {
    let endpoint =
        BtlEndpoint::new(if from == PeerId::OWN { Role::Windows } else { Role::Messages }, from);
    // SAFETY: `bytes` stays readable during the call, and `btl.h` forbids a receive callback to use it afterwards.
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

/// The function that ob1 passed to `btl_register_error`, by which a BTL reports a fatal error.
pub struct ErrorCallback(ErrorFunction);

impl ErrorCallback {
    /// # Safety
    /// `function` must be a callback that Open MPI passed to `btl_register_error`.
    pub unsafe fn new(function: ErrorFunction) -> Self {
        Self(function)
    }

    /// Reports a fatal error to ob1. `culprit` is the process that was lost, if the error concerns one.
    pub fn call(&self, culprit: Option<Proc>) {
        let proc = culprit.map_or(ptr::null_mut(), Proc::as_ptr);
        // SAFETY: Open MPI registered this function (see `new`). It accepts a null process and a null place, and only
        // reads them.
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
