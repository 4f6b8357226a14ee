//! The arena's best-fit allocator. Its records are in private memory, where no peer can corrupt them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use policy::tuning;
use rustc_hash::FxHashMap;

use crate::os::cache::LINE;

/// A set of free address ranges, indexed by start and by length. Adjacent ranges are always merged.
#[derive(Default)]
struct FreeRanges {
    ends: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    bytes: usize,
}

impl FreeRanges {
    /// Adds `range`, merges it with its neighbours, and returns the merged range.
    fn add(&mut self, mut range: Range<usize>) -> Range<usize> {
        if range.is_empty() {
            return range;
        }
        if let Some((&start, &end)) = self.ends.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start);
            range.start = start;
        }
        range.end = self.remove(range.end).unwrap_or(range.end);
        self.ends.insert(range.start, range.end);
        self.by_len.insert((range.len(), range.start));
        self.bytes += range.len();
        range
    }

    /// Removes the range that begins at `start`, if there is one, and returns its end.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.ends.remove(&start)?;
        self.by_len.remove(&(end - start, start));
        self.bytes -= end - start;
        Some(end)
    }

    /// Cuts `len` aligned bytes out of a range that fits closely, and returns their address.
    fn take(&mut self, len: usize, alignment: usize) -> Option<usize> {
        let from = |len| self.by_len.range((len, 0)..);
        let &(_, start) = (from(len).take(tuning::CLOSE_FITS).chain(from(len + alignment).take(1)))
            .find(|(available, start)| {
                start.next_multiple_of(alignment) + len <= start + available
            })?;
        let (block, end) = (start.next_multiple_of(alignment), self.remove(start)?);
        self.add(start..block);
        self.add(block + len..end);
        Some(block)
    }
}

/// Hands out address ranges. Each block is a whole number of cache lines, so no two blocks share a line.
#[derive(Default)]
pub struct Heap {
    /// Freed ranges that still have their pages. They are reused first, which saves page faults.
    kept: FreeRanges,
    /// Ranges that were never used, or whose pages were given back to the system.
    unused: FreeRanges,
    /// The length of each allocated block, by its address.
    blocks: FxHashMap<usize, usize>,
    pub bytes_in_use: usize,
}

impl Heap {
    /// Adds a new segment's addresses. `range` must not touch another segment's, or a block could span both.
    pub fn extend(&mut self, range: Range<usize>) {
        self.unused.add(range);
    }

    /// Returns the address of a new block, or `None` if no free range fits. `alignment` must be a power of two.
    pub fn allocate(&mut self, len: usize, alignment: usize) -> Option<usize> {
        let len = len.max(1).next_multiple_of(LINE);
        let start = self.kept.take(len, alignment).or_else(|| self.unused.take(len, alignment))?;
        self.blocks.insert(start, len);
        self.bytes_in_use += len;
        Some(start)
    }

    /// Frees the block at `start`. Any other address is ignored.
    pub fn free(&mut self, start: usize) {
        if let Some(len) = self.blocks.remove(&start) {
            self.bytes_in_use -= len;
            self.kept.add(start..start + len);
        }
    }

    /// The bytes of the block at `start`, if there is one.
    pub fn block(&self, start: usize) -> Option<Range<usize>> {
        self.blocks.get(&start).map(|len| start..start + len)
    }

    /// Moves the longest freed ranges from `kept` to `unused` until at most `most` bytes are kept. `release` gets each
    /// range to free its pages, widened to `page` boundaries as far as the neighbouring bytes are unused too.
    pub fn trim(&mut self, most: usize, page: usize, mut release: impl FnMut(Range<usize>)) {
        while self.kept.bytes > most
            && let Some(&(len, start)) = self.kept.by_len.last()
        {
            self.kept.remove(start);
            let gap = self.unused.add(start..start + len);
            release(
                gap.start.max(start / page * page)
                    ..gap.end.min((start + len).next_multiple_of(page)),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Range<usize> = 4096..1 << 20;

    #[test]
    fn blocks_are_aligned_and_apart_and_all_comes_back() {
        let (mut random, mut heap) = (fastrand::Rng::with_seed(1), Heap::default());
        let mut live: Vec<Range<usize>> = Vec::new();
        let is_apart = |live: &[Range<usize>], new: &Range<usize>| {
            live.iter().all(|block| block.end <= new.start || new.end <= block.start)
        };
        heap.extend(ALL);
        for _ in 0..20_000 {
            let (len, alignment) =
                (1 + (random.usize(..50_000) >> random.u32(..14)), 1 << random.u32(..14));
            if let Some(start) = random.bool().then(|| heap.allocate(len, alignment)).flatten() {
                let block = start..start + len;
                assert!(
                    start % alignment.max(LINE) == 0 && start >= ALL.start && block.end <= ALL.end
                );
                assert!(is_apart(&live, &block));
                live.push(block);
            } else if !live.is_empty() {
                heap.free(live.swap_remove(random.usize(..live.len())).start);
                heap.trim(100_000, 4096, |released| assert!(is_apart(&live, &released)));
                assert!(heap.kept.bytes <= 100_000);
            }
        }
        live.into_iter().for_each(|block| heap.free(block.start));
        heap.trim(0, 4096, drop);
        assert_eq!((heap.bytes_in_use, heap.allocate(ALL.len(), 1)), (0, Some(ALL.start)));
    }

    #[test]
    fn a_freed_block_is_used_before_fresh_pages() {
        let mut heap = Heap::default();
        heap.extend(ALL);
        let [first, _] = [(); 2].map(|()| heap.allocate(8192, 8192).unwrap());
        heap.free(first);
        assert_eq!(heap.allocate(8192, 8192), Some(first));
    }
}
