//! Decides whether the receiver of an RTS (the request to send that starts a rendezvous) matches it or its sender
//! cancels it. Neither side has to wait for the other.
//!
//! The sender has a table of words in its home. Each RTS that can be cancelled has one word, and a serial number higher
//! than any that this word has held. Whichever side raises the word to that number has won.

use std::sync::atomic::Ordering::Relaxed;

use crate::memory::Memory;
use crate::os::region::Words;

/// One sender's table of words, each holding the serial number of the last RTS that was decided there.
#[derive(Clone)]
pub struct RtsTable<M = Words>(pub(crate) M);

impl RtsTable {
    /// The number of words, which bounds how many cancellable sends a process can have at once.
    pub const LEN: usize = 1 << 16;
}

impl<M: Memory> RtsTable<M> {
    /// Tries to raise word `index` to `serial`, and returns whether this call did so. At most one call with a given
    /// `serial` succeeds, and none once the word is higher, so a late receiver cannot decide a newer RTS.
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

    /// Whether neither side has decided the RTS with `serial` yet, so that [`Self::decide`] would succeed now.
    pub fn is_open(&self, index: usize, serial: u64) -> bool {
        self.last_decided(index) < serial
    }

    fn last_decided(&self, index: usize) -> u64 {
        self.0.load(Self::word(index), Relaxed)
    }

    /// The offset of word `index`. The index may come from a peer, so it is wrapped into the table.
    fn word(index: usize) -> usize {
        index % RtsTable::LEN * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model::{Model, explore};

    /// The sender cancels an RTS while its receiver matches it. The sender then reuses the word, and a late receiver
    /// must not mistake the second RTS for the first.
    #[test]
    fn of_two_sides_that_race_exactly_one_decides_an_rts() {
        explore(|| {
            let table = RtsTable(Model::new(size_of::<u64>()));
            let receivers = table.clone();
            let accept = loom::thread::spawn(move || receivers.decide(0, 7));
            let is_cancelled = table.decide(0, 7);
            assert!(table.decide(0, 8));
            assert_ne!(is_cancelled, accept.join().unwrap());
            assert_eq!([7, 8, 9].map(|serial| table.is_open(0, serial)), [false, false, true]);
        });
    }
}
