//! Where a buffered send keeps its copy: in the buffer that the program has attached, or on the heap.

use std::ffi::c_void;
use std::ptr::NonNull;

use opal_sys::{rsamsh_attached_allocate, rsamsh_attached_buffer, rsamsh_attached_free};
use shm::{Sink, Source};

use crate::communicator::Communicator;
use crate::datatype::Packer;

enum Memory {
    /// The space is part of this attached buffer. `MPI_Buffer_detach` waits until all parts have been given back.
    Attached(*mut c_void),
    Heap,
}

/// The memory for the copy of one buffered message. Dropping it without [`Self::give_back`] leaks the memory, so that a
/// packer into it never dangles.
pub struct Space {
    start: NonNull<u8>,
    len: usize,
    memory: Memory,
}

// SAFETY: a `Space` is the only owner of its bytes, and both Open MPI's allocator and the heap take a lock to free
// them.
unsafe impl Send for Space {}

impl Space {
    /// Takes `len` bytes from the attached buffer that serves `communicator`, or returns `None` if it has no room. This
    /// may run progress.
    pub fn attached(communicator: Communicator, len: usize) -> Option<Self> {
        // SAFETY: whoever made the `Communicator` keeps it live while it is used, as its `from_raw` demands.
        let buffer = unsafe { rsamsh_attached_buffer(communicator.as_ptr()) };
        // SAFETY: `buffer` is what Open MPI gave for this communicator, and its allocator returns null for a size it
        // cannot serve.
        let allocate = || NonNull::new(unsafe { rsamsh_attached_allocate(buffer, len) });
        // A failed allocation runs progress, which may finish earlier buffered sends, so a second try can succeed.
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

    /// Packs the next `len` bytes of `data` into the space, and returns a packer over that copy.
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
        // SAFETY: each kind of memory goes back to the allocator that it came from, and only once, since this consumes
        // the space.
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
