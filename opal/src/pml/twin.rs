//! A twin: the copy in ob1 of a receive from `MPI_ANY_SOURCE`, which catches the senders that rsamsh does not carry.
//! Both receive into the same buffer, so a local message must cancel the twin before it may match.
//!
//! ob1's cancel is not thread-safe, so twins are used only without `MPI_THREAD_MULTIPLE`.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use opal_sys::*;

use super::call::{Call, Kind};
use super::request::{Pending, Request, Status};
use super::tables::Tables;

/// ob1's request for a twin that has not completed.
pub struct Twin(NonNull<ompi_request_t>);

// SAFETY: a request belongs to no thread, and twins exist only where one thread at a time calls MPI.
unsafe impl Send for Twin {}

/// Frees ob1's request, and returns its status.
///
/// # Safety
/// `twin` must be a complete request of ob1's, and must not be used again.
unsafe fn free(mut twin: *mut ompi_request_t) -> Status {
    // SAFETY: the caller passes a live, complete request, and its status is read before it is freed.
    unsafe {
        let status = (*twin).req_status;
        (*twin).req_free.expect("a request of ob1 has no free function")(&mut twin);
        status
    }
}

impl Twin {
    /// Posts `call` in ob1 too. If ob1 completes it at once, the status comes back as the `Err`.
    ///
    /// # Safety
    /// `request` must be active, and stay so until the twin is withdrawn or `callback` runs. `callback` must pass
    /// its argument to [`Self::finish`], which frees ob1's request and makes a new `Pending`. So once `callback` has
    /// run, or [`Self::withdraw`] has failed, neither the `Twin` nor the old `Pending` may complete or cancel anything.
    pub unsafe fn post(
        tables: &Tables,
        call: &Call,
        request: Request<'_>,
        callback: unsafe extern "C" fn(*mut ompi_request_t) -> c_int,
    ) -> Result<Self, Status> {
        let (Call { buffer, count, datatype, rank, tag, .. }, mut twin) = (*call, ptr::null_mut());
        let (receive, communicator) = (
            tables.inner.pml.pml_irecv.expect("ob1 has no pml_irecv function"),
            call.communicator.as_ptr(),
        );
        assert!(call.kind == Kind::Receive, "a send was posted as a receive in ob1");
        // SAFETY: `Call::new` vouches for the arguments of the receive, and after a success `twin` is a live request.
        unsafe {
            let error = receive(buffer, count, datatype, rank, tag, communicator, &mut twin);
            assert_eq!(error, OPAL_SUCCESS, "ob1 could not post a receive from MPI_ANY_SOURCE");
            if !(*twin).req_complete.is_null() {
                return Err(free(twin));
            }
            (*twin).req_complete_cb_data = request.as_ptr().cast();
            (*twin).req_complete_cb = Some(callback);
            Ok(Self(NonNull::new_unchecked(twin)))
        }
    }

    /// Cancels and frees the twin, and returns true. If ob1 has already matched it, this returns false, and the twin's
    /// callback will complete the receive.
    pub fn withdraw(self) -> bool {
        let twin = self.0.as_ptr();
        // SAFETY: the caller of `post` does not call this once the callback has run, so the twin is live. A cancel that
        // succeeds completes it, as `free` requires.
        unsafe {
            let callback = ptr::replace(&raw mut (*twin).req_complete_cb, None);
            (*twin).req_cancel.expect("a request of ob1 has no cancel function")(twin, 1);
            let is_cancelled = (*twin).req_status._cancelled != 0;
            if is_cancelled {
                free(twin);
            } else {
                (*twin).req_complete_cb = callback;
            }
            is_cancelled
        }
    }

    /// Frees a twin that has received a message, and returns rsamsh's request with the twin's status.
    ///
    /// # Safety
    /// `twin` must be the argument of the callback given to [`Self::post`], and that callback must then return 1, so
    /// that Open MPI does not touch the freed twin.
    pub unsafe fn finish(twin: *mut ompi_request_t) -> Pending {
        // SAFETY: `post` stored rsamsh's request in `req_complete_cb_data`, and its caller keeps that request active
        // until now.
        unsafe {
            let mut pending = Pending::new(Request::from_raw((*twin).req_complete_cb_data.cast()));
            pending.set_status(free(twin));
            pending
        }
    }
}
