//! Runs, the one representation of non-contiguous data: blocks of equal size at a constant stride.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `count` blocks of `size` bytes, each starting `stride` bytes after the one before, like an
/// `MPI_Type_create_hvector`. The packed form is the blocks in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Run {
    /// The byte offset of the first block.
    pub start: usize,
    /// The length of each block in bytes.
    pub size: usize,
    /// The distance in bytes from the start of one block to the start of the next, which may be negative.
    pub stride: isize,
    /// The number of blocks.
    pub count: usize,
}

impl From<Range<usize>> for Run {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, size: range.end - range.start, stride: 0, count: 1 }
    }
}

impl Run {
    /// The total bytes of all blocks, without the gaps. The result saturates, since a run may come from a peer.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(self) -> usize {
        self.size.saturating_mul(self.count)
    }

    /// Returns the byte offset of block number `index`, with wrapping arithmetic.
    pub fn block(self, index: usize) -> usize {
        self.start.wrapping_add_signed(self.stride.wrapping_mul(index as isize))
    }

    /// Returns the smallest range of offsets that covers all blocks, for a bounds check. Returns `None` if the run has
    /// no block or an offset overflows.
    #[inline(always)]
    pub fn span(self) -> Option<Range<usize>> {
        let steps = isize::try_from(self.count.checked_sub(1)?).ok()?;
        let last = self.start.checked_add_signed(self.stride.checked_mul(steps)?)?;
        Some(self.start.min(last)..self.start.max(last).checked_add(self.size)?)
    }

    /// Returns the same blocks, with offsets relative to the offset `origin`.
    pub fn counted_from(self, origin: usize) -> Self {
        Self { start: self.start.wrapping_sub(origin), ..self }
    }

    /// Skips the first `done` packed bytes, and returns the longest run of at most `most` bytes that follows. The
    /// result is either whole blocks or a part of one block.
    #[inline(always)]
    pub fn after(self, done: usize, most: usize) -> Self {
        let (index, inside) =
            if done < self.size { (0, done) } else { (done / self.size, done % self.size) };
        let (start, left) = (self.block(index).wrapping_add(inside), self.count - index);
        if inside > 0 || most < self.size {
            return Self { start, size: most.min(self.size - inside), stride: 0, count: 1 };
        }
        Self {
            start,
            count: if left * self.size <= most { left } else { most / self.size },
            ..self
        }
    }

    /// Returns one run that equals `self` followed by `next`, or `None` if there is none whose blocks do not overlap.
    #[inline(always)]
    fn join(self, next: Self) -> Option<Self> {
        let step = next.start.wrapping_sub(self.block(self.count - 1)) as isize;
        if self.count == 1 && next.count == 1 && step == self.size as isize {
            return Some(Self { size: self.size + next.size, ..self });
        }
        let suits = |run: Self| run.count == 1 || run.stride == step;
        (self.size == next.size && step.unsigned_abs() >= self.size && suits(self) && suits(next))
            .then_some(Self { stride: step, count: self.count + next.count, ..self })
    }
}

/// A sequence of runs that describes one non-contiguous buffer, in packed order.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Each run, with the number of packed bytes that come before it.
    runs: Vec<(usize, Run)>,
    len: usize,
    end: usize,
}

impl Layout {
    /// Appends `run`, and merges it with the last run where possible. Returns `None` if an offset or the total length
    /// overflows.
    #[inline(always)]
    pub fn push(&mut self, mut run: Run) -> Option<()> {
        let (before, len) = (self.len, run.size.checked_mul(run.count)?);
        self.len = before.checked_add(len)?;
        self.end = self.end.max(if run.count > 0 { run.span()?.end } else { 0 });
        if run.stride == run.size as isize {
            run = Run { size: len, stride: 0, count: 1, ..run };
        }
        if len == 0 {
            return Some(());
        }
        if !self.extend_last(run) {
            self.runs.push((before, run));
        } else if let [.., (_, earlier), (_, last)] = &mut self.runs[..]
            && last.count == 1
            && let Some(both) = earlier.join(*last)
        {
            // The last block has grown, and now continues the run before it.
            *earlier = both;
            self.runs.pop();
        }
        Some(())
    }

    /// Merges `run` into the last run, and returns whether that was possible.
    #[inline(always)]
    fn extend_last(&mut self, run: Run) -> bool {
        let Some((_, last)) = self.runs.last_mut() else { return false };
        last.join(run).map(|both| *last = both).is_some()
    }

    /// The total packed bytes of all runs.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The offset just past the highest byte of any run, which is the least length of a buffer that holds them.
    pub fn end(&self) -> usize {
        self.end
    }

    /// Yields the runs that hold the packed bytes in `range`, cut to fit it. Any part of `range` beyond [`Self::len`]
    /// is ignored.
    pub fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = Run> {
        let mut at = self.runs.partition_point(|(before, _)| *before <= range.start).max(1) - 1;
        std::iter::from_fn(move || {
            let (before, whole) =
                self.runs.get(at).filter(|_| range.start < range.end.min(self.len))?;
            let run = whole.after(range.start - before, range.len());
            range.start += run.len();
            at += usize::from(range.start == before + whole.len());
            Some(run)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(runs: impl Iterator<Item = Run>) -> Vec<usize> {
        let blocks = runs.flat_map(|run| (0..run.count).map(move |at| (run.block(at), run.size)));
        blocks.flat_map(|(start, size)| start..start + size).collect()
    }

    #[test]
    fn any_cut_of_a_layout_names_the_bytes_that_were_given() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let run = |_| Run {
                start: 40 + random.usize(..6),
                size: random.usize(..4),
                stride: random.isize(-4..5),
                count: random.usize(..4),
            };
            let (given, mut layout) = (Vec::from_iter((0..5).map(run)), Layout::default());
            given.iter().for_each(|run| layout.push(*run).unwrap());
            let all = bytes(given.into_iter());
            let start = random.usize(..=all.len());
            let end = random.usize(start..=all.len());
            assert_eq!(bytes(layout.runs(start..end)), all[start..end]);
            assert_eq!((layout.len(), layout.runs(all.len()..usize::MAX).count()), (all.len(), 0));
            assert!(all.iter().all(|byte| *byte < layout.end()));
        }
    }

    #[test]
    fn equal_steps_become_one_run_and_overlapping_ones_do_not() {
        let runs = |starts: [usize; 3]| {
            let mut layout = Layout::default();
            starts.into_iter().for_each(|start| layout.push((start..start + 8).into()).unwrap());
            Vec::from_iter(layout.runs(0..24))
        };
        assert_eq!(runs([64, 32, 0]), [Run { start: 64, size: 8, stride: -32, count: 3 }]);
        assert_eq!(runs([0, 8, 16]), [(0..24).into()]);
        assert_eq!(runs([0, 0, 0]).len(), 3);
        let mut layout = Layout::default();
        [0..4, 4..6, 8..12, 12..14].into_iter().for_each(|part| layout.push(part.into()).unwrap());
        assert_eq!(
            Vec::from_iter(layout.runs(0..12)),
            [Run { start: 0, size: 6, stride: 8, count: 2 }]
        );
    }

    #[test]
    fn a_run_that_overflows_has_no_span() {
        let run = Run { start: 8, size: 8, stride: -8, count: 2 };
        assert_eq!(run.span(), Some(0..16));
        for bad in
            [Run { count: 3, ..run }, Run { count: 0, ..run }, Run { size: usize::MAX, ..run }]
        {
            assert_eq!(bad.span(), None);
        }
    }
}
