//! The list of an arena's segments. It lies in the owner's home segment, so a peer can tell from an address alone
//! whether it can map that memory. Entries are only ever added.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::Memory;
use crate::os::region::Words;
use crate::segments::{Segment, SegmentId};

const WORD: usize = size_of::<u64>();
const START: usize = WORD;
const LEN: usize = 2 * WORD;
const ID: usize = 3 * WORD;
const ENTRY: usize = 3 * WORD;

/// A word with the number of entries, and then three words for each segment: its address in the owner, its length and
/// its [`SegmentId`].
#[derive(Clone)]
pub struct Directory(pub Words);

impl Directory {
    /// The most segments that an arena can have. `ArenaView` keeps one bit for each in a `u64`.
    pub const SEGMENTS: usize = 64;
    pub const SIZE: usize = WORD + Self::SEGMENTS * ENTRY;

    pub fn count(&self) -> usize {
        Self::SEGMENTS.min(self.0.load(0, Acquire) as usize)
    }

    /// Appends an entry for `segment`. Only the owner may call this, from one thread at a time. The count is stored
    /// last, with `Release`, so that a peer never sees half an entry.
    pub fn add(&self, segment: &Segment) {
        let (index, region) = (self.count(), segment.region());
        for (field, value) in
            [(START, region.address(0) as u64), (LEN, region.len() as u64), (ID, segment.id().0)]
        {
            self.0.store(index * ENTRY + field, value, Relaxed);
        }
        self.0.store(0, index as u64 + 1, Release);
    }

    /// Finds the segment that holds all `len` bytes at `address` in the owner, and returns its index and their offset.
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
