//! The handles that matched probes return.

use std::ptr;

use opal_sys::*;

use super::call::References;
use crate::communicator::Communicator;

/// A message that a probe has matched, and what keeps its communicator.
pub struct Matched<T> {
    pub message: T,
    pub references: References,
}

/// Makes the handle for a message of `len` bytes from the rank `source`.
pub fn wrap<T>(
    message: T,
    communicator: Communicator,
    source: i32,
    len: usize,
) -> *mut ompi_message_t {
    let references = References::new(communicator, ptr::null_mut());
    // SAFETY: a new handle is ours to fill.
    let handle = unsafe { rsamsh_message_allocate().as_mut() }
        .expect("out of memory while allocating an MPI_Message");
    (handle.comm, handle.peer, handle.count) = (communicator.as_ptr(), source, len);
    handle.req_ptr = Box::into_raw(Box::new(Matched { message, references })).cast();
    handle
}

/// Takes the message back, and leaves `MPI_MESSAGE_NULL`.
///
/// # Safety
/// The handle must be one that [`wrap`] made of a `T`.
pub unsafe fn unwrap<T>(handle: *mut *mut ompi_message_t) -> Matched<T> {
    // SAFETY: the caller's promise.
    unsafe {
        let matched = Box::from_raw((**handle).req_ptr.cast());
        rsamsh_message_free(handle);
        *matched
    }
}
