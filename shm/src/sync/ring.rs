//! A ring of cache-line slots with one writer and one reader.
//!
//! The slots lie in the reader's memory and the credit word in the writer's, so each side polls only
//! its own. A slot is a header word and then payload. Payload never lies where a header will, so no
//! message can imitate one.

use std::cell::Cell;
use std::sync::atomic::Ordering::Acquire;

use super::Memory;
use super::write_only::WriteOnly;

/// The size of a slot in bytes.
pub const SLOT: usize = 64;
/// The bytes of a slot that follow its header.
pub const PAYLOAD: usize = SLOT - HEADER;
/// The most slots for which a stamp differs from the one of the round before.
pub const MAX_SLOTS: usize = 1 << (STAMP_BITS - 1);

const HEADER: usize = size_of::<u64>();
/// A header is a label of the caller's above a stamp: the record's number, counted from 1.
const STAMP_BITS: u32 = u16::BITS;

/// A place in the endless sequence of records.
#[derive(Clone, Copy)]
struct Cursor {
    count: u64,
    mask: u64,
}

impl Cursor {
    fn new(slots: usize) -> Self {
        assert!(slots.is_power_of_two() && slots <= MAX_SLOTS);
        Self { count: 0, mask: slots as u64 - 1 }
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        self.slot_ahead(0)
    }

    #[inline(always)]
    fn slot_ahead(&self, records: u64) -> usize {
        ((self.count + records) & self.mask) as usize * SLOT
    }

    #[inline(always)]
    fn stamp(&self) -> u16 {
        (self.count as u16).wrapping_add(1)
    }
}

/// The writing end.
pub struct Producer<M> {
    slots: WriteOnly<M>,
    credit: M,
    next: Cursor,
    released: u64,
}

impl<M: Memory> Producer<M> {
    pub fn new(slots: WriteOnly<M>, count: usize, credit: M) -> Self {
        Self { slots, credit, next: Cursor::new(count), released: 0 }
    }

    #[inline(always)]
    pub fn slots(&self) -> &WriteOnly<M> {
        &self.slots
    }

    /// Where in [`Self::slots`] the next record's payload goes, unless the ring is full.
    #[inline(always)]
    pub fn reserve(&mut self) -> Option<usize> {
        let Cursor { count, mask } = self.next;
        (count - self.released <= mask || count - self.released() <= mask)
            .then(|| self.next.slot() + HEADER)
    }

    /// Publishes the reserved slot under a 48-bit label.
    #[inline(always)]
    pub fn commit(&mut self, label: u64) {
        debug_assert!(self.next.count - self.released <= self.next.mask);
        let header = label << STAMP_BITS | u64::from(self.next.stamp());
        self.slots.publish(self.next.slot(), header);
        self.next.count += 1;
    }

    /// Where the slot lies that comes this many after the next.
    #[inline(always)]
    pub fn slot_ahead(&self, records: u64) -> usize {
        self.next.slot_ahead(records)
    }

    /// How many slots were free when the credit was last looked up.
    #[inline(always)]
    pub fn known_room(&self) -> u64 {
        self.next.mask + 1 - (self.next.count - self.released)
    }

    /// How many records have been committed.
    #[inline(always)]
    pub fn committed(&self) -> u64 {
        self.next.count
    }

    /// Looks up how many records the reader has finished with. This costs a cache miss.
    #[inline]
    pub fn released(&mut self) -> u64 {
        self.released = self.credit.load(0, Acquire).max(self.released).min(self.next.count);
        self.released
    }
}

/// A record that waits to be read.
#[derive(Clone, Copy)]
pub struct Entry {
    pub label: u64,
    /// Where in [`Consumer::slots`] the payload lies.
    pub payload: usize,
}

/// The reading end.
pub struct Consumer<M> {
    slots: M,
    credit: WriteOnly<M>,
    count: Cell<u64>,
    mask: u64,
}

impl<M: Memory> Consumer<M> {
    pub fn new(slots: M, count: usize, credit: WriteOnly<M>) -> Self {
        Self { slots, credit, count: Cell::new(0), mask: Cursor::new(count).mask }
    }

    #[inline(always)]
    pub fn slots(&self) -> &M {
        &self.slots
    }

    #[inline(always)]
    pub fn credit(&self) -> &WriteOnly<M> {
        &self.credit
    }

    /// The oldest record that has not been passed.
    #[inline(always)]
    pub fn peek(&self) -> Option<Entry> {
        self.peek_ahead(0)
    }

    /// The record that comes this many after that one, if it is there yet.
    #[inline(always)]
    pub fn peek_ahead(&self, records: u64) -> Option<Entry> {
        let cursor = Cursor { count: self.count.get() + records, mask: self.mask };
        let slot = cursor.slot();
        let header = self.slots.load(slot, Acquire);
        (header as u16 == cursor.stamp())
            .then_some(Entry { label: header >> STAMP_BITS, payload: slot + HEADER })
    }

    /// Moves past the record that [`Self::peek`] showed. It stays the reader's until it is released.
    #[inline(always)]
    pub fn advance(&self) {
        self.count.set(self.count.get() + 1);
    }

    /// Gives all records that have been passed back to the writer.
    #[inline(always)]
    pub fn release(&self) {
        self.credit.publish(0, self.count.get());
    }

    #[cfg(test)]
    pub fn consume(&self) {
        self.advance();
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::os::region::{Region, Words};

    fn ring(slots: usize) -> (Producer<Words>, Consumer<Words>) {
        let [memory, credit] =
            [slots * SLOT, SLOT].map(|len| Region::create(len).unwrap().0.into_words());
        (
            Producer::new(WriteOnly::new(memory.clone(), false), slots, credit.clone()),
            Consumer::new(memory, slots, WriteOnly::new(credit, false)),
        )
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        /// Every word of every payload is the header of one of the next few records.
        #[test]
        fn it_is_a_bounded_queue_whatever_the_payloads_imitate(
            slots in (0..4u32).prop_map(|power| 1usize << power),
            steps in prop::collection::vec(prop::option::of(0..1u64 << 48), 0..300),
        ) {
            let ((mut producer, consumer), mut model) = (ring(slots), VecDeque::new());
            for step in steps {
                if let Some(label) = step {
                    let room = producer.reserve();
                    prop_assert_eq!(room.is_some(), model.len() < slots);
                    let Some(at) = room else { continue };
                    let payload: [u64; 7] = std::array::from_fn(|n| producer.committed() + 2 + n as u64);
                    producer.slots().sink(at, PAYLOAD).put_value(&payload);
                    producer.commit(label);
                    model.push_back((label, payload));
                } else {
                    let read = consumer.peek().map(|Entry { label, payload }| {
                        (label, consumer.slots().source(payload, PAYLOAD).unwrap().take().unwrap())
                    });
                    prop_assert_eq!(read, model.pop_front());
                    read.inspect(|_| consumer.consume());
                }
            }
        }
    }

    #[test]
    fn stamps_may_wrap_round_in_the_largest_ring() {
        let (mut producer, consumer) = ring(MAX_SLOTS);
        for number in 0..5 * MAX_SLOTS as u64 {
            assert!(consumer.peek().is_none());
            producer.reserve().unwrap();
            producer.commit(number);
            assert_eq!(consumer.peek().unwrap().label, number);
            consumer.consume();
        }
    }

    #[test]
    fn a_wild_credit_frees_no_more_than_was_sent() {
        let (mut producer, consumer) = ring(2);
        producer.commit(0);
        consumer.credit.publish(0, u64::MAX);
        assert_eq!(producer.released(), 1);
    }
}
