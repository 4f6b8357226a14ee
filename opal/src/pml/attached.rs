//! Where a buffered send keeps its copy: in the buffer that the program has attached, or on the heap.

use std::ffi::c_void;
use std::ptr::NonNull;

use opal_sys::{rsamsh_attached_allocate, rsamsh_attached_buffer, rsamsh_attached_free};
use shm::{Sink, Source};

use crate::communicator::Communicator;
use crate::datatype::Packer;

enum Memory {
    /// The buffer that it is part of. Detaching waits until all parts have been given back.
    Attached(*mut c_void),
    Heap,
}

/// The memory of one copy. Dropping it leaks that memory.
pub struct Space {
    start: NonNull<u8>,
    len: usize,
    memory: Memory,
}

// SAFETY: both allocators have locks.
unsafe impl Send for Space {}

impl Space {
    /// Room in the buffer that serves `communicator`, if there is any. This may run progress.
    pub fn attached(communicator: Communicator, len: usize) -> Option<Self> {
        // SAFETY: a `Communicator` is live while it is used.
        let buffer = unsafe { rsamsh_attached_buffer(communicator.as_ptr()) };
        // SAFETY: the buffer is Open MPI's, and its allocator takes any size.
        let allocate = || NonNull::new(unsafe { rsamsh_attached_allocate(buffer, len) });
        // The progress after a failure may make room.
        Some(Self {
            start: allocate().or_else(allocate)?.cast(),
            len,
            memory: Memory::Attached(buffer),
        })
    }

    pub fn on_heap(len: usize) -> Self {
        Self {
            start: NonNull::from(Box::leak(Box::<[u8]>::new_uninit_slice(len))).cast(),
            len,
            memory: Memory::Heap,
        }
    }

    /// Fills it from `data`, and returns the copy.
    pub fn fill(&mut self, data: &mut Packer) -> Packer {
        // SAFETY: the space has `len` bytes, which stay valid until the unsafe `give_back`.
        unsafe {
            data.pack(Sink::from_raw(self.start.as_ptr(), self.len));
            Source::from_raw(self.start.as_ptr(), self.len).into()
        }
    }

    /// # Safety
    /// Nothing that [`Self::fill`] has returned may be used again, nor anything that was taken from that.
    pub unsafe fn give_back(self) {
        let start = self.start.as_ptr();
        // SAFETY: each kind of memory goes back to where it was allocated, once, since this consumes the space.
        unsafe {
            match self.memory {
                Memory::Attached(buffer) => rsamsh_attached_free(buffer, start.cast()),
                Memory::Heap => {
                    drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(start, self.len)))
                }
            }
        }
    }
}
