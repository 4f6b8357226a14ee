//! libmpi's tables of functions for messages and for completing requests, and standing in front of them.

use opal_sys::*;

/// Entries of the tables.
#[derive(Clone, Copy)]
pub struct Entries {
    pub pml: mca_pml_base_module_t,
    pub completion: ompi_request_fns_t,
    pub finalize: mca_pml_base_component_finalize_fn_t,
}

/// The tables, and what they held before we took them.
pub struct Tables {
    pub inner: Entries,
    pub places: rsamsh_libmpi,
}

// SAFETY: it holds only functions and the addresses of statics.
unsafe impl Send for Tables {}
// SAFETY: as above.
unsafe impl Sync for Tables {}

impl Tables {
    /// # Safety
    /// ob1 must have been selected, and no other thread may be in Open MPI.
    pub unsafe fn read() -> Self {
        // SAFETY: the tables are statics that nobody is writing.
        unsafe {
            let places = rsamsh_libmpi();
            let (pml, completion) = (*places.pml, *places.completion);
            Self {
                inner: Entries { pml, completion, finalize: (*places.selected).pmlm_finalize },
                places,
            }
        }
    }

    /// # Safety
    /// No other thread may be in Open MPI, and the entries must do what it expects of them.
    pub unsafe fn write(&self, entries: Entries) {
        // SAFETY: the tables are statics that nobody is reading.
        unsafe {
            (*self.places.pml, *self.places.completion) = (entries.pml, entries.completion);
            (*self.places.selected).pmlm_finalize = entries.finalize;
        }
    }
}
