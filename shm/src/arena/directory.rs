//! The list of an arena's segments, in its owner's home. It only grows.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::connect::segments::{Segment, SegmentId};
use crate::memory::Memory;
use crate::os::region::Words;

const WORD: usize = size_of::<u64>();
const START: usize = WORD;
const LEN: usize = 2 * WORD;
const ID: usize = 3 * WORD;
const ENTRY: usize = 3 * WORD;

/// A count, and that many entries.
#[derive(Clone)]
pub struct Directory(pub Words);

impl Directory {
    /// How many segments it has room for.
    pub const SEGMENTS: usize = 64;
    pub const SIZE: usize = WORD + Self::SEGMENTS * ENTRY;

    pub fn count(&self) -> usize {
        Self::SEGMENTS.min(self.0.load(0, Acquire) as usize)
    }

    /// For its owner, one call at a time.
    pub fn add(&self, segment: &Segment) {
        let (index, region) = (self.count(), segment.region());
        for (field, value) in
            [(START, region.address(0) as u64), (LEN, region.len() as u64), (ID, segment.id().0)]
        {
            self.0.store(index * ENTRY + field, value, Relaxed);
        }
        self.0.store(0, index as u64 + 1, Release);
    }

    /// The index of the segment that has the `len` bytes at the owner's `address`, and their offset in it.
    #[inline]
    pub fn find(&self, address: u64, len: usize) -> Option<(usize, usize)> {
        (0..self.count()).find_map(|index| {
            let offset = address.checked_sub(self.0.load(index * ENTRY + START, Relaxed))?;
            (offset.checked_add(len as u64)? <= self.0.load(index * ENTRY + LEN, Relaxed))
                .then_some((index, offset as usize))
        })
    }

    pub fn id(&self, index: usize) -> SegmentId {
        SegmentId(self.0.load(index * ENTRY + ID, Relaxed))
    }
}
