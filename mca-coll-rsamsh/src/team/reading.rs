//! Reads the steps that the other members of a team publish.

use std::cell::OnceCell;

use config::Counter;
use policy::tuning;
use runtime::COUNTS;
use schedules::{Piece, Split};
use shm::{Place, Region, Source};

use super::{Member, Team};
use crate::board::Pieces;
use crate::unmapped;

impl Team {
    /// This rank's piece of the current step of `writer`, which has arrived. The piece may lie in the slot, on a desk, in a
    /// migratory buffer, or in the writer's own buffer. Returns `None` if the step's header is nonsense.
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
            Pieces::Migratory { position, len } => {
                member.migrant.set(Some(position));
                self.has_borrowed.set(true);
                member.link.as_ref()?.migratory()?.source(position, len)?
            }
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

    /// Prefetches the first steps of `writer`'s next collectives. A rank that has not had to wait for a root is probably
    /// several calls behind it, and each call would else take a cache miss for its slot and another for its desk.
    #[inline(never)]
    pub(super) fn read_ahead(&self, writer: &Member) {
        let next = self.step.next_collective();
        let after_next = next.next_collective();
        // A slot that is fetched too early is taken from its writer. But a root that collects is the slower side.
        if self.entry.kind.collects_at_root() {
            writer.board.prefetch(after_next);
        }
        if !matches!(
            writer.board.pieces(self.step, writer.board.header(self.step), 1),
            Pieces::OnDesk { len: ..=tuning::READ_AHEAD_MAX, .. }
        ) {
            return writer.board.prefetch(next);
        }
        [after_next, after_next.next_collective()]
            .into_iter()
            .for_each(|stamp| writer.board.prefetch(stamp));
        if writer.board.has(next)
            && let Pieces::OnDesk { address, len } =
                writer.board.pieces(next, writer.board.header(next), 1)
            && let Some(bytes) = self.desk_of(writer, address, len.min(tuning::READ_AHEAD_MAX))
        {
            shm::for_lines(bytes, shm::prefetch);
        }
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
        self.has_borrowed.set(true);
        copy.get_or_init(|| unmapped::fetch(&self.coll.runtime, owner.peer, address, len))[..]
            .into()
    }
}
