//! Reading what another member has published.

use config::Counter;
use runtime::COUNTS;
use shm::{Place, Source};

use super::{MISMATCH, Member, Result, Team};
use crate::board::Pieces;
use crate::unmapped;

impl Team {
    /// Starts to fetch this step of several ranks at once.
    #[inline(always)]
    pub fn prefetch(&self, ranks: impl Iterator<Item = usize>) {
        if self.members.len() > 2 {
            ranks.for_each(|rank| self.members[rank].board.prefetch(self.step.get()));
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
        let (member, stamp) = (&self.members[from], self.step.get());
        if !member.board.has(stamp) {
            self.wait_for_step(from)?;
        }
        member.unfinished.set(stamp);
        let (part, parts) = if is_personal {
            (self.rank - usize::from(self.rank > from), self.members.len() - 1)
        } else {
            (0, 1)
        };
        let header = member.board.header(stamp);
        if header.check != self.history.get().check {
            return Err(self.report_mismatch(from));
        }
        let (mut copy_of_desk, mut copy_of_loan);
        let bytes = match member.board.pieces(stamp, header, parts) {
            Pieces::Inline(bytes) => bytes,
            Pieces::OnDesk(address, len) => {
                copy_of_desk = Vec::new();
                self.mapped(member, address, len)
                    .unwrap_or_else(|| self.fetch(member, address, len, &mut copy_of_desk))
            }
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
            Some(address) => {
                copy_of_loan = Vec::new();
                self.mapped(member, address as u64, len)
                    .inspect(|_| COUNTS.add(Counter::MappedCopies, 1))
                    .unwrap_or_else(|| self.fetch(member, address as u64, len, &mut copy_of_loan))
            }
        };
        Ok(with(piece, left - len))
    }

    /// Bytes in the arena of `owner`, unless they cannot be mapped.
    #[inline(never)]
    fn mapped<'a>(&self, owner: &'a Member, address: u64, len: usize) -> Option<Source<'a>> {
        match self.runtime.find(owner.peer, owner.link.as_ref()?, address, len) {
            Place::Mapped(segment, offset) => segment.source(offset, len),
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
