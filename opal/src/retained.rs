//! Counted references that keep the objects of a collective's request alive after the program has freed its handles.

use opal_sys::*;

use crate::communicator::Communicator;
use crate::datatype;
use crate::reduction::Operator;

/// A list of references. Predefined objects, which are never freed, are left out.
#[derive(Default)]
pub struct Retained(Vec<*mut opal_object_t>);

// SAFETY: the references are to objects of Open MPI's, which any thread may release.
unsafe impl Send for Retained {}

impl Retained {
    /// # Safety
    /// `object` must be a live object of Open MPI's.
    unsafe fn add(&mut self, object: *mut opal_object_t) {
        // The blocks of a call mostly have one type, and one reference is enough for all.
        if self.0.last() != Some(&object) {
            // SAFETY: the caller passes a live object.
            unsafe { rsamsh_retain(object) };
            self.0.push(object);
        }
    }

    pub fn add_communicator(&mut self, communicator: Communicator) {
        if !communicator.is_predefined() {
            // SAFETY: a `Communicator` is live, and starts with an `opal_object_t`.
            unsafe { self.add(communicator.as_ptr().cast()) };
        }
    }

    pub fn add_operator(&mut self, operator: Operator) {
        if operator.is_of_user() {
            // SAFETY: an `Operator` is live, and starts with an `opal_object_t`.
            unsafe { self.add(operator.as_ptr().cast()) };
        }
    }

    /// # Safety
    /// `datatype` must be live.
    pub unsafe fn add_datatype(&mut self, datatype: *mut ompi_datatype_t) {
        // SAFETY: the caller keeps the datatype live, and it starts with an `opal_object_t`.
        unsafe {
            if !datatype::is_predefined(datatype.cast()) {
                self.add(datatype.cast());
            }
        }
    }

    /// Gives up all references. That may destroy a communicator, which calls the PML and the coll, so the caller must
    /// hold none of their locks.
    pub fn release(&mut self) {
        // SAFETY: `add` retained each object once, and this is the one matching release.
        self.0.drain(..).for_each(|object| unsafe { rsamsh_release(object) });
    }
}
