//! What one rank publishes for one communicator. Only that rank ever writes there, so it may use the memory for
//! something else as soon as its steps have been read. A change here needs a new version of the segments' layout.

mod header;
#[cfg(test)]
mod model;
mod stamp;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{LINE, Memory, Sink, Source, Words};

use crate::call::Record;
use header::LONG;
pub use header::{Header, buffer_len, longest_share};
pub use stamp::{SLOTS, Stamp};

const WORD: usize = size_of::<u64>();
/// How many of its latest calls a board tells of.
pub const RECORDS: u64 = 8;

const FINISHED: usize = 0;
const IDENTITY: usize = WORD;
const LAST_WAIT: usize = 2 * WORD;
const FIRST_RECORD: usize = LINE;
const RECORD: usize = size_of::<Record>();
const FIRST_SLOT: usize = FIRST_RECORD + RECORDS as usize * RECORD;
/// The bytes of a board, which must start as zeros.
pub const LEN: usize = FIRST_SLOT + SLOTS * LINE;
/// Processors fetch lines in pairs, so a board starts at one.
pub const ALIGNMENT: usize = 2 * LINE;

// A slot is a line with the stamp, the header, and the pieces if they fit, or else their address on a desk.
const HEADER: usize = WORD;
const INLINE: usize = 2 * WORD;
const LONG_LEFT: usize = LINE - WORD;

/// Where the pieces of a step are.
pub enum Pieces<'a> {
    Inline(Source<'a>),
    /// So many bytes at an address in the writer's arena.
    OnDesk(u64, usize),
}

#[derive(Clone)]
pub struct Board<M = Words> {
    words: M,
    /// Tells it from whatever its memory is used for later.
    identity: u64,
}

/// The boards of a team.
pub type Roster = Arc<[Board]>;

/// The last step that a team has put in some memory.
pub struct Published {
    pub roster: Roster,
    pub stamp: Stamp,
}

impl Published {
    /// Whether the memory may be used for something else.
    pub fn is_unread(&self) -> bool {
        self.roster.iter().all(|board| board.has_finished(self.stamp))
    }
}

/// The two slots of a pair of lines are as far apart in time as can be, so a reader's fetch of one disturbs no write.
#[inline(always)]
fn slot_at(stamp: Stamp) -> usize {
    let slot = stamp.slot();
    FIRST_SLOT + (2 * slot % SLOTS + slot / (SLOTS / 2)) * LINE
}

fn record_at(number: u64) -> usize {
    FIRST_RECORD + (number % RECORDS) as usize * RECORD
}

/// Whether the `len` bytes of a step's pieces fit its slot.
#[inline(always)]
pub fn is_inline(header: Header, len: usize) -> bool {
    INLINE + len <= if header.left < LONG { LINE } else { LONG_LEFT }
}

impl<M: Memory> Board<M> {
    /// `identity` must not be 0.
    pub fn new(words: M, identity: u64) -> Self {
        Self { words, identity }
    }

    /// For its owner, before any other rank learns of it.
    pub fn open(&self) {
        self.words.store(IDENTITY, self.identity, Release);
    }

    /// Says that its owner has freed the communicator, and reads no more.
    pub fn close(&self) {
        self.words.store(IDENTITY, 0, Release);
        // Whoever sees what the memory's next user writes must also see that the identity has gone.
        self.words.fence();
    }

    /// Shows a step whose pieces are in place.
    #[inline(always)]
    fn show(&self, stamp: Stamp, header: Header) {
        if header.left >= LONG {
            self.words.store(slot_at(stamp) + LONG_LEFT, header.left as u64, Relaxed);
        }
        self.words.store(slot_at(stamp) + HEADER, header.to_bits(), Relaxed);
        self.words.store(slot_at(stamp), stamp.0, Release);
    }

    #[inline(always)]
    pub fn has(&self, stamp: Stamp) -> bool {
        self.words.load(slot_at(stamp), Acquire) == stamp.0
    }

    /// That of a step that it [has](Self::has).
    #[inline(always)]
    pub fn header(&self, stamp: Stamp) -> Header {
        let mut header = Header::from_bits(self.words.load(slot_at(stamp) + HEADER, Relaxed));
        if header.left == LONG {
            header.left = self.words.load(slot_at(stamp) + LONG_LEFT, Relaxed) as usize;
        }
        header
    }

    /// Says that its owner reads no step before `stamp` any more.
    #[inline(always)]
    pub fn finish_before(&self, stamp: Stamp) {
        self.words.store(FINISHED, stamp.0, Release);
    }

    /// The first step that its owner may still read, unless that has freed the communicator.
    pub fn unfinished(&self) -> Option<Stamp> {
        let stamp = Stamp(self.words.load(FINISHED, Acquire));
        (self.words.load(IDENTITY, Acquire) == self.identity).then_some(stamp)
    }

    /// Whether its owner reads that step no more.
    pub fn has_finished(&self, stamp: Stamp) -> bool {
        self.unfinished().is_none_or(|now| now.is_after(stamp))
    }

    /// Says in which step its owner waits, and on which core.
    pub fn note_wait(&self, stamp: Stamp, core: usize) {
        self.words.store(LAST_WAIT, stamp.0, Relaxed);
        self.words.store(LAST_WAIT + WORD, core as u64 + 1, Relaxed);
    }

    /// Whether its owner may need that core to get as far as `stamp`. It is only a hint.
    pub fn may_need(&self, core: usize, stamp: Stamp) -> bool {
        [0, core as u64 + 1].contains(&self.words.load(LAST_WAIT + WORD, Relaxed))
            && stamp.is_after(Stamp(self.words.load(LAST_WAIT, Relaxed)))
    }

    /// Tells of a call that its owner enters. Others look only when they have waited for long, or found a mismatch.
    #[inline(always)]
    pub fn note_call(&self, number: u64, Record(words): Record) {
        let at = record_at(number);
        self.words.store(at + WORD, words[1], Relaxed);
        self.words.store(at + 2 * WORD, words[2], Relaxed);
        self.words.store(at, words[0], Release);
    }

    /// What it tells of the call with that number, if it is among the latest. Only the first word is sure to be of it.
    pub fn call(&self, number: u64) -> Option<Record> {
        let record = Record(std::array::from_fn(|word| {
            self.words.load(record_at(number) + word * WORD, Acquire)
        }));
        (record.is_of(number) && self.unfinished().is_some()).then_some(record)
    }
}

impl Board {
    pub fn address(&self) -> *const u8 {
        self.words.address(0)
    }

    /// For its owner, once all readers have finished with what that slot held. The `len` bytes of the pieces need a
    /// room on a `desk` unless they [fit the slot](is_inline).
    #[inline(always)]
    pub fn publish(
        &self,
        stamp: Stamp,
        header: Header,
        len: usize,
        desk: Option<Sink<'_>>,
        fill: impl FnOnce(Sink<'_>),
    ) {
        let address = desk.as_ref().map(|room| room.as_ptr().expose_provenance() as u64);
        let room = desk.unwrap_or_else(|| self.words.sink(slot_at(stamp) + INLINE, len));
        fill(room);
        address.inspect(|address| self.words.store(slot_at(stamp) + INLINE, *address, Relaxed));
        self.show(stamp, header);
    }

    /// For its owner. Starts to take the slot of a step back from its last readers' caches, before they look for that step.
    #[inline(always)]
    pub fn prepare(&self, stamp: Stamp) {
        shm::prefetch_to_write(self.words.address(slot_at(stamp)));
    }

    #[inline(always)]
    pub fn prefetch(&self, stamp: Stamp) {
        shm::prefetch(self.words.address(slot_at(stamp)));
    }

    /// Those of a step that it [has](Self::has), with that header.
    #[inline(always)]
    pub fn pieces(&self, stamp: Stamp, header: Header, parts: usize) -> Pieces<'_> {
        let len = header.offset(parts, parts);
        match self.words.source(slot_at(stamp) + INLINE, len).filter(|_| is_inline(header, len)) {
            Some(bytes) => Pieces::Inline(bytes),
            None => Pieces::OnDesk(self.words.load(slot_at(stamp) + INLINE, Relaxed), len),
        }
    }
}
