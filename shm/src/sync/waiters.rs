//! The one way in which a process asks to be woken when a word in shared memory changes.
//!
//! The waiter sets its bit in a [`Waiters`], checks the word once more, and sleeps on its doorbell. Whoever changes the
//! word then takes the bits, and rings those processes' doorbells. The bits lie in a home or an inbox, which last as
//! long as the link, so nobody writes to a board or a window that may have been freed. A waiter never clears its own
//! bit, since a stale bit costs only one needless wake-up.
//!
//! The waker has no processor fence between its change and its load of the bits, since that would stall every message.
//! So the waiter polls for some microseconds after it has set its bit, which is far longer than a store takes, and its
//! first sleeps are short. Before they grow long, it runs [`fence_all_processes`](crate::fence_all_processes).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::Memory;

const WORD: usize = size_of::<u64>();
const BITS: usize = u64::BITS as usize;
/// The words of the cache line after the first. The lowest 7 bits of the first word say which of them have bits set, so
/// a waker needs only one load to see that nobody waits.
const FURTHER_WORDS: usize = 7;

/// The number of a process's bit in every [`Waiters`]. There are 505 seats, and processes that share a seat are woken
/// together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat(usize);

impl Seat {
    const COUNT: usize = (1 + FURTHER_WORDS) * BITS - FURTHER_WORDS;

    /// The seat of the process with `label`. Consecutive labels get different seats, and labels 0 to 56 need only the
    /// first word of a [`Waiters`].
    pub const fn of(label: u64) -> Self {
        Self(label as u32 as usize % Self::COUNT + FURTHER_WORDS)
    }
}

/// The set of seats that [`Waiters::take`] found, whose processes must be woken.
#[derive(Clone, Copy)]
pub struct Seats([u64; 1 + FURTHER_WORDS]);

impl Seats {
    /// Whether a process with this seat asked to be woken.
    pub fn contains(&self, Seat(seat): Seat) -> bool {
        self.0[seat / BITS] >> (seat % BITS) & 1 != 0
    }
}

/// The processes that wait for some shared words to change: one cache line of bits, which start as zeros.
#[derive(Clone)]
pub struct Waiters<M>(pub M);

impl<M: Memory> Waiters<M> {
    /// Sets the bit of a seat, so that the next change wakes its process. Returns whether the bit was set already. If
    /// not, a change may just have been missed, so the caller must check its condition again before it sleeps.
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

    /// Whether any process waits. The caller, which has just changed an awaited word, must then [take](Self::take) the
    /// seats.
    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.0.light_fence();
        self.0.load(0, Relaxed) != 0
    }

    /// Clears all seats and returns them. The caller must wake their processes, since no later waker will see them.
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
