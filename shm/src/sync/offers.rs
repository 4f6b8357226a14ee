//! Deciding whether an offer is accepted or withdrawn, with no help from the other side.
//!
//! The process that makes offers has a table of words. Each offer has one of them, and a serial number that
//! is higher than any that this word has had. Whoever raises the word to that number has decided.

use std::sync::atomic::Ordering::Relaxed;

use super::Memory;
use crate::os::region::Words;

/// The table of one process.
#[derive(Clone)]
pub struct Offers(pub(crate) Words);

impl Offers {
    /// How many words it has.
    pub const LEN: usize = 1 << 16;

    /// Returns true for only one call with this `serial`, and for none once a higher one has been given.
    pub fn decide(&self, index: usize, serial: u64) -> bool {
        let mut seen = self.last_decided(index);
        while seen < serial {
            match self.0.compare_exchange(Self::word(index), seen, serial) {
                Ok(_) => return true,
                Err(now) => seen = now,
            }
        }
        false
    }

    /// Whether [`Self::decide`] would return true now.
    pub fn is_open(&self, index: usize, serial: u64) -> bool {
        self.last_decided(index) < serial
    }

    fn last_decided(&self, index: usize) -> u64 {
        self.0.load(Self::word(index), Relaxed)
    }

    fn word(index: usize) -> usize {
        index % Self::LEN * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::region::Region;

    #[test]
    fn of_two_sides_that_race_exactly_one_decides_each_offer() {
        let offers = Offers(Region::create(Offers::LEN * size_of::<u64>()).unwrap().0.into_words());
        let race = || (0..Offers::LEN).filter(|index| offers.decide(*index, 7)).count();
        let decided = std::thread::scope(|scope| {
            let other = scope.spawn(race);
            race() + other.join().unwrap()
        });
        assert_eq!(decided, Offers::LEN);
        assert_eq!([6, 7, 8].map(|serial| offers.is_open(3, serial)), [false, false, true]);
    }
}
