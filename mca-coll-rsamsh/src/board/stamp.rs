//! Stamps, which number the steps of a team's collectives and choose each step's slot on a board.

/// The number of slots on a board, which is how many steps a rank may publish ahead of its readers.
pub const SLOTS: usize = schedules::STEPS_AHEAD;

/// Identifies a step. The upper 37 bits count the collectives, the next 24 count the steps within one, and the lowest 3
/// are the step's slot. Stamps wrap, so compare them with [`Self::is_after`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(pub(super) u64);

impl Stamp {
    const SLOT_BITS: u32 = SLOTS.ilog2();
    const STEP_BITS: u32 = 24;

    /// The stamp of `step` in `collective`.
    ///
    /// Each collective starts three turns after the one before, so after a collective of up to three steps the next does
    /// not wait for a slot that is still being read. Turns `n` and `n + 4` get slots in one pair of cache lines, so a
    /// reader that fetches the pair does not take away the line that the owner writes next.
    #[inline(always)]
    fn new(collective: u64, step: u64) -> Self {
        let turn = collective.wrapping_mul(3).wrapping_add(step) as usize % SLOTS;
        let slot = 2 * turn % SLOTS + turn / (SLOTS / 2);
        Self((collective << Self::STEP_BITS | step) << Self::SLOT_BITS | slot as u64)
    }

    fn collective(self) -> u64 {
        self.0 >> (Self::STEP_BITS + Self::SLOT_BITS)
    }

    #[inline(always)]
    pub fn next_collective(self) -> Self {
        Self::new(self.collective() + 1, 0)
    }

    #[inline(always)]
    pub fn next_step(self) -> Self {
        let step = ((self.0 >> Self::SLOT_BITS) + 1) % (1 << Self::STEP_BITS);
        assert!(step != 0, "a collective is too long: it needs more than 2^24 steps");
        Self::new(self.collective(), step)
    }

    pub fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0) as i64 > 0
    }

    pub fn slot(self) -> usize {
        self.0 as usize % SLOTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_stay_in_order_across_their_wrap() {
        let last = Stamp::new(Stamp(u64::MAX).collective(), 0).next_step();
        assert!(
            last.next_collective().is_after(last)
                && !last.is_after(last.next_collective())
                && !last.is_after(last)
        );
    }
}
