//! Reading what another member has published.

use config::Counter;
use runtime::COUNTS;
use shm::{Place, Region, Source};

use super::{MISMATCH, Member, Result, Team};
use crate::board::{Header, Pieces};
use crate::unmapped;

impl Team {
    /// Starts to fetch this step of several ranks at once.
    #[inline(always)]
    pub fn prefetch(&self, ranks: impl Iterator<Item = usize>) {
        if self.members.len() > 2 {
            ranks.for_each(|rank| self.members[rank].board.prefetch(self.step.get()));
        }
    }

    /// Waits until `from` has published this step, and checks that it is in the same call.
    #[inline(always)]
    pub fn header_of(&self, from: usize) -> Result<Header> {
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

    /// Runs `with` on the piece that `from` publishes in this step, for all or else for this rank alone, and on how
    /// many bytes will follow.
    #[inline(always)]
    pub fn read<T>(
        &self,
        from: usize,
        is_personal: bool,
        with: impl FnOnce(Source<'_>, usize) -> T,
    ) -> Result<T> {
        let (member, header) = (&self.members[from], self.header_of(from)?);
        let (part, parts) = if is_personal {
            (self.rank - usize::from(self.rank > from), self.members.len() - 1)
        } else {
            (0, 1)
        };
        let (mut copy_of_desk, mut copy_of_loan);
        let bytes = match member.board.pieces(self.step.get(), header, parts) {
            Pieces::Inline(bytes) => bytes,
            Pieces::OnDesk(address, len) => match self.desk_of(member, address, len) {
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
        let (left, start) = (
            if header.is_uneven { word(part * size_of::<usize>())? } else { header.left },
            header.offset(part, parts),
        );
        let len = left.min(header.piece);
        let piece = match (header.is_lent && len > 0).then(|| word(start)).transpose()? {
            None => bytes.get(start..start + len).ok_or(MISMATCH)?,
            Some(address) => match self.mapped(member, address as u64, len) {
                Some((segment, offset)) => {
                    COUNTS.add(Counter::MappedCopies, 1);
                    segment.source(offset, len).ok_or(MISMATCH)?
                }
                None => {
                    copy_of_loan = Vec::new();
                    self.fetch(member, address as u64, len, &mut copy_of_loan)
                }
            },
        };
        Ok(with(piece, left - len))
    }

    /// Bytes on a desk of `owner`, unless they cannot be mapped. Most lie in the same segment as the first did.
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

    /// The segment of `owner` that has these bytes and their offset there, unless it cannot be mapped.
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

    /// Gets such bytes into `copy` instead.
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
