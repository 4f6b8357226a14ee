//! Dynamic windows, in which a displacement is an address of the target's.

use opal::datatype::Runs;
use shm::lock;

use super::{Flavor, Target, Window};
use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::operation::Operation;

impl Window {
    pub fn attach(&self, start: u64, len: usize) -> Result {
        Error::Flavor.unless(self.flavor == Flavor::Dynamic)?;
        let end = start.checked_add(len as u64).ok_or(Error::Attach)?;
        lock(&self.attached).attach(self.runtime.node.arena(), self.control.regions(), start..end)
    }

    pub fn detach(&self, start: u64) -> Result {
        Error::Flavor.unless(self.flavor == Flavor::Dynamic)?;
        lock(&self.attached).detach(self.control.regions(), start)
    }

    #[inline(never)]
    pub(super) fn issue_dynamic(
        &self,
        target: Target,
        mut operation: Operation,
        (address, span): (u64, usize),
        len: usize,
    ) -> Result {
        let (rank, size) = (target.rank, operation.element_size());
        let (region, memory) = self.region(rank, address)?;
        if span as u64 <= region.end - address {
            let offset = (address - region.start) as usize;
            return self.carry(
                (rank, &memory),
                (offset, span),
                &mut operation,
                target.elements.runs(),
                len,
            );
        }
        // Nothing is touched unless all of it is attached.
        self.for_each_piece(target, (address, len), size, |_, _, _| Ok(()))?;
        self.for_each_piece(target, (address, len), size, |memory, offset, len| {
            self.carry((rank, memory), (offset, len), &mut operation, Runs::default(), len)
        })
    }

    /// Gives `visit` the region, offset and length of each piece of the first `len` bytes of `target`, whose lowest
    /// is at `lowest`. A piece has no gap, and is whole elements of `size`.
    fn for_each_piece(
        &self,
        target: Target,
        (lowest, mut len): (u64, usize),
        size: usize,
        mut visit: impl FnMut(&Memory, usize, usize) -> Result,
    ) -> Result {
        let mut runs = target.elements.runs();
        while len > 0 {
            let run = runs.next(len);
            for block in (0..run.count).map(|index| lowest.wrapping_add(run.block(index) as u64)) {
                let mut done = 0;
                while done < run.size {
                    let address = block.wrapping_add(done as u64);
                    let (region, memory) = self.region(target.rank, address)?;
                    let piece =
                        (run.size - done).min((region.end - address) as usize) / size * size;
                    Error::Range.unless(piece > 0)?;
                    visit(&memory, (address - region.start) as usize, piece)?;
                    done += piece;
                }
            }
            len -= run.len();
        }
        Ok(())
    }
}
