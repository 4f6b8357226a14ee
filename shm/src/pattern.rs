//! Tells a conversation (sends and arrivals alternate) from a stream (they go one way), to choose the right prefetch.
//!
//! A send must first take its slot's cache line from the reader that polls it, which is half the latency. In a
//! conversation, an arrival predicts a send, so the receiver prefetches the answer's slot while the layers above are
//! still at work. In a stream, the writer prefetches some slots ahead, and the reader reads a batch. Either prefetch
//! slows the other pattern down.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The address of the slot that this process will write next on one lane to one peer, or null if a message has arrived
/// from that peer since the last send. The address is only prefetched, so a stale one is harmless.
#[derive(Default)]
pub struct Pattern(AtomicPtr<u8>);

impl Pattern {
    /// Records a send, and the slot that the next send will use. Returns true if nothing has arrived since the previous
    /// send, which marks a stream.
    pub fn note_sent(&self, next_slot: *const u8) -> bool {
        let is_stream = !self.0.load(Relaxed).is_null();
        self.0.store(next_slot.cast_mut(), Relaxed);
        is_stream
    }

    /// The slot of the next send, if this process has sent since the previous arrival.
    pub fn answer_slot(&self) -> Option<*const u8> {
        let slot = self.0.load(Relaxed);
        (!slot.is_null()).then_some(slot.cast_const())
    }

    /// Records an arrival. In a conversation, it returns the slot that the answer will use.
    pub fn take_answer_slot(&self) -> Option<*const u8> {
        let slot = self.answer_slot();
        self.0.store(ptr::null_mut(), Relaxed);
        slot
    }
}
