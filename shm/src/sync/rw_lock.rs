//! A lock of readers and writers between processes, which starves neither and makes no reader wait needlessly.
//!
//! Writers queue by tickets. A writer's release admits all readers that wait, so readers do not starve. A reader that
//! comes while a writer waits would have to wait too, but a program may count on two readers holding the lock
//! together. So that reader enters as a *guest* while any *regular* reader still holds the lock. Guests let nobody in,
//! so the writer's turn comes once the regular readers and their guests have left.
//!
//! A guest may in turn wait for a further reader. That one enters as a regular reader once it has been patient for long
//! enough, and the next needs more patience, so the writer still gets its turn unless a guest waits for ever.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::memory::Memory;

const WORD: usize = size_of::<u64>();
const NEXT_TICKET: usize = WORD;
const SERVED_TICKET: usize = 2 * WORD;

// The first word has three counts of readers, of 16 bits each, and these flags. The rest counts how often the first
// writer of the queue has been passed by a patient reader.
const REGULAR: u64 = 1;
const GUEST: u64 = 1 << 16;
const WAITING: u64 = 1 << 32;
const WRITER_HOLDS: u64 = 1 << 48;
const WRITER_WAITS: u64 = 1 << 49;
/// It flips with each release by a writer, which tells the waiting readers that they have been admitted.
const PHASE: u64 = 1 << 50;
const PASS: u64 = 1 << 51;

fn count(state: u64, unit: u64) -> u64 {
    state / unit % (1 << 16)
}

fn is_free(state: u64) -> bool {
    state & (WRITER_HOLDS | (WAITING - 1)) == 0
}

/// What a caller asks of a [`RwLock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// To hold it alone.
    Exclusive,
    /// To hold it with any other readers.
    Shared,
}

/// How a caller holds a [`RwLock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// Alone.
    Writer,
    /// As a reader that came before any waiting writer.
    Regular,
    /// As a reader that has passed a waiting writer.
    Guest,
}

/// A request that has not been granted yet. It cannot be taken back.
#[derive(Clone, Copy, Debug)]
pub enum LockRequest {
    /// That of a reader.
    Reader {
        /// The lock's phase when it asked.
        phase: u64,
    },
    /// That of a writer behind others.
    Writer {
        /// Its place in their queue.
        ticket: u64,
    },
    /// That of the writer that is next.
    FirstWriter,
}

/// Three words at an offset, which start as zeros. It leaves the waiting to its user, who must wake the other waiters
/// after each [`Self::release`] and each successful [`Self::retry`].
pub struct RwLock<'a, M>(pub &'a M, pub usize);

impl<M: Memory> RwLock<'_, M> {
    /// Applies `change` to the first word, unless it declines.
    #[inline(always)]
    fn update<T>(&self, change: impl Fn(u64) -> Option<(u64, T)>) -> Option<T> {
        let mut state = self.0.load(self.1, Acquire);
        loop {
            let (new, outcome) = change(state)?;
            match (new != state).then(|| self.0.compare_exchange(self.1, state, new)) {
                None | Some(Ok(_)) => return Some(outcome),
                Some(Err(now)) => state = now,
            }
        }
    }

    /// Takes the lock, or else joins its waiters.
    #[inline(always)]
    pub fn request(&self, mode: LockMode) -> Result<Holder, LockRequest> {
        let outcome = self.update(|state| match mode {
            LockMode::Exclusive => (is_free(state) && state & WRITER_WAITS == 0)
                .then_some((state | WRITER_HOLDS, Ok(Holder::Writer))),
            LockMode::Shared if state & (WRITER_HOLDS | WRITER_WAITS) == 0 => {
                Some((state + REGULAR, Ok(Holder::Regular)))
            }
            LockMode::Shared if count(state, REGULAR) > 0 => {
                Some((state + GUEST, Ok(Holder::Guest)))
            }
            LockMode::Shared => {
                Some((state + WAITING, Err(LockRequest::Reader { phase: state & PHASE })))
            }
        });
        outcome.unwrap_or_else(|| {
            Err(LockRequest::Writer { ticket: self.0.fetch_add(self.1 + NEXT_TICKET, 1, Relaxed) })
        })
    }

    /// Takes the lock if the turn of `request` has come. A reader behind guests asks `has_waited` whether it has been
    /// patient for so many periods, whose length is the caller's choice.
    pub fn retry(
        &self,
        request: &mut LockRequest,
        has_waited: impl Fn(u32) -> bool,
    ) -> Option<Holder> {
        match *request {
            LockRequest::Reader { phase } => self.update(|state| {
                if state & PHASE != phase {
                    Some((state, Holder::Regular))
                } else if count(state, REGULAR) > 0 {
                    Some((state - WAITING + GUEST, Holder::Guest))
                } else {
                    (count(state, GUEST) > 0 && has_waited((state / PASS) as u32 + 1))
                        .then(|| ((state - WAITING + REGULAR).wrapping_add(PASS), Holder::Regular))
                }
            }),
            LockRequest::Writer { ticket } => {
                (self.0.load(self.1 + SERVED_TICKET, Acquire) == ticket).then_some(())?;
                self.0.fetch_or(self.1, WRITER_WAITS, Relaxed);
                *request = LockRequest::FirstWriter;
                self.retry(request, has_waited)
            }
            LockRequest::FirstWriter => {
                let taken = |state: u64| (state % PASS) & !WRITER_WAITS | WRITER_HOLDS;
                self.update(|state| is_free(state).then_some((taken(state), ())))?;
                self.0.fetch_add(self.1 + SERVED_TICKET, 1, Release);
                Some(Holder::Writer)
            }
        }
    }

    /// Gives the lock back.
    #[inline(always)]
    pub fn release(&self, holder: Holder) {
        let leave = |unit: u64| _ = self.0.fetch_add(self.1, unit.wrapping_neg(), AcqRel);
        match holder {
            Holder::Regular => leave(REGULAR),
            Holder::Guest => leave(GUEST),
            Holder::Writer => {
                self.update(|state| {
                    let admitted = count(state, WAITING);
                    let state = state - admitted * WAITING + admitted * REGULAR;
                    Some((state ^ WRITER_HOLDS ^ PHASE, ()))
                });
            }
        }
    }
}
