//! Dynamic windows, in which a displacement is an address in the target, and must fall in a region that the target has
//! attached.

use opal::datatype::Runs;
use shm::lock;

use super::{Flavor, Window};
use crate::error::{Error, Result};
use crate::memory::WindowMemory;
use crate::operation::{Operation, Span, TargetBuffer};

impl Window {
    pub fn attach(&self, start: u64, len: usize) -> Result {
        Error::Flavor.unless(self.flavor == Flavor::Dynamic)?;
        let end = start.checked_add(len as u64).ok_or(Error::Attach)?;
        lock(&self.attached).attach(self.runtime.node.arena(), &self.control.regions(), start..end)
    }

    pub fn detach(&self, start: u64) -> Result {
        Error::Flavor.unless(self.flavor == Flavor::Dynamic)?;
        lock(&self.attached).detach(&self.control.regions(), start)
    }

    /// Carries out `len` bytes of `operation`, whose elements lie within `span` bytes from `address`. If those bytes
    /// are not all in one attached region, the operation is split into contiguous pieces that are.
    #[inline(never)]
    pub(super) fn issue_dynamic(
        &self,
        target: TargetBuffer,
        mut operation: Operation,
        address: u64,
        span: usize,
        len: usize,
    ) -> Result {
        let (rank, size) = (target.rank, operation.element_size());
        let (region, memory) = self.region(rank, address)?;
        if span as u64 <= region.end - address {
            let offset = (address - region.start) as usize;
            return self.carry(
                rank,
                &memory,
                Span { offset, len: span },
                &mut operation,
                target.elements.runs(),
                len,
            );
        }
        // The first pass only checks that every piece is attached, so that a call which fails changes nothing.
        self.for_each_piece(target, address, len, size, |_, _, _| Ok(()))?;
        self.for_each_piece(target, address, len, size, |memory, offset, len| {
            self.carry(rank, memory, Span { offset, len }, &mut operation, Runs::default(), len)
        })
    }

    /// Calls `visit` with the region, offset and length of each piece of the first `len` bytes of `target`, whose
    /// lowest address is `lowest`. A piece is contiguous, lies in one region, and holds whole elements of `size` bytes.
    fn for_each_piece(
        &self,
        target: TargetBuffer,
        lowest: u64,
        mut len: usize,
        size: usize,
        mut visit: impl FnMut(&WindowMemory, usize, usize) -> Result,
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
