//! Counts the requests that this rank makes, since MPI matches those with one communicator, rank and tag in the order
//! of their making. Counting needs no message, so a request that is never started leaves nothing behind.

use opal::communicator::Communicator;
use rustc_hash::FxHashMap;

use crate::wire::Identity;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Send,
    Receive,
}

struct Counts {
    /// Tells the communicator from all that this process has had, even from an earlier one at its address.
    number: u64,
    made: FxHashMap<(Direction, usize, i32), u32>,
}

#[derive(Default)]
pub struct Order {
    by_address: FxHashMap<usize, Counts>,
    communicators: u64,
}

impl Order {
    /// Counts a new request. Returns the number of its communicator, and its identity there.
    pub fn next(
        &mut self,
        communicator: Communicator,
        direction: Direction,
        rank: usize,
        tag: i32,
    ) -> (u64, Identity) {
        let counts = self.by_address.entry(communicator.as_ptr().addr()).or_insert_with(|| {
            self.communicators += 1;
            Counts { number: self.communicators, made: FxHashMap::default() }
        });
        let made = counts.made.entry((direction, rank, tag)).or_default();
        (counts.number, Identity { tag, serial: std::mem::replace(made, made.wrapping_add(1)) })
    }

    /// Drops the counts of a communicator that is being destroyed.
    pub fn forget(&mut self, communicator: Communicator) {
        self.by_address.remove(&communicator.as_ptr().addr());
    }
}
