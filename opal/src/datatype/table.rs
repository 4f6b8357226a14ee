//! A table of short blocks at uneven distances, which is copied without a branch for each block.
//!
//! The blocks are sorted by size class, and each class is one loop. Every block knows its packed offset, so their order
//! matters only if they overlap.

use std::ops::Range;

use shm::{Run, SIZE_CLASSES, size_class};

/// One block of a table.
#[derive(Clone, Copy)]
pub struct Block {
    /// The distance from the table's first block.
    offset: i32,
    /// How many of the table's packed bytes come before this block.
    packed: u16,
    size: u16,
}

impl Block {
    fn packed_end(self) -> usize {
        usize::from(self.packed) + usize::from(self.size)
    }
}

/// The blocks of a table that is being made, in packed order.
#[derive(Default)]
pub struct Draft {
    /// The offset of the first block.
    start: usize,
    blocks: Vec<Block>,
}

impl Draft {
    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// Appends `size` bytes at the offset `start`, as part of the last block if they continue it. Returns `None`, having
    /// done nothing, if they lie too far away or the table would get too long.
    #[inline(always)]
    pub fn push(&mut self, start: usize, size: usize) -> Option<()> {
        if self.blocks.is_empty() {
            self.start = start;
        }
        let offset = i32::try_from(start.wrapping_sub(self.start) as isize).ok()?;
        let packed = self.blocks.last().map_or(0, |last| last.packed_end());
        u16::try_from(packed + size).ok()?;
        match self.blocks.last_mut() {
            Some(last) if last.offset.checked_add(last.size.into()) == Some(offset) => {
                last.size += size as u16
            }
            _ => self.blocks.push(Block { offset, packed: packed as u16, size: size as u16 }),
        }
        Some(())
    }

    /// Returns the table of the blocks so far, and starts afresh. There must be a block.
    pub fn finish(&mut self) -> Table {
        let listed = Box::<[Block]>::from(&self.blocks[..]);
        let (mut ends, mut sorted) = ([0; SIZE_CLASSES], listed.clone());
        listed.iter().for_each(|block| ends[size_class(block.size.into())] += 1);
        // Each class's count becomes the index of its first block, which grows to its end as the blocks are placed.
        ends.iter_mut().fold(0, |before, end| before + std::mem::replace(end, before));
        for block in &listed {
            let end = &mut ends[size_class(block.size.into())];
            sorted[*end] = *block;
            *end += 1;
        }
        let classes = (0..SIZE_CLASSES)
            .map(|class| class.checked_sub(1).map_or(0, |before| ends[before])..ends[class])
            .filter(|class| !class.is_empty())
            .collect();

        self.blocks.sort_unstable_by_key(|block| block.offset);
        let lowest = self.blocks[0].offset;
        let mut spread = Spread { span: 0, widest: 0, closest: usize::MAX };
        let (mut is_disjoint, mut previous) = (true, None);
        for block in self.blocks.drain(..) {
            let (at, size) = (block.offset.abs_diff(lowest) as usize, usize::from(block.size));
            is_disjoint &= at >= spread.span;
            spread.closest = spread.closest.min(previous.map_or(usize::MAX, |before| at - before));
            (spread.span, spread.widest) = (spread.span.max(at + size), spread.widest.max(size));
            previous = Some(at);
        }
        Table { start: self.start, listed, sorted, classes, spread, is_disjoint }
    }
}

/// How some blocks lie in memory, in bytes. It tells whether shifted copies of them can overlap.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The distance from the lowest byte to the end of the highest.
    pub span: usize,
    /// The size of the largest block.
    pub widest: usize,
    /// The least distance between the starts of two blocks.
    pub closest: usize,
}

pub struct Table {
    /// The offset of the first block.
    start: usize,
    /// The blocks in packed order.
    listed: Box<[Block]>,
    /// The same blocks by size class, and in packed order within a class.
    sorted: Box<[Block]>,
    /// The indices in `sorted` of each class that has a block.
    classes: Box<[Range<usize>]>,
    pub spread: Spread,
    /// Whether no two blocks overlap, so that they may be stored in any order.
    pub is_disjoint: bool,
}

impl Table {
    pub fn blocks(&self) -> usize {
        self.listed.len()
    }

    /// Returns the block with the number `index` in packed order.
    #[inline(always)]
    pub fn block(&self, index: usize) -> Run {
        let block = self.listed[index];
        let start = self.start.wrapping_add_signed(block.offset as isize);
        Run { start, size: block.size.into(), stride: 0, count: 1 }
    }

    /// Returns the longest run of blocks that starts with the block `index`.
    #[inline(always)]
    pub fn run(&self, index: usize) -> Run {
        let step = |pair: &[Block]| pair[1].offset as isize - pair[0].offset as isize;
        let pairs = self.listed[index..].windows(2);
        let stride = pairs.clone().next().map_or(0, step);
        let more = pairs.take_while(|pair| pair[0].size == pair[1].size && step(pair) == stride);
        Run { stride, count: 1 + more.count(), ..self.block(index) }
    }

    /// Returns how many packed bytes come before the block `index`, which may also be the number of blocks.
    #[inline(always)]
    pub fn packed_before(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |last| self.listed[last].packed_end())
    }

    /// Returns how many blocks lie wholly within the first `len` packed bytes.
    #[inline(always)]
    pub fn blocks_within(&self, len: usize) -> usize {
        if len >= self.packed_before(self.blocks()) {
            return self.blocks();
        }
        self.listed.partition_point(|block| block.packed_end() <= len)
    }

    /// Copies the blocks with the numbers `blocks` to `packed` if `GATHERS`, and otherwise from there. Their offsets
    /// count from `origin`.
    ///
    /// # Safety
    /// Those blocks, and as many bytes at `packed`, must be readable on the source side and writable on the other.
    #[inline(never)]
    pub unsafe fn copy<const GATHERS: bool>(
        &self,
        blocks: Range<usize>,
        origin: *mut u8,
        packed: *mut u8,
    ) {
        let bytes = self.packed_before(blocks.start)..self.packed_before(blocks.end);
        let (first, packed) = (origin.wrapping_add(self.start), packed.wrapping_sub(bytes.start));
        let place = |block: &Block| {
            let spread = first.wrapping_offset(block.offset as isize);
            (spread, packed.wrapping_add(block.packed.into()), usize::from(block.size))
        };
        let (is_whole, is_in_order) =
            (blocks.len() == self.blocks(), !GATHERS && !self.is_disjoint);
        for turn in 0..if is_in_order { blocks.len() } else { self.classes.len() } {
            let alike = if is_in_order {
                &self.listed[blocks.start + turn..][..1]
            } else {
                let class = &self.sorted[self.classes[turn].clone()];
                let before = |len| class.partition_point(|block| usize::from(block.packed) < len);
                if is_whole { class } else { &class[before(bytes.start)..before(bytes.end)] }
            };
            if let Some(block) = alike.first() {
                // SAFETY: `alike` has blocks of one class, all among those whose places the caller guarantees.
                unsafe { shm::copy_blocks::<GATHERS>(block.size.into(), alike.iter().map(place)) };
            }
        }
    }
}
