//! Deciding whether an offer is accepted or withdrawn, with no help from the other side.
//!
//! The process that makes offers has a table of words. Each offer has one of them, and a serial number that
//! is higher than any that this word has had. Whoever raises the word to that number has decided.

use std::sync::atomic::Ordering::Relaxed;

use crate::memory::Memory;
use crate::os::region::Words;

/// The table of one process.
#[derive(Clone)]
pub struct RtsTable<M = Words>(pub(crate) M);

impl RtsTable {
    /// How many words it has.
    pub const LEN: usize = 1 << 16;
}

impl<M: Memory> RtsTable<M> {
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
        index % RtsTable::LEN * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model::{Model, explore};

    /// The sender withdraws an offer while its receiver accepts it. Then it uses the word again, and the receiver, which
    /// may be late, must not take the second offer for the first.
    #[test]
    fn of_two_sides_that_race_exactly_one_decides_an_offer() {
        explore(|| {
            let offers = RtsTable(Model::new(size_of::<u64>()));
            let receivers = offers.clone();
            let accept = loom::thread::spawn(move || receivers.decide(0, 7));
            let is_withdrawn = offers.decide(0, 7);
            assert!(offers.decide(0, 8));
            assert_ne!(is_withdrawn, accept.join().unwrap());
            assert_eq!([7, 8, 9].map(|serial| offers.is_open(0, serial)), [false, false, true]);
        });
    }
}
