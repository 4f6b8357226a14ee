//! The one way in which a process asks to be woken when a word in shared memory changes.
//!
//! The waiter sets its bit in a [`Waiters`], looks at the word once more, and sleeps on its doorbell. Whoever changes
//! the word then takes the bits, and rings those doorbells. The bits lie in a home or an inbox, which last as long as
//! the link, so nobody writes to a board or a window that may have been freed. A waiter never clears its own bit: one
//! that is left over costs a needless wake-up and nothing else.
//!
//! The waker has no real fence between its change and its look at the bits, since that would stall every message. So
//! the waiter polls for some microseconds after it has enlisted, which is far longer than a store takes, and its first
//! sleeps are short. Before they grow long, it runs [`fence_all_processes`](crate::fence_all_processes).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::Memory;

const WORD: usize = size_of::<u64>();
const BITS: usize = u64::BITS as usize;
/// The words of a cache line after the first. The lowest bits of the first word say which of them are in use.
const FURTHER_WORDS: usize = 7;

/// The number of a process's bit in any [`Waiters`]. Processes may share one, and are then woken together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat(usize);

impl Seat {
    const COUNT: usize = (1 + FURTHER_WORDS) * BITS - FURTHER_WORDS;

    /// The seat of the process with this label. Labels that count up get different seats, and the first 57 need only
    /// the first word of a [`Waiters`].
    pub const fn of(label: u64) -> Self {
        Self(label as u32 as usize % Self::COUNT + FURTHER_WORDS)
    }
}

/// The seats that a waker has taken.
#[derive(Clone, Copy)]
pub struct Seats([u64; 1 + FURTHER_WORDS]);

impl Seats {
    /// Whether `seat` is among them.
    pub fn contains(&self, Seat(seat): Seat) -> bool {
        self.0[seat / BITS] >> (seat % BITS) & 1 != 0
    }
}

/// The processes that wait for a change of some words: a cache line of bits, which start as zeros.
#[derive(Clone)]
pub struct Waiters<M>(pub M);

impl<M: Memory> Waiters<M> {
    /// Asks to be woken by the next change. Returns whether an earlier request still stands. If not, the caller must
    /// look at the words again before it sleeps.
    pub fn enlist(&self, Seat(seat): Seat) -> bool {
        let set = |word: usize, bit: usize| {
            let was_set = self.0.load(word * WORD, Relaxed) >> bit & 1 != 0;
            if !was_set {
                self.0.fetch_or(word * WORD, 1 << bit, Release);
            }
            was_set
        };
        let word = seat / BITS;
        let stands = set(word, seat % BITS) & (word == 0 || set(0, word - 1));
        self.0.fence();
        stands
    }

    /// Whether the caller, which has just changed one of the words, must [take](Self::take) the seats.
    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.0.light_fence();
        self.0.load(0, Relaxed) != 0
    }

    /// Clears the seats, whose processes the caller must wake.
    #[cold]
    pub fn take(&self) -> Seats {
        let first = self.0.swap(0, 0, Acquire);
        Seats(std::array::from_fn(|word| match word {
            0 => first,
            _ if first >> (word - 1) & 1 != 0 => self.0.swap(word * WORD, 0, Acquire),
            _ => 0,
        }))
    }
}
