//! A stream of records with one writer and one reader, in a ring of cache-line slots.
//!
//! A slot is a header word and then payload. Payload never lies where a header will, so no message can
//! imitate one. The reader gives slots back through a credit word.
//!
//! The writer may hand the stream over to another ring at any record. It does so alone, and the reader
//! follows when it gets there, so order holds and a writer that dies at any point holds up nobody else.

use std::cell::Cell;
use std::sync::atomic::Ordering::Acquire;

use super::write_only::WriteOnly;
use crate::memory::Memory;

/// The size of a slot in bytes.
pub const SLOT: usize = 64;
/// The bytes of a slot that follow its header.
pub const PAYLOAD: usize = SLOT - HEADER;
/// The most slots for which a stamp differs from the one of the round before.
pub const MAX_SLOTS: usize = 1 << (STAMP_BITS - 1);

const HEADER: usize = size_of::<u64>();
/// A header is a label of the caller's above a stamp: the record's number, counted from 1.
const STAMP_BITS: u32 = u16::BITS;

fn mask(slots: usize) -> u64 {
    assert!(slots.is_power_of_two() && slots <= MAX_SLOTS);
    slots as u64 - 1
}

#[inline(always)]
fn slot(record: u64, mask: u64) -> usize {
    (record & mask) as usize * SLOT
}

#[inline(always)]
fn stamp(record: u64) -> u16 {
    (record as u16).wrapping_add(1)
}

/// The writing end.
pub struct Producer<M> {
    slots: WriteOnly<M>,
    mask: u64,
    credit: M,
    count: u64,
    released: u64,
    /// The first record in this ring, and the first for which it is not known to have room.
    entered: u64,
    limit: u64,
}

impl<M: Memory> Producer<M> {
    pub fn new(slots: WriteOnly<M>, count: usize, credit: M) -> Self {
        let (mask, limit) = (mask(count), count as u64);
        Self { slots, mask, credit, count: 0, released: 0, entered: 0, limit }
    }

    #[inline(always)]
    pub fn slots(&self) -> &WriteOnly<M> {
        &self.slots
    }

    /// Where in [`Self::slots`] the next record's payload goes, once there is room.
    #[inline(always)]
    pub fn payload(&self) -> usize {
        self.slot_ahead(0) + HEADER
    }

    /// The same, unless the ring is full.
    #[cfg(any(test, fuzzing))]
    pub fn reserve(&mut self) -> Option<usize> {
        if self.known_room() == 0 {
            self.released();
        }
        (self.known_room() > 0).then(|| self.payload())
    }

    /// Publishes the reserved slot under a 48-bit label.
    #[inline(always)]
    pub fn commit(&mut self, label: u64) {
        debug_assert!(self.count < self.limit);
        self.slots.publish(self.slot_ahead(0), label << STAMP_BITS | u64::from(stamp(self.count)));
        self.count += 1;
    }

    /// Commits a record whose `label` tells the reader to go on in a ring of `count` slots, which nobody may be
    /// reading. The ring that is left is unread once all records so far have been released.
    pub fn hand_over(&mut self, label: u64, slots: WriteOnly<M>, count: usize) {
        let (first, mask) = (self.count + 1, mask(count));
        // What another stream left there might pass for a record of this one.
        for record in first..=first + mask {
            slots.publish(slot(record, mask), (!stamp(record)).into());
        }
        self.commit(label);
        (self.slots, self.mask, self.entered, self.limit) = (slots, mask, first, first + mask + 1);
    }

    /// Where the slot lies that comes this many after the next.
    #[inline(always)]
    pub fn slot_ahead(&self, records: u64) -> usize {
        slot(self.count + records, self.mask)
    }

    /// How many slots were free when the credit was last looked up.
    #[inline(always)]
    pub fn known_room(&self) -> u64 {
        self.limit - self.count
    }

    /// How many records have been committed.
    #[inline(always)]
    pub fn committed(&self) -> u64 {
        self.count
    }

    /// Looks up how many records the reader has finished with. This costs a cache miss.
    #[inline]
    pub fn released(&mut self) -> u64 {
        self.released = self.credit.load(0, Acquire).max(self.released).min(self.count);
        self.limit = self.released.max(self.entered) + self.mask + 1;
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
    /// The ring in which the stream starts, and the pool of those to which it may be handed over.
    memories: [M; 2],
    credit: WriteOnly<M>,
    count: Cell<u64>,
    is_pooled: Cell<bool>,
    start: Cell<usize>,
    mask: Cell<u64>,
}

impl<M: Memory> Consumer<M> {
    pub fn new(memories: [M; 2], count: usize, credit: WriteOnly<M>) -> Self {
        let (mask, (count, is_pooled, start)) = (Cell::new(mask(count)), Default::default());
        Self { memories, credit, count, is_pooled, start, mask }
    }

    #[inline(always)]
    pub fn slots(&self) -> &M {
        &self.memories[usize::from(self.is_pooled.get())]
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

    /// The record that comes this many after that one, if it is there yet. Beyond a hand-over, it is nonsense.
    #[inline(always)]
    pub fn peek_ahead(&self, records: u64) -> Option<Entry> {
        let record = self.count.get() + records;
        let slot = self.slot_of(record);
        let header = self.slots().load(slot, Acquire);
        (header as u16 == stamp(record))
            .then_some(Entry { label: header >> STAMP_BITS, payload: slot + HEADER })
    }

    /// Where [`Self::peek`] looks.
    pub fn next_slot(&self) -> (&M, usize) {
        (self.slots(), self.slot_of(self.count.get()))
    }

    #[inline(always)]
    fn slot_of(&self, record: u64) -> usize {
        self.start.get() + slot(record, self.mask.get())
    }

    /// Moves past the record that [`Self::peek`] showed. It stays the reader's until it is released.
    #[inline(always)]
    pub fn advance(&self) {
        self.count.set(self.count.get() + 1);
    }

    /// Follows a hand-over that it has passed, to the `count` slots at this offset of the pool or else to its first ring.
    pub fn follow(&self, pooled_at: Option<usize>, count: usize) {
        self.is_pooled.set(pooled_at.is_some());
        self.start.set(pooled_at.unwrap_or(0));
        self.mask.set(mask(count));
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
            Consumer::new([memory.clone(), memory], slots, WriteOnly::new(credit, false)),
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
    fn a_ring_that_is_taken_over_shows_none_of_its_old_records() {
        let (mut earlier, its_reader) = ring(8);
        (0..8).for_each(|_| earlier.commit(7));
        let (mut producer, own) = ring(2);
        let consumer =
            Consumer::new([own.slots().clone(), its_reader.slots().clone()], 2, own.credit);
        producer.hand_over(1, earlier.slots, 8);
        consumer.consume();
        consumer.follow(Some(0), 8);
        assert_eq!(producer.known_room(), 8);
        assert!((0..8).all(|ahead| consumer.peek_ahead(ahead).is_none()));
        producer.commit(2);
        assert_eq!(consumer.peek().unwrap().label, 2);
    }

    #[test]
    fn a_wild_credit_frees_no_more_than_was_sent() {
        let (mut producer, consumer) = ring(2);
        producer.commit(0);
        consumer.credit.publish(0, u64::MAX);
        assert_eq!(producer.released(), 1);
    }
}
