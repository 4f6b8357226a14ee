//! Open MPI's window object and the requests of one-sided calls.

use std::ffi::c_int;

use opal_sys::*;

/// A pointer to a live `ompi_win_t`.
#[derive(Clone, Copy)]
pub struct Win(*mut ompi_win_t);

// SAFETY: a window belongs to no thread, and MPI orders the calls that change what the methods read.
unsafe impl Send for Win {}
// SAFETY: as for `Send`.
unsafe impl Sync for Win {}

impl Win {
    /// # Safety
    /// `raw` must stay alive while the result is used, and the running libmpi must lay windows out as the headers say,
    /// which [`crate::obstacle::check_windows`] checks.
    pub unsafe fn from_raw(raw: *mut ompi_win_t) -> Self {
        Self(raw)
    }

    /// Returns the address of `w_osc_module`, the field where an osc component stores its module for this window.
    pub fn module(self) -> *mut *mut ompi_osc_base_module_t {
        self.0.wrapping_byte_add(RSAMSH_MODULE_OFFSET as usize).cast()
    }

    /// The name that the program has given the window.
    pub fn name(self) -> Option<String> {
        // SAFETY: the caller of `from_raw` keeps the window alive, and with it the name.
        unsafe { crate::communicator::name_at(rsamsh_window_name(self.0)) }
    }

    /// Whether the program has set the info key `no_locks`, and so promised not to lock this window.
    pub fn has_no_locks(self) -> bool {
        // SAFETY: the caller of `from_raw` keeps the window alive, and the offset is that of the `uint16_t` `w_flags`.
        let flags =
            unsafe { self.0.byte_add(RSAMSH_WINDOW_FLAGS_OFFSET as usize).cast::<u16>().read() };
        i32::from(flags) & RSAMSH_WINDOW_HAS_NO_LOCKS != 0
    }

    /// Subscribes to the window's info keys, so that `MPI_Win_get_info` shows them and [`Self::has_no_locks`] follows
    /// `MPI_Win_set_info`.
    pub fn subscribe(self) {
        // SAFETY: the caller of `from_raw` keeps the window alive, and the subscribed callbacks are static functions.
        unsafe { rsamsh_subscribe(self.0) };
    }

    /// Creates the active request of a call such as `MPI_Rput`, which the program will wait for and free.
    pub fn request(self) -> WinRequest {
        // SAFETY: the caller of `from_raw` keeps the window alive, and the new request only stores the pointer.
        WinRequest(unsafe { rsamsh_window_request(self.0) })
    }
}

/// A reference to a window's request. Its holder must call [`Self::finish`], or the program waits for ever.
pub struct WinRequest(*mut ompi_request_t);

// SAFETY: Open MPI lets any thread that is in MPI complete a request.
unsafe impl Send for WinRequest {}

impl WinRequest {
    pub fn as_ptr(&self) -> *mut ompi_request_t {
        self.0
    }

    /// Completes the request with the MPI error code `error`. That may run any completion callback, so the caller must
    /// hold no lock.
    pub fn finish(self, error: c_int) {
        // SAFETY: `rsamsh_window_request` took a reference for this handle, and consuming `self` releases it exactly
        // once.
        unsafe { rsamsh_window_request_finish(self.0, error) };
    }
}
