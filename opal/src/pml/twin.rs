//! A receive in ob1 that stands beside a wildcard receive of ours, for the senders that we do not carry.
//! ob1's cancel is not safe under threads, so nothing here is.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use opal_sys::*;

use super::call::{Call, Kind};
use super::request::{Pending, Request, Status};
use super::tables::Tables;

/// One that has not completed.
pub struct Twin(NonNull<ompi_request_t>);

// SAFETY: Open MPI lets any thread use a request.
unsafe impl Send for Twin {}

/// # Safety
/// `twin` must be complete, and is not to be used again.
unsafe fn free(mut twin: *mut ompi_request_t) -> Status {
    // SAFETY: the caller's promise.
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
        // SAFETY: these are the arguments of a receive, and ob1 returns a live request.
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

    /// Cancels and frees it, unless ob1 has matched it. Returns whether it did.
    pub fn withdraw(self) -> bool {
        let twin = self.0.as_ptr();
        // SAFETY: it is live, since its callback has not run, and a cancel that succeeds completes it.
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

    /// Frees one that has received a message, and returns our request with its status.
    ///
    /// # Safety
    /// `twin` must be what the callback has been given, which must then return 1.
    pub unsafe fn finish(twin: *mut ompi_request_t) -> Pending {
        // SAFETY: `post` put our request there, which stays active while its twin does.
        unsafe {
            let mut pending = Pending::new(Request::from_raw((*twin).req_complete_cb_data.cast()));
            pending.set_status(free(twin));
            pending
        }
    }
}
