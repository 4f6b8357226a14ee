//! Copies many turns of a loop at once, if the loop's body is one run or one table.
//!
//! An array of structs has few blocks in each turn, and the columns of a matrix share their cache lines with the next
//! turns. Both are copied field by field: one block for a sweep of many turns, and then the next block.

use policy::tuning;
use shm::{LINE, Run, Source};

use super::table::{Spread, Table};

/// The blocks of one turn.
#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    Run(Run),
    Table(&'a Table),
}

impl Pattern<'_> {
    /// Returns the packed bytes of one turn.
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Run(run) => run.size * run.count,
            Self::Table(table) => table.packed_before(table.blocks()),
        }
    }

    fn blocks(self) -> usize {
        match self {
            Self::Run(run) => run.count,
            Self::Table(table) => table.blocks(),
        }
    }

    #[inline(always)]
    fn block(self, index: usize) -> Run {
        match self {
            Self::Run(run) => Run { start: run.block(index), ..run },
            Self::Table(table) => table.block(index),
        }
    }

    fn spread(self) -> Spread {
        match self {
            Self::Run(Run { size, stride, count, .. }) => {
                let closest = stride.unsigned_abs();
                Spread { span: closest * (count - 1) + size, widest: size, closest }
            }
            Self::Table(table) => table.spread,
        }
    }

    /// Whether the lines of one turn, whose blocks start `stride` bytes apart, are still in a near cache at the
    /// next turn. Addresses 4 KiB apart share a set of the first-level cache, so a stride with many factors of 2 uses few sets.
    fn stays_cached(self, stride: usize) -> bool {
        const WAY: usize = 4096;
        let sets = WAY / (1 << stride.trailing_zeros()).clamp(LINE, WAY);
        self.blocks() <= sets * tuning::DATATYPE_UNSWEPT_PER_SET
    }

    /// Returns how many turns that lie `distance` bytes apart make a sweep, or 0 to copy turn by turn. No two turns of a
    /// sweep overlap, since of overlapping blocks the last must be stored last.
    fn sweep(self, distance: usize) -> usize {
        let Spread { span, widest, closest } = self.spread();
        let sweep = if self.blocks() <= tuning::DATATYPE_FIELDS_MAX {
            (tuning::DATATYPE_FIELD_SWEEP / distance.max(1)).max(tuning::DATATYPE_SWEEP_MIN)
        } else if distance <= LINE / 2 && closest >= LINE && !self.stays_cached(closest) {
            tuning::DATATYPE_SWEEP_MIN
        } else {
            return 0;
        };
        match distance {
            _ if distance >= span => sweep,
            _ if distance >= widest => sweep.min(closest / distance),
            _ => 0,
        }
    }

    /// Copies `turns` turns, each `extent` bytes after the one before, to `packed` if `GATHERS` and otherwise from
    /// there. The offsets of the first turn count from `origin`. The pattern must not be empty.
    ///
    /// # Safety
    /// The blocks of all turns, and as many bytes at `packed`, must be readable on the source side and writable on the
    /// other.
    #[inline(never)]
    pub unsafe fn copy<const GATHERS: bool>(
        self,
        mut turns: usize,
        extent: isize,
        mut origin: *mut u8,
        mut packed: *mut u8,
    ) {
        let (len, sweep) = (self.len(), self.sweep(extent.unsigned_abs()).max(1));
        while let count @ 1.. = sweep.min(turns) {
            // SAFETY: each arm copies the blocks of the next `count` turns and their `count * len` packed bytes, which
            // are among those that the caller guarantees.
            unsafe {
                match self {
                    Self::Run(run) if count == 1 => run.copy::<GATHERS>(origin, packed),
                    Self::Table(table) if count == 1 => {
                        table.copy::<GATHERS>(0..table.blocks(), origin, packed)
                    }
                    _ => {
                        if self.blocks() > tuning::DATATYPE_FIELDS_MAX {
                            // The processor's own prefetching loses track of several long turns at once, and their
                            // packed bytes are often in another core's cache.
                            let hint = if GATHERS { shm::prefetch_to_write } else { shm::prefetch };
                            shm::for_lines(Source::from_raw(packed, count * len), hint);
                        }
                        let mut field = packed;
                        for block in (0..self.blocks()).map(|index| self.block(index)) {
                            let run = Run { stride: extent, count, ..block };
                            run.copy_spaced::<GATHERS>(origin, field, len);
                            field = field.wrapping_add(block.size);
                        }
                    }
                }
            }
            origin = origin.wrapping_offset(extent.wrapping_mul(count as isize));
            (packed, turns) = (packed.wrapping_add(count * len), turns - count);
        }
    }
}
