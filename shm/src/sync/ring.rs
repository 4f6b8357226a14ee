//! A stream of records with one writer and one reader, in a ring of cache-line slots.
//!
//! A slot is a header word and then payload. The reader polls the header, and payload never lies where a header will,
//! so no message can imitate a record. The reader frees slots through the *credit*: a word that counts the records it
//! has finished with.
//!
//! The writer may move the stream to another ring by a *hand-over* record. The reader follows when it reads that
//! record, so order holds, and a writer that dies at any point holds up no other stream.

use std::cell::Cell;
use std::sync::atomic::Ordering::Acquire;

use super::write_only::WriteOnly;
use crate::memory::Memory;

/// The size of a slot in bytes: one cache line, so that a short message costs its reader one cache miss.
pub const SLOT: usize = 64;
/// The bytes of a slot that follow its header word.
pub const PAYLOAD: usize = SLOT - HEADER;
/// The most slots of a ring. With more, a record's 16-bit stamp would equal the stamp that the previous lap left in its
/// slot.
pub const MAX_SLOTS: usize = 1 << (STAMP_BITS - 1);

const HEADER: usize = size_of::<u64>();
/// The low bits of a header are the stamp: the record's number, counted from 1, by which the reader tells a new record
/// from an old one. The other 48 bits are the caller's label.
const STAMP_BITS: u32 = u16::BITS;

fn mask(slots: usize) -> u64 {
    assert!(slots.is_power_of_two() && slots <= MAX_SLOTS, "a ring cannot have {slots} slots");
    slots as u64 - 1
}

/// The byte offset of the slot of record number `record`, in a ring of `mask + 1` slots.
fn slot(record: u64, mask: u64) -> usize {
    (record & mask) as usize * SLOT
}

fn stamp(record: u64) -> u16 {
    (record as u16).wrapping_add(1)
}

/// The writing end of a stream.
pub struct Producer<M> {
    slots: WriteOnly<M>,
    mask: u64,
    credit: M,
    /// How many records have been committed, in all rings that the stream has used.
    count: u64,
    /// The credit as it was last read.
    released: u64,
    /// The number of the first record in the present ring. Earlier records take none of its slots.
    entered: u64,
    /// The number of the first record for which no slot is known to be free.
    limit: u64,
}

impl<M: Memory> Producer<M> {
    pub fn new(slots: WriteOnly<M>, count: usize, credit: M) -> Self {
        let (mask, limit) = (mask(count), count as u64);
        Self { slots, mask, credit, count: 0, released: 0, entered: 0, limit }
    }

    pub fn slots(&self) -> &WriteOnly<M> {
        &self.slots
    }

    /// The offset in [`Self::slots`] of the next record's payload. The caller may write there only if a slot is free.
    pub fn payload(&self) -> usize {
        self.payload_ahead(0)
    }

    /// The offset of the next record's payload, or `None` if the ring is still full after a fresh look at the credit.
    #[cfg(any(test, fuzzing))]
    pub fn reserve(&mut self) -> Option<usize> {
        if self.known_free_slots() == 0 {
            self.released();
        }
        (self.known_free_slots() > 0).then(|| self.payload())
    }

    /// Publishes the next slot, whose payload the caller has written, with a 48-bit `label` in its header.
    #[inline(always)]
    pub fn commit(&mut self, label: u64) {
        debug_assert!(self.count < self.limit, "a record was committed to a full ring");
        self.slots.publish(self.slot_ahead(0), label << STAMP_BITS | u64::from(stamp(self.count)));
        self.count += 1;
    }

    /// Like [`Self::commit`], for the next `count` slots. The first is published last, so that whoever reads it finds
    /// the others too.
    #[inline(always)]
    pub fn commit_several(&mut self, label: u64, count: u64) {
        debug_assert!(count <= self.known_free_slots(), "records were committed to a full ring");
        for later in 1..count {
            self.slots.publish(self.slot_ahead(later), stamp(self.count + later).into());
        }
        self.commit(label);
        self.count += count - 1;
    }

    /// The offset of the payload that lies `records` slots after the next one to be written.
    pub fn payload_ahead(&self, records: u64) -> usize {
        self.slot_ahead(records) + HEADER
    }

    /// Commits a record whose `label` tells the reader to go on in `slots`, a ring of `count` slots that nobody may be
    /// reading. The old ring can be reused once the credit has passed this record.
    pub fn hand_over(&mut self, label: u64, slots: WriteOnly<M>, count: usize) {
        let (first, mask) = (self.count + 1, mask(count));
        // A header that another stream left in the new ring might have a stamp that the reader expects, so each slot
        // gets a stamp that cannot match.
        for record in first..=first + mask {
            slots.publish(slot(record, mask), (!stamp(record)).into());
        }
        self.commit(label);
        (self.slots, self.mask, self.entered, self.limit) = (slots, mask, first, first + mask + 1);
    }

    /// The offset of the slot that lies `records` slots after the next one to be written.
    pub fn slot_ahead(&self, records: u64) -> usize {
        slot(self.count + records, self.mask)
    }

    /// How many slots are free by the last credit that was read. It reads no shared memory, so it costs no cache miss.
    pub fn known_free_slots(&self) -> u64 {
        self.limit - self.count
    }

    /// How many records have been committed since the stream began.
    pub fn committed(&self) -> u64 {
        self.count
    }

    /// Reads the credit, which usually costs a cache miss, and returns how many records the reader has finished with.
    /// The value is clamped, so that a faulty peer can neither free unsent records nor take credit back.
    #[inline]
    pub fn released(&mut self) -> u64 {
        self.released = self.credit.load(0, Acquire).max(self.released).min(self.count);
        self.limit = self.released.max(self.entered) + self.mask + 1;
        self.released
    }
}

/// A record that the writer has committed.
#[derive(Clone, Copy)]
pub struct Entry {
    pub label: u64,
    /// The offset of the record's payload in [`Consumer::slots`].
    pub payload: usize,
}

/// The reading end of a stream. Its methods take `&self`, since a handler may read on while its own record is in use.
pub struct Consumer<M> {
    /// The ring in which the stream starts, and the pool of rings to which it may be handed over.
    memories: [M; 2],
    credit: WriteOnly<M>,
    /// The number of the next record to read.
    count: Cell<u64>,
    /// Whether the present ring lies in the pool, `memories[1]`.
    is_pooled: Cell<bool>,
    /// The offset of the present ring in its memory.
    start: Cell<usize>,
    mask: Cell<u64>,
}

impl<M: Memory> Consumer<M> {
    pub fn new(memories: [M; 2], count: usize, credit: WriteOnly<M>) -> Self {
        let (mask, (count, is_pooled, start)) = (Cell::new(mask(count)), Default::default());
        Self { memories, credit, count, is_pooled, start, mask }
    }

    pub fn slots(&self) -> &M {
        &self.memories[usize::from(self.is_pooled.get())]
    }

    pub fn credit(&self) -> &WriteOnly<M> {
        &self.credit
    }

    /// The next record, if the writer has committed it. It stays the next record until [`Self::advance`].
    #[inline(always)]
    pub fn peek(&self) -> Option<Entry> {
        self.peek_ahead(0)
    }

    /// The record that lies `records` after the next, if it has been committed. Beyond a hand-over the result is
    /// meaningless, so a look ahead is good only for prefetching.
    #[inline(always)]
    pub fn peek_ahead(&self, records: u64) -> Option<Entry> {
        let record = self.count.get() + records;
        let slot = self.slot_of(record);
        let header = self.slots().load(slot, Acquire);
        (header as u16 == stamp(record))
            .then_some(Entry { label: header >> STAMP_BITS, payload: slot + HEADER })
    }

    /// The memory and offset of the header that the next record will change, for callers that poll that word
    /// themselves.
    pub fn next_slot(&self) -> (&M, usize) {
        (self.slots(), self.slot_of(self.count.get()))
    }

    fn slot_of(&self, record: u64) -> usize {
        self.start.get() + slot(record, self.mask.get())
    }

    /// Moves past the record that [`Self::peek`] returned. The writer cannot reuse its slot until [`Self::release`].
    pub fn advance(&self) {
        self.count.set(self.count.get() + 1);
    }

    /// Switches rings after advancing past a hand-over record: to the `count` slots at offset `pooled_at` of the pool,
    /// or, with `None`, back to the stream's first ring.
    pub fn follow(&self, pooled_at: Option<usize>, count: usize) {
        self.is_pooled.set(pooled_at.is_some());
        self.start.set(pooled_at.unwrap_or(0));
        self.mask.set(mask(count));
    }

    /// Publishes the credit, which lets the writer reuse the slots and bulk buffers of all records read so far.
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
            Producer::new(WriteOnly::shared(memory.clone()), slots, credit.clone()),
            Consumer::new([memory.clone(), memory], slots, WriteOnly::shared(credit)),
        )
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        /// Each payload word is a valid header of one of the next records, so a reader that mistook payload for a
        /// header would see a record too many.
        #[test]
        fn it_is_a_bounded_queue_whatever_the_payloads_imitate(
            slots in (0..4u32).prop_map(|power| 1usize << power),
            steps in prop::collection::vec(prop::option::of(0..1u64 << 48), 0..300),
        ) {
            let ((mut producer, consumer), mut model) = (ring(slots), VecDeque::new());
            for step in steps {
                if let Some(label) = step {
                    let reserved = producer.reserve();
                    prop_assert_eq!(reserved.is_some(), model.len() < slots);
                    let Some(at) = reserved else { continue };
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
        assert_eq!(producer.known_free_slots(), 8);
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
