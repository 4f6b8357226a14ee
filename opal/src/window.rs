//! Windows as Open MPI has them, their requests, and the phases of MPI that matter to them.

use std::ffi::c_int;

use opal_sys::*;

/// An `ompi_win_t`.
#[derive(Clone, Copy)]
pub struct Win(*mut ompi_win_t);

impl Win {
    /// # Safety
    /// `raw` must be laid out as the headers say, and be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut ompi_win_t) -> Self {
        Self(raw)
    }

    /// The field that names its module.
    #[inline(always)]
    pub fn module(self) -> *mut *mut ompi_osc_base_module_t {
        self.0.wrapping_byte_add(RSAMSH_MODULE_OFFSET as usize).cast()
    }

    /// Whether its info rules locks out.
    #[inline(always)]
    pub fn has_no_locks(self) -> bool {
        // SAFETY: it is live, and has a `uint16_t` there.
        let flags =
            unsafe { self.0.byte_add(RSAMSH_WINDOW_FLAGS_OFFSET as usize).cast::<u16>().read() };
        i32::from(flags) & RSAMSH_WINDOW_HAS_NO_LOCKS != 0
    }

    /// Has its info show the keys that are in force.
    pub fn subscribe(self) {
        // SAFETY: it is live.
        unsafe { rsamsh_subscribe(self.0) };
    }

    /// An active request, for the program to wait for and free.
    pub fn request(self) -> WinRequest {
        // SAFETY: it is live.
        WinRequest(unsafe { rsamsh_window_request(self.0) })
    }
}

/// The right and the duty to complete a window's request.
pub struct WinRequest(*mut ompi_request_t);

// SAFETY: Open MPI lets any thread that is in MPI complete a request.
unsafe impl Send for WinRequest {}

impl WinRequest {
    pub fn as_ptr(&self) -> *mut ompi_request_t {
        self.0
    }

    /// This may call back into anything, so no gate may be held.
    pub fn finish(self, error: c_int) {
        // SAFETY: it lasts until this call.
        unsafe { rsamsh_window_request_finish(self.0, error) };
    }
}

/// Whether `MPI_Init` has returned.
pub fn is_initialized() -> bool {
    // SAFETY: it may be asked at any time.
    unsafe { rsamsh_is_initialized() }
}

/// Whether Open MPI is freeing the windows that the program left. Each rank does that in its own order.
pub struct Finalizing(());

impl Finalizing {
    /// # Safety
    /// MPI must have finished starting, and the result is for that start only.
    pub unsafe fn watch() -> Self {
        // SAFETY: the caller's promise.
        unsafe { rsamsh_watch_finalize() };
        Self(())
    }

    pub fn has_begun(&self) -> bool {
        // SAFETY: it may be asked at any time.
        unsafe { rsamsh_is_finalizing() }
    }
}
