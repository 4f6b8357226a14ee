//! A cheap test for new messages on all lanes, which looks only at the few words that a message would change.

use std::sync::atomic::Ordering::Relaxed;

use config::Lane;

use crate::memory::Memory;
use crate::os::region::Words;
use crate::sync::doorbell::Doorbell;

/// The doorbell, and the next slot of each watched ring. Polling a receiver may advance its rings, so the set must be
/// filled again after any poll.
pub struct PollSet {
    doorbell: Doorbell<Words>,
    /// Each slot, with the header word that it had while it was empty. Any other value means that a record has come.
    slots: Vec<(Words, u64)>,
}

impl PollSet {
    pub(crate) fn new(doorbell: Doorbell<Words>, rings: usize) -> Self {
        Self { doorbell, slots: Vec::with_capacity(rings) }
    }

    /// Adds the slot in which a ring's next record will arrive, and remembers its present header.
    pub(super) fn add(&mut self, slot: Words) {
        let header = slot.load(0, Relaxed);
        self.slots.push((slot, header));
    }

    /// Removes all slots, so that the set can be filled again and keeps no departed peer's memory mapped.
    pub fn clear(&mut self) {
        self.slots.clear();
    }

    /// Whether no message has arrived since the set was filled, in which case the caller can skip polling the lanes.
    #[inline(always)]
    pub fn is_unchanged(&self) -> bool {
        !(0..config::LANES).any(|lane| self.doorbell.is_notified(Lane::new(lane)))
            && self.slots.iter().all(|(slot, header)| slot.load(0, Relaxed) == *header)
    }
}
