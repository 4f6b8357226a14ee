//! The header of a step, which tells a reader how the step's pieces are laid out, and the sizes of their buffers.

use schedules::{CallHash, step_capacity};
use shm::LINE;

pub const WORD: usize = size_of::<u64>();

// A header is one word. Bits 0 and 1 are its flags, bits 2 to 19 are `piece`, bits 20 to 39 are `remaining`, and bits
// 40 to 63 are `check`.
const PIECE_SHIFT: u32 = 2;
const REMAINING_SHIFT: u32 = 20;
const CHECK_SHIFT: u32 = u64::BITS - CallHash::BITS;
/// The largest `remaining` that fits the header's word. From this value on, the slot's last word holds the real count.
pub const REMAINING_MAX: usize = (1 << (CHECK_SHIFT - REMAINING_SHIFT)) - 1;

/// Describes one step. A writer has either one part for all readers or one part for each, and a step carries the next
/// piece of every part.
#[derive(Clone, Copy)]
pub struct StepHeader {
    /// The bytes that the longest part has yet to send, including its piece in this step.
    pub remaining: usize,
    /// The length in bytes of the step's longest piece.
    pub piece: usize,
    /// The parts have different numbers of bytes remaining, so a table of those counts comes before the pieces.
    pub is_uneven: bool,
    /// The step holds the address of each piece in the writer's arena instead of its bytes.
    pub is_zero_copy: bool,
    /// The hash of the writer's current call, which the reader compares with its own.
    pub check: CallHash,
}

impl StepHeader {
    pub(super) fn to_bits(self) -> u64 {
        self.check.0 << CHECK_SHIFT
            | (self.remaining.min(REMAINING_MAX) as u64) << REMAINING_SHIFT
            | (self.piece as u64) << PIECE_SHIFT
            | u64::from(self.is_uneven) << 1
            | u64::from(self.is_zero_copy)
    }

    pub(super) fn from_bits(bits: u64) -> Self {
        let [is_zero_copy, is_uneven] = [1, 2].map(|bit| bits & bit != 0);
        Self {
            remaining: (bits >> REMAINING_SHIFT) as usize & REMAINING_MAX,
            piece: (bits as usize & ((1 << REMAINING_SHIFT) - 1)) >> PIECE_SHIFT,
            is_uneven,
            is_zero_copy,
            check: CallHash(bits >> CHECK_SHIFT),
        }
    }

    /// The offset of the piece of `part` in a step that has `parts` parts. `offset(parts, parts)` is the length of the
    /// whole step. Pieces of a cache line or more start on a line of their own.
    #[inline(always)]
    pub fn offset(self, part: usize, parts: usize) -> usize {
        let aligned = |len: usize| if self.piece < LINE { len } else { len.next_multiple_of(LINE) };
        let table = if self.is_uneven { aligned(parts * WORD) } else { 0 };
        table + part * if self.is_zero_copy { WORD } else { aligned(self.piece) }
    }
}

/// The length of a desk's buffer for a team of up to `ranks`: the pieces, and the table of an uneven step.
pub fn buffer_len(ranks: usize) -> usize {
    step_capacity(ranks) + (ranks * WORD).next_multiple_of(LINE)
}

#[cfg(test)]
mod tests {
    use schedules::longest_share;

    use super::*;

    #[test]
    fn the_longest_pieces_fit_any_team() {
        for ranks in 2..1000 {
            let (piece, check) = (longest_share(ranks), CallHash(0xff_fffe));
            let header = StepHeader {
                remaining: REMAINING_MAX - 1,
                piece,
                is_uneven: true,
                is_zero_copy: false,
                check,
            };
            assert!(piece >= 2048 && header.offset(ranks - 1, ranks - 1) <= buffer_len(ranks));
            let read = StepHeader::from_bits(header.to_bits());
            assert_eq!((read.remaining, read.piece, read.check), (REMAINING_MAX - 1, piece, check));
        }
    }
}
