//! The dimensions of a segment of inboxes, and the offsets of its parts that follow from them.

use config::Lane;

use super::units::{APART, PAGE, SHORT_RING, WORD};
use crate::os::cache::LINE;
use crate::sync::ring;

/// How many inboxes share one segment in shared memory, so that a peer costs less than a page on each lane.
const PLACES: usize = 64;

/// The dimensions of a segment of inboxes. Both sides of a pair compute all offsets from them.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The slots of each lane's ring.
    pub slots: usize,
    pub lanes: usize,
    /// The bytes of each lane's bulk buffers. It is 0 in shared memory, where the buffers lie in the sender's home.
    pub pool_len: usize,
    /// How many inboxes the segment holds.
    pub places: usize,
}

impl Shape {
    /// The shape in shared memory, for an owner whose long rings have `slots` slots. The inbox has only short rings.
    pub fn nearby(slots: usize, lanes: usize) -> Self {
        Self { slots: slots.min(SHORT_RING), lanes, pool_len: 0, places: PLACES }
    }

    /// The shape over SCIF: one inbox with full rings and its own bulk buffers, since a SCIF peer cannot read the
    /// sender's home.
    pub fn across(slots: usize, lanes: usize, pool_len: usize) -> Self {
        Self { slots, lanes, pool_len: pool_len.next_multiple_of(PAGE), places: 1 }
    }

    /// The size of a segment in bytes, or `None` if the dimensions, which may come from a peer, are invalid.
    pub fn len(self) -> Option<usize> {
        let fits = self.slots <= ring::MAX_SLOTS && self.pool_len <= u32::MAX as usize;
        (fits && self.slots.is_power_of_two() && self.pool_len.is_multiple_of(PAGE))
            .then(|| self.pool_at(self.lanes))
    }

    /// The bytes of one inbox's flags: three words for the pair and four for each lane, in whole cache lines.
    pub(super) fn flags_len(self) -> usize {
        ((3 + 4 * self.lanes) * WORD).next_multiple_of(LINE)
    }

    /// The bytes of one lane in one inbox: the credit, and then the ring.
    pub(super) fn lane_len(self) -> usize {
        APART + self.slots * ring::SLOT
    }

    /// The offset at which all inboxes' parts for `lane` lie side by side. The claim counters and notices follow the
    /// last lane.
    pub(super) fn lane_at(self, lane: usize) -> usize {
        (self.places * self.flags_len()).next_multiple_of(APART)
            + lane * self.places * self.lane_len()
    }

    /// The offset of the bulk buffers of `lane`, which come last in the segment and start on a page.
    pub(super) fn pool_at(self, lane: usize) -> usize {
        let pools_before = (0..lane).filter(|lane| Lane::new(*lane).has_pool_over_scif()).count();
        (self.lane_at(self.lanes) + self.places * 2 * APART).next_multiple_of(PAGE)
            + pools_before * self.pool_len
    }
}
