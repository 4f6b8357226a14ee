//! Whether MPI has started, and whether it is ending.

use opal_sys::*;

/// Whether the process has loaded libmpi, and not just OPAL.
pub fn has_libmpi() -> bool {
    // SAFETY: the function only takes the addresses of libmpi's statics, which are null without it.
    !unsafe { rsamsh_libmpi() }.pml.is_null()
}

/// Whether `MPI_Init` has returned.
pub fn is_initialized() -> bool {
    // SAFETY: MPI allows `MPI_Initialized` at any time, and the shim checks that libmpi is loaded.
    unsafe { rsamsh_is_initialized() }
}

/// Tells whether Open MPI is freeing the windows that the program left. Each rank frees those in its own order, so the
/// ranks cannot synchronise then.
pub struct Finalizing(());

impl Finalizing {
    /// # Safety
    /// MPI must have finished starting. The result is valid only until that start of MPI has been finalized.
    pub unsafe fn watch() -> Self {
        // SAFETY: the caller guarantees that MPI has started, so OPAL has a list of clean-up functions to append to.
        unsafe { rsamsh_watch_finalize() };
        Self(())
    }

    pub fn has_begun(&self) -> bool {
        // SAFETY: the function reads a static, or calls `MPI_Finalized`, which MPI allows at any time.
        unsafe { rsamsh_is_finalizing() }
    }
}
