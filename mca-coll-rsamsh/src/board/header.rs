//! How the pieces of a step are described and laid out.

use config::MAX_PAYLOAD;
use shm::LINE;

use super::WORD;
use crate::call::Check;

/// In the largest teams, a buffer still has this much for each reader.
const SMALLEST_PIECE: usize = 2048;

const PIECE_SHIFT: u32 = 2;
const LEFT_SHIFT: u32 = 20;
const CHECK_SHIFT: u32 = u64::BITS - Check::BITS;
/// The header's word has room for no more that is left. From this on, the length has a word of its own.
pub const LONG: usize = (1 << (CHECK_SHIFT - LEFT_SHIFT)) - 1;

/// Describes the pieces of one step, of which there is one for all readers, or one for each.
#[derive(Clone, Copy)]
pub struct Header {
    /// The bytes from this step on, of the part that has most.
    pub left: usize,
    /// The most that a piece has.
    pub piece: usize,
    /// The parts differ in what is left, and a word for each that says so comes first.
    pub is_uneven: bool,
    /// In place of each piece is its address in the arena.
    pub is_lent: bool,
    /// That of the call that its writer is in.
    pub check: Check,
}

impl Header {
    #[inline(always)]
    pub(super) fn to_bits(self) -> u64 {
        self.check.0 << CHECK_SHIFT
            | (self.left.min(LONG) as u64) << LEFT_SHIFT
            | (self.piece as u64) << PIECE_SHIFT
            | u64::from(self.is_uneven) << 1
            | u64::from(self.is_lent)
    }

    #[inline(always)]
    pub(super) fn from_bits(bits: u64) -> Self {
        let [is_lent, is_uneven] = [1, 2].map(|bit| bits & bit != 0);
        Self {
            left: (bits >> LEFT_SHIFT) as usize & LONG,
            piece: (bits as usize & ((1 << LEFT_SHIFT) - 1)) >> PIECE_SHIFT,
            is_uneven,
            is_lent,
            check: Check(bits >> CHECK_SHIFT),
        }
    }

    /// Where a piece starts, among so many. That of one past the last is the length of them all.
    #[inline(always)]
    pub fn offset(self, part: usize, parts: usize) -> usize {
        let aligned = |len: usize| if self.piece < LINE { len } else { len.next_multiple_of(LINE) };
        let table = if self.is_uneven { aligned(parts * WORD) } else { 0 };
        table + part * if self.is_lent { WORD } else { aligned(self.piece) }
    }
}

/// The room for the pieces of one step.
fn room(ranks: usize) -> usize {
    MAX_PAYLOAD.max(ranks * SMALLEST_PIECE)
}

/// The most bytes that a step has in a team of up to so many ranks.
pub fn buffer_len(ranks: usize) -> usize {
    room(ranks) + (ranks * WORD).next_multiple_of(LINE)
}

/// The longest piece that each of the other ranks can get in one step.
pub fn longest_share(ranks: usize) -> usize {
    room(ranks) / (ranks - 1).max(1) / LINE * LINE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_pieces_fit_any_team() {
        for ranks in 2..1000 {
            let (piece, check) = (longest_share(ranks), Check(0xff_fffe));
            let header = Header { left: LONG - 1, piece, is_uneven: true, is_lent: false, check };
            assert!(
                piece >= SMALLEST_PIECE && header.offset(ranks - 1, ranks - 1) <= buffer_len(ranks)
            );
            let read = Header::from_bits(header.to_bits());
            assert_eq!((read.left, read.piece, read.check), (LONG - 1, piece, check));
        }
    }
}
