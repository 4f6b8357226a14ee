//! libmpi's global tables of functions for messages and for completing requests, in which the PML replaces entries.

use opal_sys::*;

use crate::selection::Inner;

/// The contents of `mca_pml` and `ompi_request_functions`, and the finalize function of the selected PML.
#[derive(Clone, Copy)]
pub struct Entries {
    pub pml: mca_pml_base_module_t,
    pub completion: ompi_request_fns_t,
    pub finalize: mca_pml_base_component_finalize_fn_t,
}

/// Where libmpi's tables are, and what they held before rsamsh replaced their entries.
pub struct Tables {
    /// The original entries, which get the calls that rsamsh does not carry.
    pub inner: Entries,
    /// The addresses of the tables, and of libmpi's null and empty requests and its null message.
    pub places: rsamsh_libmpi,
    /// A blocking send of the inner PML polls its own transport alone, as that of mtl/ofi does.
    pub sends_without_progress: bool,
}

// SAFETY: `Tables` holds only function pointers and the addresses of libmpi's statics, which are valid on every thread.
unsafe impl Send for Tables {}
// SAFETY: a shared `Tables` never changes, and writing through its pointers takes the unsafe `write`.
unsafe impl Sync for Tables {}

impl Tables {
    /// Copies the tables' current entries.
    ///
    /// # Safety
    /// A PML must have been selected, and no other thread may be in Open MPI.
    pub unsafe fn read() -> Self {
        // SAFETY: the tables are libmpi's statics, and the caller keeps out every thread that could write them.
        unsafe {
            let places = rsamsh_libmpi();
            let (pml, completion) = (*places.pml, *places.completion);
            Self {
                inner: Entries { pml, completion, finalize: (*places.selected).pmlm_finalize },
                places,
                sends_without_progress: Inner::selected() == Some(Inner::Ofi),
            }
        }
    }

    /// Stores `entries` in libmpi's tables.
    ///
    /// # Safety
    /// No other thread may be in Open MPI, and each entry must keep the contract of the function that it replaces.
    pub unsafe fn write(&self, entries: Entries) {
        // SAFETY: the tables are libmpi's statics, and the caller keeps out every thread that could read them.
        unsafe {
            (*self.places.pml, *self.places.completion) = (entries.pml, entries.completion);
            (*self.places.selected).pmlm_finalize = entries.finalize;
        }
    }
}
