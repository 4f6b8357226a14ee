//! Private memory for partial results and packed copies. Long buffers are pooled, so that a repeated call neither
//! allocates nor touches new pages.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use policy::tuning;
use shm::{LINE, Sink, lock};

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Gives the pooled buffers back to the allocator.
pub fn free_spare_scratch() {
    *lock(&SPARE) = Vec::new();
}

/// A buffer that grows as needed. Up to a cache line lies in the value itself, so a short call allocates nothing.
#[repr(C, align(64))]
pub struct Scratch {
    line: [u8; LINE],
    /// `drop` empties this, which spares a short call the code that frees a vector.
    heap: ManuallyDrop<Vec<u8>>,
}

impl Default for Scratch {
    #[inline(always)]
    fn default() -> Self {
        Self { line: [0; LINE], heap: ManuallyDrop::default() }
    }
}

impl Scratch {
    /// `len` bytes that start on a cache line, and so suit any element. They keep their values from one call to the
    /// next with the same `len`.
    #[inline(always)]
    pub fn sink(&mut self, len: usize) -> Sink<'_> {
        if len <= LINE {
            return Sink::from(&mut self.line[..len]);
        }
        if self.heap.len() < len + LINE {
            self.grow(len + LINE);
        }
        let start = self.heap.as_ptr().addr().wrapping_neg() % LINE;
        Sink::from(&mut self.heap[start..start + len])
    }

    #[inline(never)]
    fn grow(&mut self, len: usize) {
        let mut spare = lock(&SPARE);
        let found = spare.iter().rposition(|buffer| buffer.len() >= len);
        *self.heap = found.map_or_else(|| vec![0; len], |at| spare.remove(at));
    }

    /// Pools the buffer in place of the one that has been idle longest.
    #[inline(never)]
    fn give_back(&mut self) {
        let heap = std::mem::take(&mut *self.heap);
        if heap.len() <= tuning::SPARE_SCRATCH_MAX {
            let mut spare = lock(&SPARE);
            if spare.len() == tuning::SPARE_SCRATCHES {
                spare.remove(0);
            }
            spare.push(heap);
        }
    }
}

impl Drop for Scratch {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.heap.is_empty() {
            self.give_back();
        }
    }
}
