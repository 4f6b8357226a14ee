//! What one rank publishes for one communicator. Only that rank ever writes there, so it may use the memory for
//! something else as soon as its steps have been read. A change here needs a new version of the segments' layout.

mod header;
#[cfg(test)]
mod model;
mod stamp;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{LINE, Memory, Sink, Source, Words};

use crate::call::Record;
use header::LONG;
pub use header::{Header, buffer_len, longest_share};
pub use stamp::{SLOTS, Stamp};

const WORD: usize = size_of::<u64>();
/// Processors fetch lines in pairs.
const APART: usize = 2 * LINE;
/// How many of its latest calls a board tells of.
pub const RECORDS: u64 = 8;

const FINISHED: usize = 0;
const IDENTITY: usize = WORD;
const LAST_WAIT: usize = 2 * WORD;
const FIRST_RECORD: usize = APART;
const RECORD: usize = 4 * WORD;
const FIRST_SLOT: usize = FIRST_RECORD + RECORDS as usize * RECORD;
/// The bytes of a board, which must start as zeros.
pub const LEN: usize = FIRST_SLOT + SLOTS * APART;

// A slot has two lines. The first has the stamp, the header, and the pieces if they fit, or else their address on a
// desk. Pieces that fit only the second line lie there.
const HEADER: usize = WORD;
const INLINE: usize = 2 * WORD;
const LONG_LEFT: usize = LINE - WORD;

/// The most bytes of pieces that need no desk.
pub const INLINE_MAX: usize = LINE;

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

#[inline(always)]
fn slot_at(stamp: Stamp) -> usize {
    FIRST_SLOT + stamp.slot() * APART
}

fn record_at(number: u64) -> usize {
    FIRST_RECORD + (number % RECORDS) as usize * RECORD
}

/// Where the `len` bytes of a step's pieces lie in the board, which they must fit.
#[inline(always)]
fn inline_at(stamp: Stamp, header: Header, len: usize) -> usize {
    let end = if header.left < LONG { LINE } else { LONG_LEFT };
    slot_at(stamp) + if INLINE + len <= end { INLINE } else { LINE }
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
    /// room on a `desk` if they are more than [`INLINE_MAX`].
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
        let room = desk.unwrap_or_else(|| self.words.sink(inline_at(stamp, header, len), len));
        fill(room);
        address.inspect(|address| self.words.store(slot_at(stamp) + INLINE, *address, Relaxed));
        self.show(stamp, header);
    }

    #[inline(always)]
    pub fn prefetch(&self, stamp: Stamp) {
        shm::prefetch(self.words.address(slot_at(stamp)));
    }

    /// Those of a step that it [has](Self::has), with that header.
    #[inline(always)]
    pub fn pieces(&self, stamp: Stamp, header: Header, parts: usize) -> Pieces<'_> {
        let len = header.offset(parts, parts);
        match self.words.source(inline_at(stamp, header, len), len).filter(|_| len <= INLINE_MAX) {
            Some(bytes) => Pieces::Inline(bytes),
            None => Pieces::OnDesk(self.words.load(slot_at(stamp) + INLINE, Relaxed), len),
        }
    }
}
