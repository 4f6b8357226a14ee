//! Joins and runs Open MPI's progress loop, and tells whether several threads may be in Open MPI at once.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;

use opal_sys::{
    OPAL_SUCCESS, opal_progress, opal_progress_callback_t, opal_progress_register,
    opal_progress_unregister, opal_uses_threads,
};

use crate::selection::Inner;

/// Keeps a function registered with `opal_progress` until it is dropped.
pub struct Registration(extern "C" fn() -> c_int);

impl Registration {
    /// Registers `progress`, which must return how many events it handled.
    pub fn new(progress: extern "C" fn() -> c_int) -> Self {
        // SAFETY: `progress` is a safe function that lives as long as the plugin, and Open MPI locks its list of
        // callbacks.
        let status = unsafe { opal_progress_register(Some(progress)) };
        assert_eq!(status, OPAL_SUCCESS, "out of memory while registering a progress callback");
        Self(progress)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered this function, and Open MPI locks its list of callbacks while it removes one.
        unsafe { opal_progress_unregister(Some(self.0)) };
    }
}

/// Keeps the inner PML's function out of `opal_progress` until it is dropped. Polling a network may take a system call,
/// which is longer than a whole message within a host.
pub struct Suspension(unsafe extern "C" fn() -> c_int);

impl Suspension {
    /// `None` if that PML has no such function. Nothing may be started in it while the result lives.
    pub fn of(inner: Inner) -> Option<Self> {
        let name = match inner {
            Inner::Ob1 => return None,
            Inner::Ucx => c"mca_pml_ucx_progress",
            Inner::Ofi => c"ompi_mtl_ofi_progress_no_inline",
        };
        // SAFETY: the symbol is null or a progress callback, and Open MPI locks its list of those while it removes one.
        unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            let progress = std::mem::transmute::<*mut c_void, opal_progress_callback_t>(symbol)?;
            (opal_progress_unregister(Some(progress)) == OPAL_SUCCESS).then(|| Self(progress))
        }
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        // SAFETY: the function was registered before, and its PML is finalized only after rsamsh's has dropped this.
        let status = unsafe { opal_progress_register(Some(self.0)) };
        assert_eq!(status, OPAL_SUCCESS, "out of memory while registering a progress callback");
    }
}

/// Runs every progress callback once, including rsamsh's own, so the caller must hold none of rsamsh's locks.
pub fn run() {
    // SAFETY: rsamsh calls this only from inside an MPI call, where any thread may run `opal_progress`.
    unsafe { opal_progress() };
}

/// Whether one thread may call MPI while another waits in it.
pub fn is_thread_multiple() -> bool {
    // SAFETY: the function only reads a static of libmpi's, if that is loaded.
    unsafe { opal_sys::rsamsh_is_thread_multiple() }
}

/// Returns `opal_uses_threads`, the flag that turns Open MPI's own locks on. A later session with threads may set it,
/// so callers must load it each time, and never store to it.
pub fn uses_threads() -> &'static AtomicBool {
    // SAFETY: the flag is a static `bool`, which Open MPI writes only while no other thread is in an MPI call.
    unsafe { AtomicBool::from_ptr(&raw mut opal_uses_threads) }
}
