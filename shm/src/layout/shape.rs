//! The dimensions of a segment of inboxes, and the offsets of its parts that follow from them.

use config::Lane;

use super::units::{APART, PAGE, SHORT_RING, WORD};
use crate::os::cache::LINE;
use crate::sync::ring;

/// How many inboxes share a segment.
const PLACES: usize = 64;

/// The dimensions of a segment of inboxes.
#[derive(Clone, Copy)]
pub struct Shape {
    pub slots: usize,
    pub lanes: usize,
    pub pool_len: usize,
    pub places: usize,
}

impl Shape {
    /// In shared memory, for an owner whose pooled rings have this many slots.
    pub fn nearby(slots: usize, lanes: usize) -> Self {
        Self { slots: slots.min(SHORT_RING), lanes, pool_len: 0, places: PLACES }
    }

    pub fn across(slots: usize, lanes: usize, pool_len: usize) -> Self {
        Self { slots, lanes, pool_len: pool_len.next_multiple_of(PAGE), places: 1 }
    }

    /// The size of a segment, if there can be one of this shape.
    pub fn len(self) -> Option<usize> {
        let fits = self.slots <= ring::MAX_SLOTS && self.pool_len <= u32::MAX as usize;
        (fits && self.slots.is_power_of_two() && self.pool_len.is_multiple_of(PAGE))
            .then(|| self.pool_at(self.lanes))
    }

    pub(super) fn flags_len(self) -> usize {
        ((2 + 3 * self.lanes) * WORD).next_multiple_of(LINE)
    }

    /// A lane's part of an inbox is its credit, and then its ring. The claims and the notice follow the last lane.
    pub(super) fn lane_len(self) -> usize {
        APART + self.slots * ring::SLOT
    }

    pub(super) fn lane_at(self, lane: usize) -> usize {
        (self.places * self.flags_len()).next_multiple_of(APART)
            + lane * self.places * self.lane_len()
    }

    pub(super) fn pool_at(self, lane: usize) -> usize {
        let pools_before = (0..lane).filter(|lane| Lane::new(*lane).has_pool_over_scif()).count();
        (self.lane_at(self.lanes) + self.places * 2 * APART).next_multiple_of(PAGE)
            + pools_before * self.pool_len
    }
}
