//! libmpi's tables of functions for messages and for completing requests, and standing in front of them.

use config::{Cause, Diagnosis};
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
    /// Says why the PML that has just been selected must be left alone, if it must.
    pub fn check() -> Result<(), Diagnosis> {
        // SAFETY: it only reads libmpi's statics.
        Err(Cause::NoPml.of(match unsafe { rsamsh_pml_obstacle() } {
            RSAMSH_NO_OBSTACLE => return Ok(()),
            RSAMSH_NOT_OB1 => "another PML than ob1 was selected",
            RSAMSH_DIRECT_CALL => "this Open MPI was built to call ob1 directly",
            RSAMSH_FAULT_TOLERANCE => "the job uses fault tolerance",
            RSAMSH_ACCELERATOR => "a buffer may be on a GPU",
            RSAMSH_OBSERVER => "the job monitors or logs its messages",
            _ => "this Open MPI's structs are not those that the plugin was built for",
        }))
    }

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
