//! Reads the steps that the other members of a team publish.

use config::Counter;
use runtime::COUNTS;
use shm::{Place, Region, Source};

use super::{Member, Split, Team};
use crate::board::{Pieces, StepHeader};
use crate::error::{MISMATCH, Result};
use crate::unmapped;

impl Team {
    /// Prefetches the current step's slot on the boards of `ranks`, so that the cache misses overlap. A team of two has
    /// only one board to read, and gains nothing.
    #[inline(always)]
    pub fn prefetch(&self, ranks: impl Iterator<Item = usize>) {
        if self.members.len() > 2 {
            ranks.for_each(|rank| self.members[rank].board.prefetch(self.step.get()));
        }
    }

    /// Waits until the member `from` has published the current step, and returns its header. It fails if that member is
    /// in a different call.
    #[inline(always)]
    pub fn header_of(&self, from: usize) -> Result<StepHeader> {
        let (member, stamp) = (&self.members[from], self.step.get());
        if !member.board.has(stamp) {
            self.wait_for_step(from)?;
        }
        member.unfinished.set(stamp);
        let header = member.board.header(stamp);
        if header.check == self.history.get().check {
            Ok(header)
        } else {
            Err(self.report_mismatch(from))
        }
    }

    /// Waits for the current step of the member `from`, and runs `with` on this rank's piece of it and on the number of
    /// bytes that later steps will bring. The piece may lie in the slot, on a desk, or in the writer's own buffer.
    #[inline(always)]
    pub fn read<T>(
        &self,
        from: usize,
        split: Split,
        with: impl FnOnce(Source<'_>, usize) -> T,
    ) -> Result<T> {
        let (member, header) = (&self.members[from], self.header_of(from)?);
        let (part, parts) = if split == Split::OnePerReader {
            (self.rank - usize::from(self.rank > from), self.members.len() - 1)
        } else {
            (0, 1)
        };
        let (mut copy_of_desk, mut copy_of_buffer);
        let bytes = match member.board.pieces(self.step.get(), header, parts) {
            Pieces::Inline(bytes) => bytes,
            Pieces::OnDesk { address, len } => match self.desk_of(member, address, len) {
                Some(bytes) => bytes,
                None => {
                    copy_of_desk = Vec::new();
                    self.fetch(member, address, len, &mut copy_of_desk)
                }
            },
        };
        let word = |at: usize| {
            bytes.get(at..bytes.len()).and_then(|mut rest| rest.take::<usize>()).ok_or(MISMATCH)
        };
        let (remaining, start) = (
            if header.is_uneven { word(part * size_of::<usize>())? } else { header.remaining },
            header.offset(part, parts),
        );
        let len = remaining.min(header.piece);
        let piece = match (header.is_zero_copy && len > 0).then(|| word(start)).transpose()? {
            None => bytes.get(start..start + len).ok_or(MISMATCH)?,
            Some(address) => match self.mapped(member, address as u64, len) {
                Some((segment, offset)) => {
                    COUNTS.add(Counter::MappedCopies, 1);
                    segment.source(offset, len).ok_or(MISMATCH)?
                }
                None => {
                    copy_of_buffer = Vec::new();
                    self.fetch(member, address as u64, len, &mut copy_of_buffer)
                }
            },
        };
        Ok(with(piece, remaining - len))
    }

    /// The `len` bytes at `address` on a desk of `owner`, or `None` if they cannot be mapped. The segment of the first
    /// desk is cached, since later desks usually lie there too.
    #[inline(always)]
    fn desk_of<'a>(&self, owner: &'a Member, address: u64, len: usize) -> Option<Source<'a>> {
        let known = owner.desk_segment.get().and_then(|(start, segment)| {
            segment.source(address.checked_sub(*start)? as usize, len)
        });
        known.or_else(|| {
            let (segment, offset) = self.mapped(owner, address, len)?;
            owner.desk_segment.get_or_init(|| (address - offset as u64, segment.clone()));
            segment.source(offset, len)
        })
    }

    /// Maps the segment of `owner`'s arena that holds the `len` bytes at `address`, and returns it with their offset.
    /// Returns `None` if it cannot be mapped.
    #[inline(never)]
    fn mapped<'a>(
        &self,
        owner: &'a Member,
        address: u64,
        len: usize,
    ) -> Option<(&'a Region, usize)> {
        match self.runtime.find(owner.peer, owner.link.as_ref()?, address, len) {
            Place::Mapped(segment, offset) => Some((segment, offset)),
            _ => None,
        }
    }

    /// Reads bytes of `owner` that cannot be mapped into `copy`, by a one-sided get, so that the collective still
    /// completes.
    #[cold]
    fn fetch<'a>(
        &self,
        owner: &Member,
        address: u64,
        len: usize,
        copy: &'a mut Vec<u8>,
    ) -> Source<'a> {
        *copy = unmapped::fetch(self.runtime, owner.peer, address, len);
        copy.as_slice().into()
    }
}
