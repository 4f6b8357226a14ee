//! Telling a conversation from a stream, so that each gets the prefetch that helps it.
//!
//! A send must first take its slot's line from the reader that polls it, which is half the latency.
//! In a conversation, the arrival of a message foretells a send, so the reader asks for that line
//! while the layers above are still at work. In a stream, the writer takes lines some slots ahead,
//! and the reader reads a batch. Either guess slows the other pattern down.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The slot that this process will write next on one lane to one peer, or null if it has heard from
/// that peer since it last wrote. The address is only ever prefetched.
#[derive(Default)]
pub struct Pattern(AtomicPtr<u8>);

impl Pattern {
    /// Notes a send. Returns whether it continues a stream.
    #[inline(always)]
    pub fn note_sent(&self, next_slot: *const u8) -> bool {
        let is_stream = !self.0.load(Relaxed).is_null();
        self.0.store(next_slot.cast_mut(), Relaxed);
        is_stream
    }

    /// Notes an arrival. In a conversation, returns the slot that the answer will take.
    #[inline(always)]
    pub fn note_heard(&self) -> Option<*const u8> {
        let slot = self.0.load(Relaxed);
        self.0.store(ptr::null_mut(), Relaxed);
        (!slot.is_null()).then_some(slot.cast_const())
    }
}
