//! A sender's pool of bulk buffers, for messages that do not fit a ring slot. Only the buffers' bytes are shared; the
//! bookkeeping is private.
//!
//! The pool is cut into blocks, and a block into buffers of one size class when that class needs more. Short buffers
//! are reused last in, first out, so that little memory is touched and it stays cached. Long buffers are reused in
//! rotation, since lines that have left their reader's cache are quicker to write.

use std::collections::VecDeque;
use std::ops::Range;

use policy::tuning;

use super::message::MAX_MESSAGE;
use crate::os::cache::{self, LINE};
use crate::os::region::Region;
use crate::{Sink, Source};

/// The number of size classes. Class `n` holds `SMALLEST << n` bytes of data, from 256 bytes to 64 KiB.
const CLASSES: usize = 9;
const SMALLEST: usize = 256;
/// The bytes that a buffer has beyond its power of two, for a header and for aligning the data after it.
const SLACK: usize = MAX_MESSAGE - config::MAX_PAYLOAD + LINE;
/// The unit in which memory is given to a size class: one buffer of the largest class.
const BLOCK: usize = size_of_class(CLASSES - 1);

static_assertions::const_assert_eq!(BLOCK, MAX_MESSAGE + LINE);

const fn size_of_class(class: usize) -> usize {
    (SMALLEST << class) + SLACK
}

/// The size class and alignment of the buffer that a message needs.
#[derive(Clone, Copy)]
pub struct BufferSpec {
    class: u8,
    /// The unused bytes before the message, which put the data after its header on a cache line.
    padding: u8,
}

impl BufferSpec {
    /// The buffer for a message of `len` bytes, of which `head` are a header. Above 1 KiB, the data after the header
    /// starts on a cache line. A shorter message starts on a line itself, so that it touches the fewest lines.
    #[inline(always)]
    pub fn new(head: usize, len: usize) -> Self {
        assert!(len <= MAX_MESSAGE, "a message is too long for a bulk buffer");
        let padding = if len > tuning::UNALIGNED_BODY_MAX { head.wrapping_neg() % LINE } else { 0 };
        let units = (padding + len).saturating_sub(SLACK).div_ceil(SMALLEST);
        Self { class: units.next_power_of_two().ilog2() as u8, padding: padding as u8 }
    }

    /// The longest power of two that fits, as a message, in a buffer of at most `size` bytes. It is `None` if even the
    /// smallest class is larger.
    pub fn longest_within(size: usize) -> Option<usize> {
        (0..CLASSES).rfind(|class| size_of_class(*class) <= size).map(|class| SMALLEST << class)
    }

    pub fn padding(self) -> usize {
        self.padding.into()
    }

    /// The bytes that such a buffer takes from the pool.
    pub fn size(self) -> usize {
        size_of_class(self.class.into())
    }
}

/// A bulk buffer that has been taken from its pool. It must be sent or given back, since dropping it leaks it.
#[must_use]
pub struct Buffer {
    start: u32,
    spec: BufferSpec,
    is_prepared: bool,
}

impl Buffer {
    /// Whether the sender has prefetched all of the buffer's lines for writing, so that they are probably in this
    /// core's cache alone.
    pub(super) fn is_prepared(&self) -> bool {
        self.is_prepared
    }

    /// The offset of the message's first byte in the pool.
    pub fn offset(&self) -> usize {
        self.start as usize + usize::from(self.spec.padding)
    }

    pub(super) fn size(&self) -> usize {
        self.spec.size()
    }
}

/// The buffers of one size class.
#[derive(Default)]
struct Class {
    /// The offsets of the free buffers that have been used before. The next to be taken is at the back.
    free_list: VecDeque<u32>,
    /// How many buffers have been asked for, which paces the growth of a rotating class.
    uses: usize,
    /// The part of the class's newest block that has not been cut into buffers yet.
    uncut: Range<usize>,
    /// How many buffers the class has, whether free or in use.
    cut: usize,
}

pub struct Pool {
    region: Region,
    classes: [Class; CLASSES],
    /// The size class of each block that has been used so far. Later blocks are untouched, and so take no memory.
    blocks: Vec<u8>,
    /// The part of the next free buffer that [`Self::prepare_some`] has prefetched for writing.
    prepared: Range<usize>,
    /// Whether `prepared` covers the whole of the expected message.
    is_ready: bool,
    /// The total size of the buffers that have been taken and not put back.
    in_use: usize,
    /// A rotating class grows to this many bytes, so that a buffer has left its reader's cache before its next turn.
    rotated: usize,
}

impl Pool {
    pub fn new(region: Region) -> Self {
        Self {
            rotated: tuning::rotated_bytes().min(region.len() / tuning::ROTATIONS_PER_POOL),
            blocks: Vec::with_capacity(region.len() / BLOCK),
            region,
            classes: Default::default(),
            prepared: 0..0,
            is_ready: false,
            in_use: 0,
        }
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Whether half of the pool would still be free after `size` more bytes were taken.
    pub fn can_spare(&self, size: usize) -> bool {
        self.in_use + size <= self.region.len() / 2
    }

    /// Releases the pool's memory when its SCIF peer has gone. All buffers must have been put back.
    pub fn unmap(&mut self) {
        *self = Self::new(Region::empty());
    }

    /// The first `len` bytes of the message in `buffer`, for writing.
    #[inline(always)]
    pub fn sink(&self, buffer: &Buffer, len: usize) -> Sink<'_> {
        assert!(
            usize::from(buffer.spec.padding) + len <= buffer.size(),
            "a message overruns its bulk buffer"
        );
        self.region.sink(buffer.offset(), len)
    }

    /// Takes a free buffer, or cuts a new one while the class is below its usual size. `None` tells the caller to
    /// reclaim buffers first. Reclaiming costs a cache miss, so a class keeps 2 to 16 buffers among which that cost is
    /// shared.
    #[inline(always)]
    pub fn take_cheap(&mut self, spec: BufferSpec) -> Option<Buffer> {
        let class = &mut self.classes[usize::from(spec.class)];
        if spec.class >= tuning::FIRST_ROTATING_CLASS {
            class.uses += 1;
            let may_grow = class.cut * spec.size() < self.rotated;
            if may_grow
                && class.uses.is_multiple_of(tuning::USES_PER_NEW_BUFFER)
                && self.blocks.len() < self.region.len() / BLOCK
            {
                return self.cut(spec);
            }
        }
        match class.free_list.pop_back() {
            Some(start) => Some(self.hand_out(start, spec)),
            None if class.cut
                < (tuning::EAGERLY_CUT_BYTES / spec.size())
                    .clamp(2, tuning::EAGERLY_CUT_BUFFERS) =>
            {
                self.take(spec)
            }
            None => None,
        }
    }

    /// Takes a free buffer, or cuts a new one however large the class is. Returns `None` only if every block is in use.
    #[inline(never)]
    pub fn take(&mut self, spec: BufferSpec) -> Option<Buffer> {
        match self.classes[usize::from(spec.class)].free_list.pop_back() {
            Some(start) => Some(self.hand_out(start, spec)),
            None => self.cut(spec),
        }
    }

    /// Cuts a new buffer from the class's newest block, or else from an unused or vacated block.
    #[inline(never)]
    fn cut(&mut self, spec: BufferSpec) -> Option<Buffer> {
        let index = usize::from(spec.class);
        if self.classes[index].uncut.len() < spec.size() {
            let block = self.unused_block().or_else(|| self.vacate_block())?;
            self.blocks[block] = spec.class;
            self.classes[index].uncut = block * BLOCK..(block + 1) * BLOCK;
        }
        let class = &mut self.classes[index];
        if class.cut == 0 && spec.class >= tuning::FIRST_ROTATING_CLASS {
            // The class will grow over thousands of messages, none of which should have to allocate.
            class.free_list.reserve(self.rotated.div_ceil(spec.size()));
        }
        let start = class.uncut.start as u32;
        class.uncut.start += spec.size();
        class.cut += 1;
        Some(self.hand_out(start, spec))
    }

    /// Accounts for the buffer at `start` as taken, and notes in it whether it is the one that was prepared.
    #[inline(always)]
    fn hand_out(&mut self, start: u32, spec: BufferSpec) -> Buffer {
        self.in_use += spec.size();
        let prepared = std::mem::take(&mut self.prepared);
        let is_prepared = std::mem::take(&mut self.is_ready) && prepared.start == start as usize;
        Buffer { start, spec, is_prepared }
    }

    /// Prefetches, for writing, the buffer that the next message but one of a stream will get, so that its lines have
    /// left the reader's cache by then. An earlier message has probably done that for the `present` buffer.
    #[inline(always)]
    pub fn write_ahead(&self, present: &mut Buffer, len: usize) {
        present.is_prepared = true;
        let free_list = &self.classes[usize::from(present.spec.class)].free_list;
        if let Some(start) = free_list.iter().nth_back(1) {
            let lines = self.region.source(*start as usize, len).unwrap_or(Source::EMPTY);
            cache::for_lines(lines, cache::prefetch_to_write);
        }
    }

    /// Whether the class of `spec` has a free buffer, without cutting a new one.
    pub fn has_free(&self, spec: BufferSpec) -> bool {
        !self.classes[usize::from(spec.class)].free_list.is_empty()
    }

    /// Prefetches, for writing, up to `LINES_PREPARED_AT_ONCE` more lines of the buffer that a message of `len` bytes would get next. The
    /// step is small so that the caller soon polls again. Returns whether lines remain.
    pub fn prepare_some(&mut self, spec: BufferSpec, len: usize) -> bool {
        let Some(&start) = self.classes[usize::from(spec.class)].free_list.back() else {
            return false;
        };
        let (start, end) = (start as usize, start as usize + usize::from(spec.padding) + len);
        let from = if self.prepared.start == start { self.prepared.end.min(end) } else { start };
        self.prepared = start..end.min(from + tuning::LINES_PREPARED_AT_ONCE * LINE);
        let lines = self.region.source(from, self.prepared.end - from).unwrap_or(Source::EMPTY);
        cache::for_lines(lines, cache::prefetch_to_write);
        self.is_ready = self.prepared.end == end;
        !self.is_ready
    }

    /// Frees `buffer`. In a rotating class it will be reused last, and in any other class first.
    #[inline(always)]
    pub fn put(&mut self, buffer: Buffer) {
        self.in_use -= buffer.size();
        let free_list = &mut self.classes[usize::from(buffer.spec.class)].free_list;
        if buffer.spec.class >= tuning::FIRST_ROTATING_CLASS {
            free_list.push_front(buffer.start)
        } else {
            free_list.push_back(buffer.start)
        }
    }

    fn unused_block(&mut self) -> Option<usize> {
        (self.blocks.len() < self.region.len() / BLOCK).then(|| {
            self.blocks.push(0);
            self.blocks.len() - 1
        })
    }

    /// Finds a block whose buffers are all free, and removes it from its class so that another class can use it.
    fn vacate_block(&mut self) -> Option<usize> {
        let mut free = vec![0; self.blocks.len()];
        for (index, class) in self.classes.iter().enumerate() {
            class.free_list.iter().for_each(|start| free[*start as usize / BLOCK] += 1);
            if !class.uncut.is_empty() {
                free[class.uncut.start / BLOCK] += class.uncut.len() / size_of_class(index);
            }
        }
        let capacity = |block: usize| BLOCK / size_of_class(self.blocks[block].into());
        let block = (0..free.len()).find(|block| free[*block] == capacity(*block))?;
        let class = &mut self.classes[usize::from(self.blocks[block])];
        let before = class.free_list.len();
        class.free_list.retain(|start| *start as usize / BLOCK != block);
        class.cut -= before - class.free_list.len();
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
    fn buffers_in_use_never_overlap() {
        let (mut pool, mut in_use) = (pool(3), Vec::<Buffer>::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            if random.bool() && !in_use.is_empty() {
                pool.put(in_use.swap_remove(random.usize(..in_use.len())));
                continue;
            }
            let len = random.usize(..=MAX_MESSAGE) >> random.u32(..9);
            let Some(new) = pool.take(BufferSpec::new(random.usize(..64), len)) else { continue };
            assert_eq!(pool.sink(&new, len).len(), len);
            let ends_before =
                |a: &Buffer, b: &Buffer| a.start as usize + a.size() <= b.start as usize;
            assert!(in_use.iter().all(|old| ends_before(old, &new) || ends_before(&new, old)));
            in_use.push(new);
        }
    }

    #[test]
    fn only_much_traffic_in_long_buffers_spreads_over_more_memory() {
        let buffers_used = |len, messages| {
            let (mut pool, spec) = (pool(128), BufferSpec::new(0, len));
            let offsets = (0..messages).map(|_| {
                let buffer = pool.take_cheap(spec).unwrap();
                (buffer.offset(), pool.put(buffer)).0
            });
            offsets.collect::<std::collections::HashSet<_>>().len()
        };
        assert_eq!([buffers_used(2048, 10_000), buffers_used(8192, 10)], [1, 1]);
        assert_eq!(
            buffers_used(8192, 10_000),
            tuning::rotated_bytes().min(1 << 20).div_ceil(BufferSpec::new(0, 8192).size())
        );
    }

    #[test]
    fn memory_that_small_buffers_had_goes_to_large_ones() {
        let mut pool = pool(2);
        let small: Vec<_> = std::iter::from_fn(|| pool.take(BufferSpec::new(0, 100))).collect();
        assert!(pool.take(BufferSpec::new(0, MAX_MESSAGE)).is_none());
        small.into_iter().for_each(|buffer| pool.put(buffer));
        assert_eq!(std::iter::from_fn(|| pool.take(BufferSpec::new(0, MAX_MESSAGE))).count(), 2);
    }
}
