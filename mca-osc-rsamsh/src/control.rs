//! The control block: the locks and counters, in a rank's arena, by which the other ranks synchronise with it on one
//! window.
//!
//! The block starts as zeros. A change to its layout needs a new `VERSION` of the segments' layout in `shm`.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{LINE, Memory, Node, Region, RwLock, SpinLock, Waiters, Words};

use crate::regions::Head;

const WORD: usize = size_of::<u64>();

/// Names the spin lock that the process doing an accumulate's arithmetic holds. Its value is its offset in the block.
/// Arena memory and private memory have a lock each, so a target that serves its private memory never waits for an
/// origin.
#[derive(Clone, Copy)]
pub enum AccumulateLock {
    Arena = 0,
    Private = LINE as isize,
}

const WINDOW_LOCK: usize = 2 * LINE;
const FALLBACK_LOCK: usize = 3 * LINE;
const REGIONS: usize = 4 * LINE;
const COMPLETES: usize = 5 * LINE;
/// The offset of the count of exposures. It has a pair of cache lines to itself, since processors fetch lines in pairs
/// and origins time their loads of it.
const EXPOSURES: usize = 7 * LINE;
/// The offset of the barrier's counters, a cache line for each round. The counters of posts follow, a word for each
/// rank.
const ROUNDS: usize = 9 * LINE;

/// A handle on this rank's control block or on another member's.
pub struct Control {
    words: Words,
    /// The offset of the counters of posts.
    posts_at: usize,
    /// The offset of the marks that do not fit the line of their lock or counter, two for each rank.
    marks_at: usize,
    /// Where the block's owner enlists before it sleeps on a [`Signal`], so that [`Signal::raise`] wakes it.
    pub signal_waiters: Waiters<Words>,
    /// The ranks that sleep until the `MPI_Win_lock` lock or the fallback lock changes hands.
    pub lock_waiters: Waiters<Words>,
}

/// A counter in a control block that other ranks increment and the block's owner waits for.
#[derive(Clone, Copy)]
pub struct Signal<'a> {
    control: &'a Control,
    offset: usize,
}

impl Signal<'_> {
    pub fn get(self) -> u64 {
        self.control.words.load(self.offset, Acquire)
    }

    /// Adds 1, and wakes the block's owner if it sleeps. The owner then also sees this rank's earlier stores to the
    /// window.
    #[inline(always)]
    pub fn raise(self, node: &Node) {
        self.control.words.fetch_add(self.offset, 1, Release);
        node.wake(&self.control.signal_waiters);
    }
}

/// The number of rounds in a dissemination barrier of `ranks` ranks.
pub fn rounds(ranks: usize) -> usize {
    ranks.next_power_of_two().ilog2() as usize
}

impl Control {
    fn signal_at(&self, offset: usize) -> Signal<'_> {
        Signal { control: self, offset }
    }

    pub fn len(ranks: usize) -> usize {
        ROUNDS + rounds(ranks) * LINE + WORD * ranks + (2 * ranks).next_multiple_of(WORD)
    }

    /// Wraps the block in `region`. `waiters` maps an offset in the block to its list of sleepers, which lies in the
    /// owner's home segment so that it outlasts the window.
    pub fn new(region: Region, ranks: usize, waiters: impl Fn(u64) -> Waiters<Words>) -> Self {
        Self {
            words: region.into_words(),
            posts_at: ROUNDS + rounds(ranks) * LINE,
            marks_at: ROUNDS + rounds(ranks) * LINE + WORD * ranks,
            signal_waiters: waiters(ROUNDS as u64),
            lock_waiters: waiters(WINDOW_LOCK as u64),
        }
    }

    pub fn accumulate_lock(&self, which: AccumulateLock) -> SpinLock<'_, Words> {
        SpinLock(&self.words, which as usize)
    }

    /// The lock that `MPI_Win_lock` and `MPI_Win_lock_all` take on this block's owner.
    pub fn window_lock(&self) -> RwLock<'_, Words> {
        RwLock(&self.words, WINDOW_LOCK)
    }

    /// A byte that only `rank` writes, from which a long wait learns whom it waits for. The marks of the first ranks
    /// follow `used` bytes in the line at `line`, which their writer holds anyway.
    #[inline(always)]
    fn mark(&self, [line, used]: [usize; 2], second: bool, rank: usize) -> &AtomicU8 {
        let beyond = self.marks_at + 2 * rank + usize::from(second);
        self.words.byte(if used + rank < LINE { line + used + rank } else { beyond })
    }

    /// 0 unless `rank` holds the [window lock](Self::window_lock), and else 1 more than its `LockMode`.
    #[inline(always)]
    pub fn hold_of(&self, rank: usize) -> &AtomicU8 {
        self.mark([WINDOW_LOCK, RwLock::<Words>::SIZE], false, rank)
    }

    /// How many of the [completes](Self::completes) are those of `origin`, modulo 256.
    #[inline(always)]
    pub fn completes_of(&self, origin: usize) -> &AtomicU8 {
        self.mark([COMPLETES, WORD], true, origin)
    }

    /// The lock that an origin holds for a whole accumulate on a type for which rsamsh has no kernel.
    pub fn fallback_lock(&self) -> SpinLock<'_, Words> {
        SpinLock(&self.words, FALLBACK_LOCK)
    }

    /// The words that locate the table of the regions which the owner has attached to a dynamic window.
    pub fn regions(&self) -> Head<'_, Words> {
        Head { words: &self.words, at: REGIONS }
    }

    /// Counts the origins' calls of `MPI_Win_complete` on the owner. An origin completes only after the matching post,
    /// so one counter serves all origins.
    pub fn completes(&self) -> Signal<'_> {
        self.signal_at(COMPLETES)
    }

    /// Counts a fence or a post that opens an epoch on this rank. The count only gives origins a freshly written cache
    /// line, whose load they time to learn how distant this rank is.
    pub fn note_exposure(&self) {
        self.words.store(EXPOSURES, self.exposures().wrapping_add(1), Relaxed);
    }

    pub fn exposures(&self) -> u64 {
        self.words.load(EXPOSURES, Relaxed)
    }

    /// Counts the barriers in which the owner's partner for `round` has signalled it.
    pub fn round(&self, round: usize) -> Signal<'_> {
        self.signal_at(ROUNDS + round * LINE)
    }

    /// Counts the calls of `MPI_Win_post` by `target` whose group had the block's owner.
    pub fn posts(&self, target: usize) -> Signal<'_> {
        self.signal_at(self.posts_at + WORD * target)
    }
}
