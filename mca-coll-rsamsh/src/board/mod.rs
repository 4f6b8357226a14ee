//! The board: the shared memory in which one rank publishes its steps for one communicator.
//!
//! Only the owner writes to a board, so the owner may reuse the memory as soon as its steps have been read. A change to
//! the layout here needs a new `VERSION` of the segments' layout in `shm`.

mod header;
#[cfg(test)]
mod model;
mod stamp;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use schedules::{CallHash, CallRecord};
use shm::{LINE, Memory, Migrant, Sink, Source, Words};

use header::{REMAINING_MAX, WORD};
pub use header::{StepHeader, buffer_len};
pub use stamp::{SLOTS, Stamp};

/// A board keeps the records of its owner's last this many calls, for the error message about a mismatch.
pub const RECORDS: u64 = 8;

// The first line holds the oldest step that the owner may still read, the board's identity, and the step and core of
// the owner's last wait. The call records and the slots follow.
const FINISHED: usize = 0;
const IDENTITY: usize = WORD;
const LAST_WAIT: usize = 2 * WORD;
const FIRST_RECORD: usize = LINE;
const RECORD: usize = size_of::<CallRecord>();
const FIRST_SLOT: usize = FIRST_RECORD + RECORDS as usize * RECORD;
/// The length of a board in bytes. Its memory must start as zeros.
pub const LEN: usize = FIRST_SLOT + SLOTS * LINE;
/// Processors fetch cache lines in aligned pairs, and the choice of slots relies on knowing which lines form a pair.
pub const ALIGNMENT: usize = 2 * LINE;

// A slot is one cache line: the stamp, the header, and then the pieces if they fit, or else their place: an address
// on a desk, or `MIGRATORY` and a position. Its last word holds `remaining` if that is too large for the header.
const HEADER: usize = WORD;
const INLINE: usize = 2 * WORD;
const MIGRATORY: u64 = 1 << 63;
const LONG_REMAINING: usize = LINE - WORD;

/// Where a reader finds the pieces of a step.
pub enum Pieces<'a> {
    /// The pieces are in the slot itself.
    Inline(Source<'a>),
    /// The pieces are on a desk, at `address` in the writer's address space.
    OnDesk { address: u64, len: usize },
    /// The step has only one reader, and its pieces are at `position` in that pair's migratory buffers.
    Migratory { position: usize, len: usize },
}

/// Where a writer puts the pieces of a step.
pub enum Room<'a> {
    /// In the slot, which they must [fit](is_inline).
    Slot,
    Desk(Sink<'a>),
    Migratory(Migrant<'a>),
}

/// A handle on this rank's board or on a peer's. `M` is shared memory, or loom's model of it in the tests.
#[derive(Clone)]
pub struct Board<M = Words> {
    words: M,
    /// A random number that the board holds while it is open. Any other value there tells a peer that the owner has
    /// freed the communicator, even if the memory has been reused since.
    identity: u64,
}

/// The boards of all members of a team, in order. A roster outlives its team, so that a rank can still ask who is
/// reading its memory.
pub type Roster = Arc<[Board]>;

/// The last step that a team has written to a desk or a board, and the boards that show whether it has been read.
pub struct Published {
    pub roster: Roster,
    pub stamp: Stamp,
}

impl Published {
    /// Whether every member has finished the step, so that its memory may be reused.
    pub fn has_no_readers(&self) -> bool {
        self.roster.iter().all(|board| board.has_finished(self.stamp))
    }
}

fn slot_at(stamp: Stamp) -> usize {
    FIRST_SLOT + stamp.slot() * LINE
}

fn record_at(number: u64) -> usize {
    FIRST_RECORD + (number % RECORDS) as usize * RECORD
}

/// Whether a step's `len` bytes of pieces fit its slot: 48 bytes, or 40 if `remaining` needs the last word.
pub fn is_inline(header: StepHeader, len: usize) -> bool {
    INLINE + len <= if header.remaining < REMAINING_MAX { LINE } else { LONG_REMAINING }
}

impl<M: Memory> Board<M> {
    /// Wraps the memory of a board. `identity` must be neither 0 nor all ones, since 0 marks a discarded board and the
    /// identity's complement a closed one.
    pub fn new(words: M, identity: u64) -> Self {
        Self { words, identity }
    }

    /// Marks the board as in use. The owner calls this before it gives the board's address to any other rank.
    pub fn open(&self) {
        self.words.store(IDENTITY, self.identity, Release);
    }

    /// Tells the peers that the owner has freed the communicator, and will read none of their steps again.
    pub fn close(&self) {
        self.replace_identity(!self.identity);
    }

    /// Tells the peers that a closed board's records are no longer valid. The owner calls this before it frees the memory.
    pub fn discard(&self) {
        self.replace_identity(0);
    }

    fn replace_identity(&self, mark: u64) {
        self.words.store(IDENTITY, mark, Release);
        // A peer that sees a store by the memory's next user must also see that the identity is gone.
        self.words.fence();
    }

    /// Makes a step visible once its pieces are written. The stamp is stored last, since readers wait for it.
    #[inline(always)]
    fn show(&self, stamp: Stamp, header: StepHeader) {
        if header.remaining >= REMAINING_MAX {
            self.words.store(slot_at(stamp) + LONG_REMAINING, header.remaining as u64, Relaxed);
        }
        self.words.store(slot_at(stamp) + HEADER, header.to_bits(), Relaxed);
        self.words.store(slot_at(stamp), stamp.0, Release);
    }

    /// Whether the owner has published the step `stamp`. If so, the step's header and pieces may be read.
    pub fn has(&self, stamp: Stamp) -> bool {
        self.words.load(slot_at(stamp), Acquire) == stamp.0
    }

    /// The header of the step `stamp`, for which [`Self::has`] must have returned true.
    #[inline(always)]
    pub fn header(&self, stamp: Stamp) -> StepHeader {
        let mut header = StepHeader::from_bits(self.words.load(slot_at(stamp) + HEADER, Relaxed));
        if header.remaining == REMAINING_MAX {
            header.remaining = self.words.load(slot_at(stamp) + LONG_REMAINING, Relaxed) as usize;
        }
        header
    }

    /// The hash of the call in the step `stamp`, for which [`Self::has`] must have returned true.
    #[inline(always)]
    pub fn check(&self, stamp: Stamp) -> CallHash {
        StepHeader::from_bits(self.words.load(slot_at(stamp) + HEADER, Relaxed)).check
    }

    /// Tells the peers that the owner has finished reading all steps before `stamp`, so they may reuse those slots.
    pub fn finish_before(&self, stamp: Stamp) {
        self.words.store(FINISHED, stamp.0, Release);
    }

    /// The oldest step that the owner may still read, or `None` if the owner has freed the communicator. The identity
    /// is loaded last, so that a word of reused memory is never taken for a stamp.
    pub fn unfinished(&self) -> Option<Stamp> {
        let stamp = Stamp(self.words.load(FINISHED, Acquire));
        (self.words.load(IDENTITY, Acquire) == self.identity).then_some(stamp)
    }

    /// Whether the owner has moved past the step `stamp`, or has freed the communicator.
    pub fn has_finished(&self, stamp: Stamp) -> bool {
        self.unfinished().is_none_or(|now| now.is_after(stamp))
    }

    /// Records the step in which the owner waits and the core that it runs on, for [`Self::may_need`]. The core is
    /// stored plus 1, so that 0 means "unknown".
    pub fn note_wait(&self, stamp: Stamp, core: usize) {
        self.words.store(LAST_WAIT, stamp.0, Relaxed);
        self.words.store(LAST_WAIT + WORD, core as u64 + 1, Relaxed);
    }

    /// Whether the owner may still need `core` to reach the step `stamp`: its last wait was in an earlier step, on that
    /// core or on an unknown one. The answer is only a hint for whether to yield.
    pub fn may_need(&self, core: usize, stamp: Stamp) -> bool {
        [0, core as u64 + 1].contains(&self.words.load(LAST_WAIT + WORD, Relaxed))
            && stamp.is_after(Stamp(self.words.load(LAST_WAIT, Relaxed)))
    }

    /// Records the call that the owner is entering. Peers read the records only after a long wait or a mismatch, so
    /// these lines normally stay in the owner's cache.
    #[inline(always)]
    pub fn note_call(&self, record: CallRecord) {
        let at = record_at(record.number());
        self.words.store(at + WORD, record.signature, Relaxed);
        self.words.store(at + 2 * WORD, record.len, Relaxed);
        self.words.store(at, record.id, Release);
    }

    /// The record of the owner's call `number`, if it is among the last `RECORDS`. Only its `id` is reliable, since the
    /// owner may be overwriting the other words with a later call.
    pub fn call(&self, number: u64) -> Option<CallRecord> {
        let [id, signature, len] =
            std::array::from_fn(|word| self.words.load(record_at(number) + word * WORD, Acquire));
        let record = CallRecord { id, signature, len };
        let is_kept = [self.identity, !self.identity].contains(&self.words.load(IDENTITY, Acquire));
        (record.has_number(number) && is_kept).then_some(record)
    }
}

impl Board {
    pub fn address(&self) -> *const u8 {
        self.words.address(0)
    }

    /// Publishes the step `stamp`, whose `len` bytes of pieces `fill` writes. The owner calls this once all readers
    /// have finished with the slot's previous step.
    #[inline(always)]
    pub fn publish(
        &self,
        stamp: Stamp,
        header: StepHeader,
        len: usize,
        room: Room<'_>,
        fill: impl FnOnce(Sink<'_>),
    ) {
        let (place, sink) = match room {
            Room::Slot => (None, self.words.sink(slot_at(stamp) + INLINE, len)),
            Room::Desk(sink) => (Some(sink.as_ptr().expose_provenance() as u64), sink),
            Room::Migratory(Migrant { position, bytes }) => {
                (Some(MIGRATORY | position as u64), bytes)
            }
        };
        fill(sink);
        // Readers are polling the slot's line, so it is written only once the pieces are ready.
        if let Some(place) = place {
            self.words.store(slot_at(stamp) + INLINE, place, Relaxed);
        }
        self.show(stamp, header);
    }

    /// Prefetches the slot for `stamp` for writing. The owner calls this early, so that the line has left its last
    /// readers' caches by the time that the step is published.
    pub fn prepare(&self, stamp: Stamp) {
        shm::prefetch_to_write(self.words.address(slot_at(stamp)));
    }

    pub fn prefetch(&self, stamp: Stamp) {
        shm::prefetch(self.words.address(slot_at(stamp)));
    }

    /// Locates the pieces of the step `stamp`, which has `header` and `parts` parts. [`Self::has`] must have returned
    /// true for the step.
    #[inline(always)]
    pub fn pieces(&self, stamp: Stamp, header: StepHeader, parts: usize) -> Pieces<'_> {
        let len = header.offset(parts, parts);
        match self.words.source(slot_at(stamp) + INLINE, len).filter(|_| is_inline(header, len)) {
            Some(bytes) => Pieces::Inline(bytes),
            None => match self.words.load(slot_at(stamp) + INLINE, Relaxed) {
                address @ ..MIGRATORY => Pieces::OnDesk { address, len },
                place => Pieces::Migratory { position: (place - MIGRATORY) as usize, len },
            },
        }
    }
}
