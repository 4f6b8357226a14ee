//! What an origin has learnt about whether a target joins in direct copies.

use shm::Direction;

/// After this many offers that nobody took up, so many transfers go without.
const UNHELPED_OFFERS: u32 = 4;
const UNOFFERED: u32 = 32;

#[derive(Default)]
pub struct Helper {
    /// By the direction in which the origin would copy.
    is_unable: [bool; 2],
    /// Offers in a row that the target has not taken up, and how many transfers now go without one.
    unhelped: u32,
    unoffered: u32,
}

impl Helper {
    pub fn note_unable(&mut self, direction: Direction) {
        self.is_unable[direction as usize] = true;
    }

    /// Notes whether the target joined in a direct copy that it was offered.
    pub fn note_help(&mut self, was_helped: bool) {
        self.unhelped = if was_helped { 0 } else { self.unhelped.saturating_add(1) };
        self.unoffered = if self.unhelped >= UNHELPED_OFFERS { UNOFFERED } else { 0 };
    }

    /// Whether to offer the next direct copy. A target that is always busy is asked only now and then.
    pub fn is_worth_offering(&mut self) -> bool {
        let left = self.unoffered;
        self.unoffered = left.saturating_sub(1);
        left == 0
    }

    pub fn is_unable(&self, direction: Direction) -> bool {
        self.is_unable[direction as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_never_helps_is_asked_rarely_until_it_does() {
        let mut target = Helper::default();
        let mut offers = |helps| {
            (0..330)
                .filter(|_| {
                    target.is_worth_offering() && {
                        target.note_help(helps);
                        true
                    }
                })
                .count()
        };
        assert_eq!(offers(false), 13);
        assert!(offers(true) > 297);
    }
}
