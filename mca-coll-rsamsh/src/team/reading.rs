//! Reads the steps that the other members of a team publish.

use std::cell::OnceCell;

use config::Counter;
use runtime::COUNTS;
use schedules::{Piece, Split};
use shm::{Place, Region, Source};

use super::{Member, Team};
use crate::board::Pieces;
use crate::unmapped;

impl Team {
    /// This rank's piece of the current step of `writer`, which has arrived. The piece may lie in the slot, on a desk, or
    /// in the writer's own buffer. Returns `None` if the step's header is nonsense.
    #[inline(always)]
    pub(super) fn read(&self, writer: usize, split: Split) -> Option<Piece<'_>> {
        let member = &self.members[writer];
        let (header, [copy_of_desk, copy_of_buffer]) =
            (member.board.header(self.step), &member.copies);
        let (part, parts) = if split == Split::OnePerReader {
            (self.rank - usize::from(self.rank > writer), self.members.len() - 1)
        } else {
            (0, 1)
        };
        let bytes = match member.board.pieces(self.step, header, parts) {
            Pieces::Inline(bytes) => bytes,
            Pieces::OnDesk { address, len } => self
                .desk_of(member, address, len)
                .unwrap_or_else(|| self.fetch(member, address, len, copy_of_desk)),
        };
        let word = |at: usize| bytes.get(at..bytes.len())?.take::<usize>();
        let (remaining, start) = (
            if header.is_uneven { word(part * size_of::<usize>())? } else { header.remaining },
            header.offset(part, parts),
        );
        let len = remaining.min(header.piece);
        let bytes = if header.is_zero_copy && len > 0 {
            let address = word(start)? as u64;
            match self.mapped(member, address, len) {
                Some((segment, offset)) => {
                    COUNTS.add(Counter::MappedCopies, 1);
                    segment.source(offset, len)?
                }
                None => self.fetch(member, address, len, copy_of_buffer),
            }
        } else {
            bytes.get(start..start + len)?
        };
        Some(Piece { bytes, following: remaining - len })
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
        match self.coll.runtime.find(owner.peer, owner.link.as_ref()?, address, len) {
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
        copy: &'a OnceCell<Vec<u8>>,
    ) -> Source<'a> {
        self.has_copies.set(true);
        copy.get_or_init(|| unmapped::fetch(&self.coll.runtime, owner.peer, address, len))[..]
            .into()
    }
}
