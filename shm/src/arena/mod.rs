//! Memory that peers can map: blocks in a few segments, which grow in length as more are needed.

pub mod directory;
mod heap;
pub mod view;

use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::param::page_size;

use crate::connect::segments::{Exports, Segment};
use crate::error::{Context, Error};
use crate::lock;
use crate::os::cache::LINE;
use crate::os::region::{HUGE_PAGE, Region, User};
use crate::os::snapshot::PrivateInChild;
use directory::Directory;
use heap::Heap;

/// By user. Every peer maps the first segment of rsamsh's own blocks, which are small.
const SMALLEST_SEGMENT: [usize; 2] = [256 << 10, 1 << 20];
const MAKING: &str = "make shared memory";

/// The blocks of one [`User`].
#[derive(Default)]
struct Pool {
    heap: Heap,
    segments: Vec<Segment>,
    private_in_child: Vec<PrivateInChild>,
}

/// The segment that has `address`, and its offset in that.
fn locate(segments: &[Segment], address: usize) -> (&Segment, usize) {
    let mut offsets = segments
        .iter()
        .map(|segment| (segment, address.wrapping_sub(segment.region().address(0).addr())));
    offsets
        .find(|(segment, offset)| *offset < segment.region().len())
        .expect("the heap has only these")
}

impl Pool {
    fn trim(&mut self, most: usize) {
        self.heap.trim(most, page_size(), |range| {
            let (segment, offset) = locate(&self.segments, range.start);
            segment.region().release(offset..offset + range.len());
        });
    }
}

/// A node's own arena. Any thread may use it. rsamsh's blocks lie apart from the program's, so that a peer which has
/// no room to map those can still map these.
pub struct Arena {
    pools: Mutex<[Pool; 2]>,
    directory: Directory,
    exports: Arc<Exports>,
    most_kept: usize,
}

impl Arena {
    pub(crate) fn new(directory: Directory, exports: Arc<Exports>, most_kept: usize) -> Self {
        Self { pools: Mutex::default(), directory, exports, most_kept }
    }

    /// A block of any bytes that starts on a cache line, and on a multiple of `alignment`, rounded up to a power of two.
    pub fn allocate(&self, user: User, len: usize, alignment: usize) -> Result<Region, Error> {
        if len.max(alignment) > isize::MAX as usize / 4 {
            return Err(Errno::NOMEM).trying_to(MAKING);
        }
        let is_huge = len >= HUGE_PAGE;
        let alignment = alignment.max(if is_huge { HUGE_PAGE } else { LINE }).next_power_of_two();
        let pool = &mut lock(&self.pools)[user as usize];
        let mut start = pool.heap.allocate(len, alignment);
        if start.is_none() {
            pool.trim(0);
            start = pool.heap.allocate(len, alignment);
        }
        if start.is_none() {
            self.grow(pool, user, len + alignment + 2 * LINE)?;
            start = pool.heap.allocate(len, alignment);
        }
        let start = start.expect("it has grown by that much");
        let (segment, offset) = locate(&pool.segments, start);
        let block = segment.region().part(offset, len);
        if let Err(error) = segment.reserve(offset..offset + len) {
            pool.heap.free(start);
            return Err(error);
        }
        if is_huge {
            block.prefer_huge_pages();
        }
        Ok(block)
    }

    fn grow(&self, pool: &mut Pool, user: User, least: usize) -> Result<(), Error> {
        if self.directory.count() == Directory::SEGMENTS {
            return Err(Errno::NOMEM).trying_to(MAKING);
        }
        let total: usize = pool.segments.iter().map(|segment| segment.region().len()).sum();
        let create = |len: usize| self.exports.create(user, len.next_multiple_of(page_size()));
        let segment = create(least.max(total / 2).max(SMALLEST_SEGMENT[user as usize]))
            .or_else(|_| create(least))?;
        if user == User::Program {
            pool.private_in_child
                .push(segment.keep_from_children().ok_or(Errno::MFILE).trying_to(MAKING)?);
        }
        // The last line stays out, so that no block reaches into a segment that lies right behind.
        let start = segment.region().address(0).addr();
        pool.heap.extend(start..start + segment.region().len() - LINE);
        self.directory.add(&segment);
        pool.segments.push(segment);
        Ok(())
    }

    /// Frees the block that starts at `address`, if there is one.
    pub fn free(&self, address: *const u8) {
        for pool in lock(&self.pools).iter_mut() {
            pool.heap.free(address.addr());
            pool.trim(self.most_kept);
        }
    }

    /// Whether the `len` bytes at `address` lie in it.
    #[inline]
    pub fn holds(&self, address: u64, len: usize) -> bool {
        self.directory.find(address, len).is_some()
    }
}

impl Drop for Arena {
    /// Blocks that the program never freed stay valid, as those of `malloc` do.
    fn drop(&mut self) {
        let pool = &mut lock(&self.pools)[User::Program as usize];
        if pool.heap.bytes_in_use > 0 {
            pool.trim(0);
            pool.private_in_child.drain(..).for_each(std::mem::forget);
        }
    }
}
