//! Open MPI's progress loop, and whether threads run it.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;

use opal_sys::{
    OPAL_SUCCESS, opal_progress, opal_progress_register, opal_progress_unregister,
    opal_uses_threads,
};

/// Has `opal_progress` call a function until this is dropped.
pub struct Registration(extern "C" fn() -> c_int);

impl Registration {
    /// The function returns how much happened.
    pub fn new(progress: extern "C" fn() -> c_int) -> Self {
        // SAFETY: it takes any function of this type, from any thread.
        let status = unsafe { opal_progress_register(Some(progress)) };
        assert_eq!(status, OPAL_SUCCESS, "there is memory");
        Self(progress)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { opal_progress_unregister(Some(self.0)) };
    }
}

/// Runs all of Open MPI's progress, ours included. No gate may be held.
pub fn run() {
    // SAFETY: any thread that is in MPI may call it.
    unsafe { opal_progress() };
}

/// The flag that Open MPI's own locks rest on. A session with threads may set it later. It is only to be read.
#[inline(always)]
pub fn uses_threads() -> &'static AtomicBool {
    // SAFETY: it is a static, which Open MPI writes only while no other thread is in a call.
    unsafe { AtomicBool::from_ptr(&raw mut opal_uses_threads) }
}
