//! The sizes from which the layouts of a home and of an inbox are built.

use crate::os::cache::LINE;
use crate::os::region::{Region, Words};

pub const PAGE: usize = 4096;
pub const WORD: usize = size_of::<u64>();
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
pub const APART: usize = 128;
/// The most slots of a ring that a pair in shared memory always has.
pub const SHORT_RING: usize = 4;

pub fn line(region: &Region, at: usize) -> Words {
    region.part(at, LINE).into_words()
}
