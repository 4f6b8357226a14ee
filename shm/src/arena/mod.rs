//! The arena: an allocator of memory that peers can map. Blocks lie in a few segments, and each new segment is at least
//! half as long as all earlier ones together.

pub mod directory;
mod heap;
mod touched;
pub mod view;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use config::Settings;
use rustix::io::Errno;
use rustix::param::page_size;

use crate::error::{Context, Error};
use crate::lock;
use crate::orders::Orders;
use crate::os::cache::LINE;
use crate::os::memfd::User;
use crate::os::pages::{HUGE_PAGE, malloc_gets_huge_pages};
use crate::os::region::Region;
use crate::os::snapshot::PrivateInChild;
use crate::segments::{Exports, Segment};
use directory::Directory;
use heap::Heap;
use touched::Untouched;

/// The least length of a segment, indexed by [`User`]. rsamsh's own is shorter, since its blocks are small and every
/// peer maps their first segment.
const SMALLEST_SEGMENT: [usize; 2] = [256 << 10, 1 << 20];
const MAKING: &str = "make shared memory";

/// The segments and blocks of one [`User`].
#[derive(Default)]
struct Pool {
    heap: Heap,
    segments: Vec<Segment>,
    private_in_child: Vec<PrivateInChild>,
    untouched: Untouched,
}

/// Returns the segment that holds `address`, and the address's offset in that segment.
fn locate(segments: &[Segment], address: usize) -> (&Segment, usize) {
    let mut offsets = segments
        .iter()
        .map(|segment| (segment, address.wrapping_sub(segment.region().address(0).addr())));
    offsets
        .find(|(segment, offset)| *offset < segment.region().len())
        .expect("an arena block lies outside every segment")
}

impl Pool {
    fn trim(&mut self, most: usize) {
        self.heap.trim(most, page_size(), |range| {
            let (segment, offset) = locate(&self.segments, range.start);
            segment.region().release(offset..offset + range.len());
        });
    }
}

/// A node's allocator of memory that peers can map. Any thread may use it. rsamsh's blocks and the program's lie in
/// separate segments, so a peer that lacks the address space for the program's can still map rsamsh's.
pub struct Arena {
    pools: Mutex<[Pool; 2]>,
    directory: Directory,
    exports: Arc<Exports>,
    /// How many freed bytes of each pool keep their pages, from the `arena_kept` setting.
    most_kept: usize,
    /// Wakes the service thread to give blocks huge pages. It is `None` if the `huge_pages` setting is off.
    collapsing: Option<Orders>,
}

impl Arena {
    pub(crate) fn new(
        directory: Directory,
        exports: Arc<Exports>,
        settings: &Settings,
        orders: &Orders,
    ) -> Self {
        let (most_kept, collapsing) =
            (settings.arena_kept, settings.huge_pages.then(|| orders.clone()));
        Self { pools: Mutex::default(), directory, exports, most_kept, collapsing }
    }

    /// Allocates `len` bytes, which are not cleared. The block is aligned to `alignment` rounded up to a power of two,
    /// and at least to a cache line, or to a huge page if it is that long.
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
        let start = start.expect("a new arena segment is too short for its block");
        let (segment, offset) = locate(&pool.segments, start);
        let block = segment.region().part(offset, len);
        if let Err(error) = segment.reserve(offset..offset + len) {
            pool.heap.free(start);
            return Err(error);
        }
        if is_huge {
            block.prefer_huge_pages();
            if let Some(orders) = &self.collapsing
                && user == User::Program
                && malloc_gets_huge_pages()
            {
                pool.untouched.add(start..start + len);
                orders.wake();
            }
        }
        Ok(block)
    }

    /// Gives a huge page to one touched range of the program's blocks, if that is due. Returns whether it has, and when
    /// to call this again. No block is freed meanwhile.
    pub(crate) fn collapse_touched(&self) -> (bool, Option<Instant>) {
        let Pool { untouched, segments, .. } = &mut lock(&self.pools)[User::Program as usize];
        (untouched.collapse_one(segments), untouched.next_look())
    }

    /// Adds a segment to `pool`. If the usual length cannot be had, `least` bytes are tried instead.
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
        // The last cache line is left out, so that no block can span this segment and one that is mapped right behind.
        let start = segment.region().address(0).addr();
        pool.heap.extend(start..start + segment.region().len() - LINE);
        self.directory.add(&segment);
        pool.segments.push(segment);
        Ok(())
    }

    /// Frees the block that starts at `address`. Any other address is ignored.
    pub fn free(&self, address: *const u8) {
        for pool in lock(&self.pools).iter_mut() {
            pool.heap
                .block(address.addr())
                .into_iter()
                .for_each(|block| pool.untouched.remove(block));
            pool.heap.free(address.addr());
            pool.trim(self.most_kept);
        }
    }

    /// Whether the `len` bytes at `address` lie in one of the arena's segments, so that peers can map them.
    #[inline]
    pub fn holds(&self, address: u64, len: usize) -> bool {
        self.segment_of(address, len).is_some()
    }

    /// The index in the directory of the segment that has the `len` bytes at `address`, if any has.
    pub fn segment_of(&self, address: u64, len: usize) -> Option<usize> {
        self.directory.find(address, len).map(|(index, _)| index)
    }
}

impl Drop for Arena {
    /// Leaks the program's segments if they still have blocks, so that those stay valid, as blocks from `malloc` would.
    fn drop(&mut self) {
        let pool = &mut lock(&self.pools)[User::Program as usize];
        if pool.heap.bytes_in_use > 0 {
            pool.trim(0);
            pool.private_in_child.drain(..).for_each(std::mem::forget);
        }
    }
}
