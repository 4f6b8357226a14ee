//! The few words that a message changes. While none has changed, a poll of the lanes would find nothing.

use std::sync::atomic::Ordering::Relaxed;

use config::Lane;

use crate::memory::Memory;
use crate::os::region::Words;
use crate::sync::doorbell::Doorbell;

/// The doorbell, and the next slot of each watched ring. It holds until one of its receivers is polled.
pub struct PollSet {
    doorbell: Doorbell<Words>,
    /// Each with the header that it had while it was empty.
    slots: Vec<(Words, u64)>,
}

impl PollSet {
    pub(crate) fn new(doorbell: Doorbell<Words>, rings: usize) -> Self {
        Self { doorbell, slots: Vec::with_capacity(rings) }
    }

    pub(super) fn add(&mut self, slot: Words) {
        let header = slot.load(0, Relaxed);
        self.slots.push((slot, header));
    }

    /// Lets go of all rings.
    pub fn clear(&mut self) {
        self.slots.clear();
    }

    /// Whether nothing has come since it was filled.
    #[inline(always)]
    pub fn is_unchanged(&self) -> bool {
        !(0..config::LANES).any(|lane| self.doorbell.is_notified(Lane::new(lane)))
            && self.slots.iter().all(|(slot, header)| slot.load(0, Relaxed) == *header)
    }
}
