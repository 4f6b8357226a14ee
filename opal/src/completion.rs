//! The word by which a request of any component says that it is complete.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use opal_sys::{ompi_request_t, rsamsh_request_complete};

use crate::progress::uses_threads;

/// The values of `req_complete`. While a thread waits in Open MPI, that field points to its wait object instead.
pub const PENDING: *mut c_void = ptr::null_mut();
pub const COMPLETED: *mut c_void = ptr::without_provenance_mut(1);

/// Whether a request of any component is complete.
///
/// # Safety
/// `request` must be live.
#[inline(always)]
pub unsafe fn is_complete(request: *mut ompi_request_t) -> bool {
    // SAFETY: the caller keeps the request live, and with threads Open MPI changes this word only atomically.
    unsafe { AtomicPtr::from_ptr(&raw mut (*request).req_complete) }.load(Acquire) == COMPLETED
}

/// Marks a request as complete without calling Open MPI, unless a thread has put its wait object there. Returns whether
/// it did.
///
/// # Safety
/// `request` must be live and have no callback. Without threads, Open MPI must not be asked to wait for it among
/// others, since it then changes the word by a plain load and store.
pub unsafe fn try_complete(request: *mut ompi_request_t) -> bool {
    // SAFETY: the caller keeps the request live, and rules out the one change of this word that is not atomic.
    let word = unsafe { AtomicPtr::from_ptr(&raw mut (*request).req_complete) };
    word.compare_exchange(PENDING, COMPLETED, Release, Relaxed).is_ok()
}

/// Marks a request as complete. A plain store does that, unless Open MPI has a callback to run or may have a waiter to
/// wake.
///
/// # Safety
/// `request` must be live and pending. Its waiter may free it as soon as it is marked.
#[inline(always)]
pub unsafe fn complete(request: *mut ompi_request_t) {
    // SAFETY: the caller keeps the request live, and its fields are read here only if no other thread is in MPI.
    unsafe {
        if !uses_threads().load(Relaxed)
            && { (*request).req_complete_cb }.is_none()
            && (*request).req_complete == PENDING
        {
            (*request).req_complete = COMPLETED;
        } else {
            rsamsh_request_complete(request);
        }
    }
}
