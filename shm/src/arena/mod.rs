//! Memory for the program that peers can map: blocks in a few segments, each longer than those before.

pub mod directory;
mod heap;
pub mod view;

use std::sync::{Arc, Mutex};

use rustix::param::page_size;

use crate::connect::segments::{Exports, Segment};
use crate::error::{Context, Error};
use crate::lock;
use crate::os::cache::LINE;
use crate::os::fork::PrivateInChild;
use crate::os::region::{HUGE_PAGE, Region, User};
use directory::Directory;
use heap::Heap;

const SMALLEST_SEGMENT: usize = 1 << 20;

#[derive(Default)]
struct State {
    heap: Heap,
    segments: Vec<(Segment, PrivateInChild)>,
}

/// A node's own arena. Any thread may use it.
pub struct Arena {
    state: Mutex<State>,
    directory: Directory,
    exports: Arc<Exports>,
    most_kept: usize,
}

fn failure(cause: rustix::io::Errno) -> Result<(), Error> {
    Err(cause).trying_to("make shared memory")
}

/// A sparse file of any size can be made, where `malloc` would fail.
fn system_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

impl State {
    /// The segment that has `address`, and its offset in that.
    fn locate(segments: &[(Segment, PrivateInChild)], address: usize) -> (&Region, usize) {
        let offsets = segments.iter().map(|(segment, _)| {
            (segment.region(), address.wrapping_sub(segment.region().address(0).addr()))
        });
        offsets
            .into_iter()
            .find(|(region, offset)| *offset < region.len())
            .expect("the heap has only these")
    }

    fn trim(&mut self, most: usize) {
        self.heap.trim(most, page_size(), |range| {
            let (region, offset) = Self::locate(&self.segments, range.start);
            region.release(offset..offset + range.len());
        });
    }
}

impl Arena {
    pub(crate) fn new(directory: Directory, exports: Arc<Exports>, most_kept: usize) -> Self {
        Self { state: Mutex::default(), directory, exports, most_kept }
    }

    /// A block of any bytes that starts on a cache line, and on a multiple of `alignment`, rounded up to a power of two.
    pub fn allocate(&self, len: usize, alignment: usize) -> Result<Region, Error> {
        if len.max(alignment) > isize::MAX as usize / 4 {
            failure(rustix::io::Errno::NOMEM)?;
        }
        let is_huge = len >= HUGE_PAGE;
        let alignment = alignment.max(if is_huge { HUGE_PAGE } else { LINE }).next_power_of_two();
        let state = &mut *lock(&self.state);
        let mut start = state.heap.allocate(len, alignment);
        if start.is_none() {
            state.trim(0);
            start = state.heap.allocate(len, alignment);
        }
        if start.is_none() {
            self.grow(state, len + alignment + 2 * LINE)?;
            start = state.heap.allocate(len, alignment);
        }
        let (segment, offset) =
            State::locate(&state.segments, start.expect("it has grown by that much"));
        let block = segment.part(offset, len);
        if is_huge {
            block.prefer_huge_pages();
        }
        Ok(block)
    }

    fn grow(&self, state: &mut State, least: usize) -> Result<(), Error> {
        if state.segments.len() == Directory::SEGMENTS
            || state.heap.bytes_in_use + least > system_memory()
        {
            failure(rustix::io::Errno::NOMEM)?;
        }
        let total: usize = state.segments.iter().map(|(segment, _)| segment.region().len()).sum();
        let create =
            |len: usize| self.exports.create(User::Program, len.next_multiple_of(page_size()));
        let segment =
            create(least.max(total / 2).max(SMALLEST_SEGMENT)).or_else(|_| create(least))?;
        let private = segment
            .keep_from_children()
            .ok_or(rustix::io::Errno::MFILE)
            .trying_to("make shared memory")?;
        // The last line stays out, so that no block reaches into a segment that lies right behind.
        let start = segment.region().address(0).addr();
        state.heap.extend(start..start + segment.region().len() - LINE);
        self.directory.add(&segment);
        state.segments.push((segment, private));
        Ok(())
    }

    /// Frees the block that starts at `address`, if there is one.
    pub fn free(&self, address: *const u8) {
        let state = &mut *lock(&self.state);
        state.heap.free(address.addr());
        state.trim(self.most_kept);
    }

    /// Whether the `len` bytes at `address` lie in it.
    #[inline]
    pub fn holds(&self, address: u64, len: usize) -> bool {
        self.directory.find(address, len).is_some()
    }
}

impl Drop for Arena {
    /// Blocks that were never freed stay valid, as those of `malloc` do.
    fn drop(&mut self) {
        let state = &mut *lock(&self.state);
        state.trim(0);
        if state.heap.bytes_in_use > 0 {
            state.segments.drain(..).for_each(|(_, private)| std::mem::forget(private));
        }
    }
}
