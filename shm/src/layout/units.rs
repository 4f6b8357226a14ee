//! The sizes from which the layouts of a home and of an inbox are built.

pub use crate::memory::APART;
use crate::os::cache::LINE;
use crate::os::region::{Region, Words};

pub const PAGE: usize = 4096;
pub const WORD: usize = size_of::<u64>();
/// The slots of the ring that each pair in shared memory has on each lane. It is small because every peer costs one;
/// busy streams move to a long ring.
pub const SHORT_RING: usize = 4;

/// The 64 bytes at offset `at` of `region`, as atomic words. A `Words` cannot be shorter, so single words are reached
/// this way too.
pub fn line(region: &Region, at: usize) -> Words {
    region.part(at, LINE).into_words()
}
