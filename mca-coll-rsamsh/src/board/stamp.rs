//! The names of steps.

/// How many steps a rank may be ahead of its readers.
pub const SLOTS: usize = 8;

/// Names a step: the number of a collective, above that of the step within it. It wraps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(pub(super) u64);

impl Stamp {
    const STEP_BITS: u32 = 24;

    #[inline(always)]
    pub fn next_collective(self) -> Self {
        Self((self.0 | ((1 << Self::STEP_BITS) - 1)).wrapping_add(1))
    }

    #[inline(always)]
    pub fn next_step(self) -> Self {
        let next = Self(self.0.wrapping_add(1));
        assert!(next != self.next_collective(), "a collective has fewer steps");
        next
    }

    #[inline(always)]
    pub fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0) as i64 > 0
    }

    /// Collectives of up to three steps do not start in a slot that the one before has just used.
    #[inline(always)]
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
