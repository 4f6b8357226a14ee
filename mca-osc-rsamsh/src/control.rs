//! The words in a rank's arena by which the others synchronise with it on one window. They start as zeros.
//! A change here needs a new version of the segments' layout.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{LINE, Memory, Node, Region, RwLock, SpinLock, Waiters, Words};

const WORD: usize = size_of::<u64>();

/// Held for a part of an accumulate, by whoever does the arithmetic. The two kinds of memory have one each, so that
/// a target that serves its private memory never waits for another process.
#[derive(Clone, Copy)]
pub enum AccumulateLock {
    Arena = 0,
    Private = LINE as isize,
}

const WINDOW_LOCK: usize = 2 * LINE;
const FALLBACK_LOCK: usize = 3 * LINE;
const REGIONS: usize = 4 * LINE;
const COMPLETES: usize = 5 * LINE;
/// It has a pair of lines to itself, since processors fetch those together.
const EXPOSURES: usize = 7 * LINE;
/// A line for each round of the barrier, and then a word for each rank.
const ROUNDS: usize = 9 * LINE;

pub struct Control {
    words: Words,
    ranks_at: usize,
    /// Its owner, while that sleeps until a [`Count`] rises.
    pub count_waiters: Waiters<Words>,
    /// The ranks that sleep until the window's lock or the fallback lock changes hands.
    pub lock_waiters: Waiters<Words>,
}

/// A word of a control block that other ranks raise and its owner waits for.
#[derive(Clone, Copy)]
pub struct Count<'a>(&'a Control, usize);

impl Count<'_> {
    #[inline(always)]
    pub fn get(self) -> u64 {
        self.0.words.load(self.1, Acquire)
    }

    /// Adds 1, and wakes the owner if that sleeps.
    #[inline(always)]
    pub fn raise(self, node: &Node) {
        self.0.words.fetch_add(self.1, 1, Release);
        node.wake(&self.0.count_waiters);
    }
}

/// How many rounds the barrier of so many ranks has.
pub fn rounds(ranks: usize) -> usize {
    ranks.next_power_of_two().ilog2() as usize
}

impl Control {
    pub fn len(ranks: usize) -> usize {
        ROUNDS + rounds(ranks) * LINE + WORD * ranks
    }

    /// `waiters` gives those of the owner's home that stand for an offset in this block.
    pub fn new(region: Region, ranks: usize, waiters: impl Fn(u64) -> Waiters<Words>) -> Self {
        Self {
            words: region.into_words(),
            ranks_at: ROUNDS + rounds(ranks) * LINE,
            count_waiters: waiters(ROUNDS as u64),
            lock_waiters: waiters(WINDOW_LOCK as u64),
        }
    }

    #[inline(always)]
    pub fn accumulate_lock(&self, which: AccumulateLock) -> SpinLock<'_, Words> {
        SpinLock(&self.words, which as usize)
    }

    /// That of `MPI_Win_lock`.
    #[inline(always)]
    pub fn window_lock(&self) -> RwLock<'_, Words> {
        RwLock(&self.words, WINDOW_LOCK)
    }

    /// Held for a whole accumulate on a type that has no kernel.
    pub fn fallback_lock(&self) -> SpinLock<'_, Words> {
        SpinLock(&self.words, FALLBACK_LOCK)
    }

    /// Where the list of a dynamic window's regions is described.
    pub fn regions(&self) -> (&Words, usize) {
        (&self.words, REGIONS)
    }

    /// How many access epochs on this rank have been completed. None can be before its post, so one count will do.
    pub fn completes(&self) -> Count<'_> {
        Count(self, COMPLETES)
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
    pub fn round(&self, round: usize) -> Count<'_> {
        Count(self, ROUNDS + round * LINE)
    }

    /// How often `target` has posted for this rank.
    pub fn posts(&self, target: usize) -> Count<'_> {
        Count(self, self.ranks_at + WORD * target)
    }
}
