//! The words in a rank's arena by which the others synchronise with it on one window. They start as zeros.
//! A change here needs a new version of the segments' layout.

use std::sync::atomic::Ordering::Relaxed;

use shm::{EventCount, LINE, Memory, Region, SpinLock, TicketLock, Words};

const WORD: usize = size_of::<u64>();

/// Held for a part of an accumulate, by whoever does the arithmetic. The two kinds of memory have one each, so that
/// a target that serves its private memory never waits for another process.
#[derive(Clone, Copy)]
pub enum AccumulateLock {
    Arena = 0,
    Private = LINE as isize,
}

/// Locks whose holders may wait.
#[derive(Clone, Copy)]
pub enum Lock {
    /// That of `MPI_Win_lock`.
    Window = 2 * LINE as isize,
    /// Held for a whole accumulate on a type that has no kernel.
    Fallback = 3 * LINE as isize,
}

const REGIONS: usize = 4 * LINE;
const COMPLETES: usize = 5 * LINE;
/// It has a pair of lines to itself, since processors fetch those together.
const EXPOSURES: usize = 7 * LINE;
/// A line for each round of the barrier, and then two words for each rank.
const ROUNDS: usize = 9 * LINE;

pub struct Control {
    words: Words,
    ranks_at: usize,
}

/// How many rounds the barrier of so many ranks has.
pub fn rounds(ranks: usize) -> usize {
    ranks.next_power_of_two().ilog2() as usize
}

impl Control {
    pub fn len(ranks: usize) -> usize {
        ROUNDS + rounds(ranks) * LINE + 2 * WORD * ranks
    }

    pub fn new(region: Region, ranks: usize) -> Self {
        Self { words: region.into_words(), ranks_at: ROUNDS + rounds(ranks) * LINE }
    }

    #[inline(always)]
    pub fn accumulate_lock(&self, which: AccumulateLock) -> SpinLock<'_, Words> {
        SpinLock(&self.words, which as usize)
    }

    #[inline(always)]
    pub fn lock(&self, which: Lock) -> TicketLock<'_, Words> {
        TicketLock(&self.words, which as usize)
    }

    /// Where the list of a dynamic window's regions is described.
    pub fn regions(&self) -> (&Words, usize) {
        (&self.words, REGIONS)
    }

    /// How many access epochs on this rank have been completed. None can be before its post, so one count will do.
    pub fn completes(&self) -> EventCount<'_, Words> {
        EventCount(&self.words, COMPLETES)
    }

    /// Counts an opening fence or a post of the own rank. That only gives origins a line to time.
    #[inline(always)]
    pub fn note_exposure(&self) {
        self.words.store(EXPOSURES, self.exposures().wrapping_add(1), Relaxed);
    }

    #[inline(always)]
    pub fn exposures(&self) -> u64 {
        self.words.load(EXPOSURES, Relaxed)
    }

    /// How often the one rank that signals this one in that round has done so.
    #[inline(always)]
    pub fn round(&self, round: usize) -> EventCount<'_, Words> {
        EventCount(&self.words, ROUNDS + round * LINE)
    }

    /// How often `target` has posted for this rank.
    pub fn posts(&self, target: usize) -> EventCount<'_, Words> {
        EventCount(&self.words, self.ranks_at + 2 * WORD * target)
    }

    /// Says whether `rank` may sleep until one of the locks is released.
    pub fn set_waiting(&self, rank: usize, is_waiting: bool) {
        self.words.store(self.ranks_at + (2 * rank + 1) * WORD, is_waiting.into(), Relaxed);
    }

    pub fn is_waiting(&self, rank: usize) -> bool {
        self.words.load(self.ranks_at + (2 * rank + 1) * WORD, Relaxed) != 0
    }
}
