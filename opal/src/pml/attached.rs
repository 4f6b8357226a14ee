//! The buffers that a program attaches for its buffered sends.

use std::ffi::c_void;
use std::ptr::NonNull;

use opal_sys::{rsamsh_attached_allocate, rsamsh_attached_buffer, rsamsh_attached_free};
use shm::{Sink, Source};

use crate::communicator::Communicator;
use crate::datatype::Packer;

/// A part of one. Detaching waits until all have been given back.
pub struct Space {
    buffer: *mut c_void,
    start: NonNull<c_void>,
}

// SAFETY: the allocator has a lock.
unsafe impl Send for Space {}

impl Space {
    /// Copies `data` to the buffer that serves `communicator`, if there is room, and returns the copy, which is for
    /// use while the space is held. This may run progress.
    pub fn copy(communicator: Communicator, mut data: Packer) -> Option<(Self, Packer)> {
        let len = data.len();
        // SAFETY: it is live.
        let buffer = unsafe { rsamsh_attached_buffer(communicator.as_ptr()) };
        // SAFETY: it takes any size.
        let allocate = || NonNull::new(unsafe { rsamsh_attached_allocate(buffer, len) });
        // The progress after a failure may make room.
        let start = allocate().or_else(allocate)?;
        // SAFETY: the space has `len` bytes, and is ours.
        unsafe {
            data.pack(Sink::from_raw(start.as_ptr().cast(), len));
            Some((Self { buffer, start }, Source::from_raw(start.as_ptr().cast(), len).into()))
        }
    }

    pub fn give_back(self) {
        // SAFETY: it was allocated there, and this consumes it.
        unsafe { rsamsh_attached_free(self.buffer, self.start.as_ptr()) };
    }
}
