//! What one rank publishes for one communicator. Only it writes there, but for the words of those that may sleep.
//! A change here needs a new version of the segments' layout.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use config::MAX_PAYLOAD;
use shm::{LINE, Memory, Region, Sink, Source, Words};

/// How many steps a rank may be ahead of its readers.
pub const SLOTS: usize = 8;

const WORD: usize = size_of::<u64>();
/// Processors fetch lines in pairs.
const APART: usize = 2 * LINE;
const FINISHED: usize = 0;
const IDENTITY: usize = WORD;
const LAST_WAIT: usize = 2 * WORD;
const SLEEPERS: usize = APART;
const FIRST_SLOT: usize = 2 * APART;
const WAITING: usize = FIRST_SLOT + SLOTS * APART;
/// What fits a slot's line beside its stamp and its header.
const INLINE: usize = LINE - 2 * WORD;
/// In the largest teams, a buffer still has this much for each reader.
const SMALLEST_PIECE: usize = 2048;

/// Names a step: the number of a collective, above that of the step within it. It wraps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    const STEP_BITS: u32 = 24;

    #[inline(always)]
    pub fn next_collective(self) -> Self {
        Self((self.0 | ((1 << Self::STEP_BITS) - 1)).wrapping_add(1))
    }

    #[inline(always)]
    pub fn next_step(self) -> Self {
        let next = Self(self.0.wrapping_add(1));
        assert!(next != self.next_collective(), "a collective has fewer steps");
        next
    }

    #[inline(always)]
    pub fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0) as i64 > 0
    }

    /// Collectives of up to three steps do not start in a slot that the one before has just used.
    #[inline(always)]
    pub fn slot(self) -> usize {
        (self.0 >> Self::STEP_BITS).wrapping_mul(3).wrapping_add(self.0) as usize % SLOTS
    }
}

/// Describes the pieces of one step, of which there is one for all readers, or one for each.
#[derive(Clone, Copy)]
pub struct Header {
    /// The bytes from this step on, of the part that has most.
    pub left: usize,
    /// The most that a piece has.
    pub piece: usize,
    /// The parts differ in what is left, and a word for each that says so comes first.
    pub is_uneven: bool,
    /// In place of each piece is its address in the arena.
    pub is_lent: bool,
}

impl Header {
    #[inline(always)]
    fn to_bits(self) -> u64 {
        (self.left as u64) << 20
            | (self.piece as u64) << 2
            | u64::from(self.is_uneven) << 1
            | u64::from(self.is_lent)
    }

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        let [is_lent, is_uneven] = [1, 2].map(|bit| bits & bit != 0);
        Self {
            left: (bits >> 20) as usize,
            piece: (bits as usize & ((1 << 20) - 1)) >> 2,
            is_uneven,
            is_lent,
        }
    }

    /// Where a piece starts, among so many. That of one past the last is the length of them all.
    #[inline(always)]
    pub fn offset(self, part: usize, parts: usize) -> usize {
        let aligned = |len: usize| if self.piece < LINE { len } else { len.next_multiple_of(LINE) };
        let table = if self.is_uneven { aligned(parts * WORD) } else { 0 };
        table + part * if self.is_lent { WORD } else { aligned(self.piece) }
    }
}

/// What another rank may wait for of a board's owner.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// That it publishes a step.
    Step = 1,
    /// That it finishes one.
    Finish,
}

impl Awaited {
    /// Where the ranks that wait for it are counted.
    fn count_at(self) -> usize {
        SLEEPERS + (self as usize - 1) * WORD
    }
}

pub struct Board {
    words: Words,
    buffers_at: usize,
    buffer_len: usize,
}

/// The room for the pieces of one step.
fn room(ranks: usize) -> usize {
    MAX_PAYLOAD.max(ranks * SMALLEST_PIECE)
}

impl Board {
    /// The bytes that must start as zeros.
    pub fn head_len(ranks: usize) -> usize {
        (WAITING + ranks * WORD).next_multiple_of(LINE)
    }

    fn buffer_len(ranks: usize) -> usize {
        room(ranks) + (ranks * WORD).next_multiple_of(LINE)
    }

    pub fn len(ranks: usize) -> usize {
        Self::head_len(ranks) + SLOTS * Self::buffer_len(ranks)
    }

    /// The longest piece that each of the other ranks can get in one step.
    pub fn longest_share(ranks: usize) -> usize {
        room(ranks) / (ranks - 1).max(1) / LINE * LINE
    }

    pub fn new(region: Region, ranks: usize) -> Self {
        Self {
            words: region.into_words(),
            buffers_at: Self::head_len(ranks),
            buffer_len: Self::buffer_len(ranks),
        }
    }

    pub fn address(&self) -> *const u8 {
        self.words.address(0)
    }

    #[inline(always)]
    fn slot_at(stamp: Stamp) -> usize {
        FIRST_SLOT + stamp.slot() * APART
    }

    /// Where the `len` bytes of a step's pieces lie, if they fit.
    #[inline(always)]
    fn place(&self, stamp: Stamp, len: usize) -> Option<usize> {
        if len <= INLINE {
            return Some(Self::slot_at(stamp) + 2 * WORD);
        }
        (len <= self.buffer_len).then(|| self.buffers_at + stamp.slot() * self.buffer_len)
    }

    /// For its owner, once all readers have finished with what that slot held.
    #[inline(always)]
    pub fn publish(&self, stamp: Stamp, header: Header, parts: usize, fill: impl FnOnce(Sink<'_>)) {
        let len = header.offset(parts, parts);
        fill(self.words.sink(self.place(stamp, len).expect("the pieces fit"), len));
        self.words.store(Self::slot_at(stamp) + WORD, header.to_bits(), Relaxed);
        self.words.store(Self::slot_at(stamp), stamp.0, Release);
    }

    #[inline(always)]
    pub fn prefetch(&self, stamp: Stamp) {
        shm::prefetch(self.words.address(Self::slot_at(stamp)));
    }

    #[inline(always)]
    pub fn has(&self, stamp: Stamp) -> bool {
        self.words.load(Self::slot_at(stamp), Acquire) == stamp.0
    }

    /// The pieces of a step that it [has](Self::has), unless its header is nonsense.
    #[inline(always)]
    pub fn read(&self, stamp: Stamp, parts: usize) -> Option<(Header, Source<'_>)> {
        let header = Header::from_bits(self.words.load(Self::slot_at(stamp) + WORD, Relaxed));
        let len = header.offset(parts, parts);
        Some((header, self.words.source(self.place(stamp, len)?, len)?))
    }

    /// Says that its owner reads no step before `stamp` any more.
    #[inline(always)]
    pub fn finish_before(&self, stamp: Stamp) {
        self.words.store(FINISHED, stamp.0, Release);
    }

    /// Tells it from whatever its memory is used for later. 0 says that its owner has freed the communicator.
    pub fn set_identity(&self, identity: u64) {
        self.words.store(IDENTITY, identity, Release);
    }

    /// The first step that its owner may still read, unless that has freed the communicator.
    pub fn unfinished(&self, identity: u64) -> Option<Stamp> {
        let stamp = Stamp(self.words.load(FINISHED, Acquire));
        (self.words.load(IDENTITY, Acquire) == identity).then_some(stamp)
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

    /// Runs `wait`, during which the owner wakes `rank` at each such event. It looks with no fence, so as with a ring's
    /// watch, a waiter must poll for far longer than a store takes before it sleeps.
    pub fn enlisted(&self, rank: usize, event: Awaited, wait: impl FnOnce()) {
        self.words.store(WAITING + rank * WORD, event as u64, Relaxed);
        self.words.fetch_add(event.count_at(), 1, Release);
        wait();
        self.words.store(WAITING + rank * WORD, 0, Relaxed);
        self.words.fetch_add(event.count_at(), u64::MAX, Relaxed);
    }

    #[inline(always)]
    pub fn has_sleepers(&self, event: Awaited) -> bool {
        self.words.light_fence();
        self.words.load(event.count_at(), Acquire) != 0
    }

    pub fn is_enlisted(&self, rank: usize, event: Awaited) -> bool {
        self.words.load(WAITING + rank * WORD, Relaxed) == event as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_stay_in_order_across_their_wrap() {
        let last = Stamp(u64::MAX << Stamp::STEP_BITS).next_step();
        assert!(
            last.next_collective().is_after(last)
                && !last.is_after(last.next_collective())
                && !last.is_after(last)
        );
    }

    #[test]
    fn the_longest_pieces_fit_any_team() {
        for ranks in 2..1000 {
            let header = Header {
                left: 0,
                piece: Board::longest_share(ranks),
                is_uneven: true,
                is_lent: false,
            };
            assert!(
                header.piece >= SMALLEST_PIECE
                    && header.offset(ranks - 1, ranks - 1) <= Board::buffer_len(ranks)
            );
            assert_eq!(Header::from_bits(header.to_bits()).piece, header.piece);
        }
    }
}
