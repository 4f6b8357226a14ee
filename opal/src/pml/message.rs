//! The `MPI_Message` handles that `MPI_Mprobe` and `MPI_Improbe` return.

use std::ptr;

use opal_sys::*;

use super::call::References;
use crate::communicator::Communicator;

/// A message that a matched probe has taken, and the reference that keeps its communicator live until it is received.
pub struct Matched<T> {
    pub message: T,
    pub references: References,
}

/// Makes an `MPI_Message` that owns `message`, which has `len` bytes and comes from the rank `source`.
pub fn wrap<T>(
    message: T,
    communicator: Communicator,
    source: i32,
    len: usize,
) -> *mut ompi_message_t {
    let references = References::new(communicator, ptr::null_mut());
    // SAFETY: the allocation is null or a new object, to which nothing else points yet.
    let handle = unsafe { rsamsh_message_allocate().as_mut() }
        .expect("out of memory while allocating an MPI_Message");
    (handle.comm, handle.peer, handle.count) = (communicator.as_ptr(), source, len);
    handle.req_ptr = Box::into_raw(Box::new(Matched { message, references })).cast();
    handle
}

/// Takes the message out of `*handle`, frees the handle, and stores `MPI_MESSAGE_NULL` in its place.
///
/// # Safety
/// `handle` must be writable, and hold a live handle that [`wrap`] made of a `T`.
pub unsafe fn unwrap<T>(handle: *mut *mut ompi_message_t) -> Matched<T> {
    // SAFETY: `wrap` stored a `Box<Matched<T>>` in `req_ptr`, and freeing the handle keeps it from being taken twice.
    unsafe {
        let matched = Box::from_raw((**handle).req_ptr.cast());
        rsamsh_message_free(handle);
        *matched
    }
}
