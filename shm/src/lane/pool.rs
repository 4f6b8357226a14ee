//! A sender's bulk buffers. Only their bytes are shared; the books are private.
//!
//! The pool is cut into blocks, and a block into buffers of one size class when that class needs
//! more. Of short buffers, the one that came back last goes out first, so memory follows traffic and stays
//! cached. Long ones take turns, since lines that have left their reader's cache are quicker to write.

use std::collections::VecDeque;
use std::ops::Range;

use policy::tuning;

use super::message::MAX_MESSAGE;
use crate::os::cache::{self, LINE};
use crate::os::region::Region;
use crate::{Sink, Source};

const CLASSES: usize = 9;
const SMALLEST: usize = 256;
/// What a buffer has beyond a power of two: room for a header, and for aligning what follows it.
const SLACK: usize = MAX_MESSAGE - config::MAX_PAYLOAD + LINE;
const BLOCK: usize = size_of_class(CLASSES - 1);

static_assertions::const_assert_eq!(BLOCK, MAX_MESSAGE + LINE);

const fn size_of_class(class: usize) -> usize {
    (SMALLEST << class) + SLACK
}

/// What to ask a pool for.
#[derive(Clone, Copy)]
pub struct Shape {
    class: u8,
    lead: u8,
}

impl Shape {
    /// For a message of `len` bytes in which what follows the first `head` starts on a cache line.
    /// Short messages start on one themselves, so as to touch the fewest.
    #[inline(always)]
    pub fn new(head: usize, len: usize) -> Self {
        assert!(len <= MAX_MESSAGE, "the message is no longer than MAX_MESSAGE");
        let lead = if len > 4 * SMALLEST { head.wrapping_neg() % LINE } else { 0 };
        let units = (lead + len).saturating_sub(SLACK).div_ceil(SMALLEST);
        Self { class: units.next_power_of_two().ilog2() as u8, lead: lead as u8 }
    }

    /// The longest message, with its header, whose buffer has at most `size` bytes. There may be none.
    pub fn longest_within(size: usize) -> Option<usize> {
        (0..CLASSES).rfind(|class| size_of_class(*class) <= size).map(|class| SMALLEST << class)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        size_of_class(self.class.into())
    }
}

/// A buffer that is out of its pool.
#[must_use]
pub struct Buffer {
    start: u32,
    shape: Shape,
    is_prepared: bool,
}

impl Buffer {
    /// Whether its lines are probably in this core's cache alone.
    pub(super) fn is_prepared(&self) -> bool {
        self.is_prepared
    }

    /// Where in the pool the message starts.
    #[inline(always)]
    pub fn offset(&self) -> usize {
        self.start as usize + usize::from(self.shape.lead)
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.shape.size()
    }
}

#[derive(Default)]
struct Class {
    /// Free buffers that have been used, the next to go out last.
    warm: VecDeque<u32>,
    uses: usize,
    /// The part of the newest block that has not been cut yet.
    uncut: Range<usize>,
    cut: usize,
}

pub struct Pool {
    region: Region,
    classes: [Class; CLASSES],
    /// The class of each block that has been used.
    blocks: Vec<u8>,
    /// The part of a free buffer whose lines this core has taken, and whether that is enough.
    prepared: Range<usize>,
    is_ready: bool,
    /// The bytes of the buffers that are out.
    out: usize,
    /// How many bytes of one class take turns.
    rotated: usize,
}

impl Pool {
    pub fn new(region: Region) -> Self {
        Self {
            rotated: tuning::rotated_bytes().min(region.len() / tuning::ROTATIONS_PER_POOL),
            region,
            classes: Default::default(),
            blocks: Vec::new(),
            prepared: 0..0,
            is_ready: false,
            out: 0,
        }
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Whether half of it would still be free without `size` more bytes.
    #[inline(always)]
    pub fn can_spare(&self, size: usize) -> bool {
        self.out + size <= self.region.len() / 2
    }

    /// Lets go of the memory, of which no buffer may be out.
    pub fn unmap(&mut self) {
        *self = Self::new(Region::empty());
    }

    /// The first `len` bytes of the message in `buffer`.
    #[inline(always)]
    pub fn sink(&self, buffer: &Buffer, len: usize) -> Sink<'_> {
        assert!(usize::from(buffer.shape.lead) + len <= buffer.size());
        self.region.sink(buffer.offset(), len)
    }

    /// A buffer that costs next to no new memory. A class may grow to a few buffers unasked, because
    /// finding out which have come back costs a cache miss that is better shared among them.
    #[inline(always)]
    pub fn take_cheap(&mut self, shape: Shape) -> Option<Buffer> {
        let class = &mut self.classes[usize::from(shape.class)];
        if shape.class >= tuning::FIRST_ROTATING_CLASS {
            class.uses += 1;
            let is_short = class.cut * shape.size() < self.rotated;
            if is_short
                && class.uses.is_multiple_of(tuning::USES_PER_NEW_BUFFER)
                && self.blocks.len() < self.region.len() / BLOCK
            {
                return self.cut(shape);
            }
        }
        match class.warm.pop_back() {
            Some(start) => Some(self.hand_out(start, shape)),
            None if class.cut < (16 * 1024 / shape.size()).clamp(2, 16) => self.take(shape),
            None => None,
        }
    }

    /// A buffer, unless every block is in use.
    #[inline(never)]
    pub fn take(&mut self, shape: Shape) -> Option<Buffer> {
        match self.classes[usize::from(shape.class)].warm.pop_back() {
            Some(start) => Some(self.hand_out(start, shape)),
            None => self.cut(shape),
        }
    }

    #[inline(never)]
    fn cut(&mut self, shape: Shape) -> Option<Buffer> {
        let index = usize::from(shape.class);
        if self.classes[index].uncut.len() < shape.size() {
            let block = self.unused_block().or_else(|| self.vacate_block())?;
            self.blocks[block] = shape.class;
            self.classes[index].uncut = block * BLOCK..(block + 1) * BLOCK;
        }
        let class = &mut self.classes[index];
        let start = class.uncut.start as u32;
        class.uncut.start += shape.size();
        class.cut += 1;
        Some(self.hand_out(start, shape))
    }

    #[inline(always)]
    fn hand_out(&mut self, start: u32, shape: Shape) -> Buffer {
        self.out += shape.size();
        let prepared = std::mem::take(&mut self.prepared);
        let is_prepared = std::mem::take(&mut self.is_ready) && prepared.start == start as usize;
        Buffer { start, shape, is_prepared }
    }

    /// Starts to take the lines of the buffer that the next but one message of a stream will get.
    #[inline(always)]
    pub fn write_ahead(&self, shape: Shape, len: usize) {
        let warm = &self.classes[usize::from(shape.class)].warm;
        if let Some(start) = warm.iter().nth_back(1) {
            let lines = self.region.source(*start as usize, len).unwrap_or(Source::EMPTY);
            cache::for_lines(lines, cache::prefetch_to_write);
        }
    }

    pub fn has_warm(&self, shape: Shape) -> bool {
        !self.classes[usize::from(shape.class)].warm.is_empty()
    }

    /// Takes a few more lines of the buffer that a message of `len` bytes would get next. Returns
    /// whether any are left.
    pub fn prepare_some(&mut self, shape: Shape, len: usize) -> bool {
        let Some(&start) = self.classes[usize::from(shape.class)].warm.back() else { return false };
        let (start, end) = (start as usize, start as usize + usize::from(shape.lead) + len);
        let from = if self.prepared.start == start { self.prepared.end.min(end) } else { start };
        self.prepared = start..end.min(from + 16 * LINE);
        let lines = self.region.source(from, self.prepared.end - from).unwrap_or(Source::EMPTY);
        cache::for_lines(lines, cache::prefetch_to_write);
        self.is_ready = self.prepared.end == end;
        !self.is_ready
    }

    #[inline(always)]
    pub fn put(&mut self, buffer: Buffer) {
        self.out -= buffer.size();
        let warm = &mut self.classes[usize::from(buffer.shape.class)].warm;
        if buffer.shape.class >= tuning::FIRST_ROTATING_CLASS {
            warm.push_front(buffer.start)
        } else {
            warm.push_back(buffer.start)
        }
    }

    fn unused_block(&mut self) -> Option<usize> {
        (self.blocks.len() < self.region.len() / BLOCK).then(|| {
            self.blocks.push(0);
            self.blocks.len() - 1
        })
    }

    /// Takes a block whose buffers are all free away from its class.
    fn vacate_block(&mut self) -> Option<usize> {
        let mut free = vec![0; self.blocks.len()];
        for (index, class) in self.classes.iter().enumerate() {
            class.warm.iter().for_each(|start| free[*start as usize / BLOCK] += 1);
            if !class.uncut.is_empty() {
                free[class.uncut.start / BLOCK] += class.uncut.len() / size_of_class(index);
            }
        }
        let capacity = |block: usize| BLOCK / size_of_class(self.blocks[block].into());
        let block = (0..free.len()).find(|block| free[*block] == capacity(*block))?;
        let class = &mut self.classes[usize::from(self.blocks[block])];
        let before = class.warm.len();
        class.warm.retain(|start| *start as usize / BLOCK != block);
        class.cut -= before - class.warm.len();
        if class.uncut.start / BLOCK == block {
            class.uncut = 0..0;
        }
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(blocks: usize) -> Pool {
        Pool::new(Region::create(blocks * BLOCK).unwrap().0)
    }

    #[test]
    fn buffers_that_are_out_never_overlap() {
        let (mut pool, mut out) = (pool(3), Vec::<Buffer>::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            if random.bool() && !out.is_empty() {
                pool.put(out.swap_remove(random.usize(..out.len())));
                continue;
            }
            let len = random.usize(..=MAX_MESSAGE) >> random.u32(..9);
            let Some(new) = pool.take(Shape::new(random.usize(..64), len)) else { continue };
            assert_eq!(pool.sink(&new, len).len(), len);
            let ends_before =
                |a: &Buffer, b: &Buffer| a.start as usize + a.size() <= b.start as usize;
            assert!(out.iter().all(|old| ends_before(old, &new) || ends_before(&new, old)));
            out.push(new);
        }
    }

    #[test]
    fn only_much_traffic_in_long_buffers_spreads_over_more_memory() {
        let buffers_used = |len, messages| {
            let (mut pool, shape) = (pool(128), Shape::new(0, len));
            let offsets = (0..messages).map(|_| {
                let buffer = pool.take_cheap(shape).unwrap();
                (buffer.offset(), pool.put(buffer)).0
            });
            offsets.collect::<std::collections::HashSet<_>>().len()
        };
        assert_eq!([buffers_used(2048, 10_000), buffers_used(8192, 10)], [1, 1]);
        assert_eq!(
            buffers_used(8192, 10_000),
            tuning::rotated_bytes().min(1 << 20).div_ceil(Shape::new(0, 8192).size())
        );
    }

    #[test]
    fn memory_that_small_buffers_had_goes_to_large_ones() {
        let mut pool = pool(2);
        let small: Vec<_> = std::iter::from_fn(|| pool.take(Shape::new(0, 100))).collect();
        assert!(pool.take(Shape::new(0, MAX_MESSAGE)).is_none());
        small.into_iter().for_each(|buffer| pool.put(buffer));
        assert_eq!(std::iter::from_fn(|| pool.take(Shape::new(0, MAX_MESSAGE))).count(), 2);
    }
}
