//! Stamps, which number the steps of a team's collectives and choose each step's slot on a board.

/// The number of slots on a board, which is how many steps a rank may publish ahead of its readers.
pub const SLOTS: usize = 8;

/// Identifies a step: the upper 40 bits count the collectives, and the lower 24 count the steps within one. Stamps
/// wrap, so compare them with [`Self::is_after`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(pub(super) u64);

impl Stamp {
    const STEP_BITS: u32 = 24;

    pub fn next_collective(self) -> Self {
        Self((self.0 | ((1 << Self::STEP_BITS) - 1)).wrapping_add(1))
    }

    #[inline(always)]
    pub fn next_step(self) -> Self {
        let next = Self(self.0.wrapping_add(1));
        assert!(
            next != self.next_collective(),
            "a collective is too long: it needs more than 2^24 steps"
        );
        next
    }

    pub fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0) as i64 > 0
    }

    /// The board slot for this step. Each collective starts three slots after the one before, so after a collective of
    /// up to three steps the next does not wait for a slot that is still being read.
    pub fn slot(self) -> usize {
        (self.0 >> Self::STEP_BITS).wrapping_mul(3).wrapping_add(self.0) as usize % SLOTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_stay_in_order_across_their_wrap() {
        let last = Stamp(u64::MAX << Stamp::STEP_BITS).next_step();
        assert!(
            last.next_collective().is_after(last)
                && !last.is_after(last.next_collective())
                && !last.is_after(last)
        );
    }
}
