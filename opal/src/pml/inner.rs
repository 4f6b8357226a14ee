//! Receives and probes in the inner PML: the one that Open MPI has selected, which carries whatever rsamsh's does not.
//!
//! Each of these calls may run progress, so the caller must hold none of rsamsh's locks.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use opal_sys::*;

use super::call::{ANY_TAG, Call, Envelope, Kind, References};
use super::request::{Status, status};
use super::tables::Tables;
use crate::communicator::Communicator;
use crate::completion::is_complete;
use crate::hooks::OpenMpiWait;

/// A request that rsamsh has started in a PML for its own use, and that the program does not know of.
pub struct InnerRequest(NonNull<ompi_request_t>);

// SAFETY: a request belongs to no thread, and an `InnerRequest` is its only user outside its PML.
unsafe impl Send for InnerRequest {}

/// A communicator with a reference of its own, for a probe during which the program may free it.
pub struct Probed(Communicator, #[allow(dead_code)] References);

impl Probed {
    pub fn new(communicator: Communicator) -> Self {
        Self(communicator, References::new(communicator, ptr::null_mut()))
    }
}

impl Tables {
    /// Posts the receive `call` in the inner PML, for this `rank` and `tag` in place of its own. The error is an MPI
    /// error code.
    pub fn post(&self, call: &Call, rank: i32, tag: i32) -> Result<InnerRequest, c_int> {
        assert!(call.kind == Kind::Receive, "a send was posted as a receive in the inner PML");
        let receive = self.inner.pml.pml_irecv.expect("the inner PML has no pml_irecv");
        let (Call { buffer, count, datatype, communicator, .. }, mut raw) =
            (*call, ptr::null_mut());
        // SAFETY: `Call::new` vouches for the buffer, the datatype and the communicator, and `raw` is writable.
        match unsafe {
            receive(buffer, count, datatype, rank, tag, communicator.as_ptr(), &mut raw)
        } {
            OPAL_SUCCESS => NonNull::new(raw).map(InnerRequest).ok_or(RSAMSH_ERR_REQUEST),
            error => Err(error),
        }
    }

    /// The status of the inner PML's oldest unexpected message for `rank` and `tag`. A probe that fails finds nothing.
    pub fn peek(&self, Probed(communicator, _): &Probed, rank: i32, tag: i32) -> Option<Status> {
        let probe = self.inner.pml.pml_iprobe.expect("the inner PML has no pml_iprobe");
        let (mut is_found, mut found) = (0, status(0, 0, 0, 0));
        // SAFETY: `Probed` keeps the communicator live, and both outputs are writable.
        let error = unsafe { probe(rank, tag, communicator.as_ptr(), &mut is_found, &mut found) };
        // pml/ucx reports a negative tag without its sign.
        let tag = if tag == ANY_TAG { found.MPI_TAG } else { tag };
        (error == OPAL_SUCCESS && is_found != 0).then_some(Status { MPI_TAG: tag, ..found })
    }
}

impl InnerRequest {
    /// # Safety
    /// `raw` must be an active request that is not persistent, and nothing else may wait for it or free it.
    pub unsafe fn from_raw(raw: *mut ompi_request_t) -> Self {
        Self(NonNull::new(raw).expect("a PML has returned no request"))
    }

    pub fn is_complete(&self) -> bool {
        // SAFETY: the request is live until `finish` takes `self`.
        unsafe { is_complete(self.0.as_ptr()) }
    }

    /// Asks for the request to be cancelled. Some PMLs decide later, so only its final status tells.
    pub fn cancel(&self) {
        let raw = self.0.as_ptr();
        if !self.is_complete() {
            // SAFETY: the request is live until `finish` takes `self`.
            unsafe { (*raw).req_cancel.map(|cancel| cancel(raw, 1)) };
        }
    }

    /// Waits in Open MPI's own way, which polls every transport equally often. The request must have this `envelope`.
    pub fn wait(&self, envelope: Envelope) {
        if !self.is_complete() {
            // SAFETY: the request is live until `finish` takes `self`.
            OpenMpiWait::during(envelope, || unsafe { rsamsh_request_wait(self.0.as_ptr()) });
        }
    }

    /// Frees the request, which must be complete, and returns its status.
    pub fn finish(self) -> Status {
        assert!(self.is_complete(), "a request of the inner PML was freed before it had ended");
        let mut raw = self.0.as_ptr();
        // SAFETY: the request is live, its status is final, and `self` is not used after the free.
        unsafe {
            let status = (*raw).req_status;
            (*raw).req_free.expect("a request has no free function")(&mut raw);
            status
        }
    }
}
