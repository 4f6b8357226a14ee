//! The readers-writer lock between processes behind `MPI_Win_lock`. It starves neither readers nor writers.
//!
//! Writers queue by tickets. A writer's release admits all waiting readers, so readers do not starve. A reader that
//! comes while a writer waits would usually wait too, but an MPI program may count on two readers holding the lock
//! together. So that reader enters as a *guest* while any *regular* reader still holds the lock. Guests admit no
//! further readers, so the writer's turn comes once the regular readers and their guests have left.
//!
//! A guest may in turn be waiting for a further reader. That reader overtakes the writer, as a regular reader, after it
//! has waited for one period, the next after two periods, and so on. So the writer still gets its turn, unless a guest
//! waits for ever.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::memory::Memory;

const WORD: usize = size_of::<u64>();
const NEXT_TICKET: usize = WORD;
const SERVED_TICKET: usize = 2 * WORD;

// The lock's first word has three 16-bit counts of readers (regular, guest and waiting), whose units follow, and then
// three flags.
const REGULAR: u64 = 1;
const GUEST: u64 = 1 << 16;
const WAITING: u64 = 1 << 32;
const WRITER_HOLDS: u64 = 1 << 48;
const WRITER_WAITS: u64 = 1 << 49;
/// This bit flips with each release by a writer, which tells the waiting readers that they have been admitted.
const PHASE: u64 = 1 << 50;
/// The unit of the top bits, which count the readers that have overtaken the first waiting writer.
const OVERTAKEN: u64 = 1 << 51;

/// The 16-bit count in `state` whose lowest bit is `unit`.
fn count(state: u64, unit: u64) -> u64 {
    state / unit % (1 << 16)
}

/// Whether no writer, regular reader or guest holds the lock. Waiting readers do not count.
fn is_free(state: u64) -> bool {
    state & (WRITER_HOLDS | (WAITING - 1)) == 0
}

/// The kind of access that a caller asks of a [`RwLock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Access as the only holder, for `MPI_LOCK_EXCLUSIVE`.
    Exclusive,
    /// Access together with other readers, for `MPI_LOCK_SHARED`.
    Shared,
}

/// The role in which a caller holds a [`RwLock`]. [`RwLock::release`] needs it to lower the right count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The only holder.
    Writer,
    /// A reader that lets further readers in as guests, even while a writer waits.
    Regular,
    /// A reader that entered while a writer waited, and so lets no further reader in.
    Guest,
}

/// A request that has not been granted yet. It is counted in the lock, so the caller must [retry](RwLock::retry) until
/// it succeeds.
#[derive(Clone, Copy, Debug)]
pub enum LockRequest {
    /// A reader that waits for a writer.
    Reader {
        /// The `PHASE` bit when the reader asked. A different bit means that a writer's release has admitted the
        /// reader.
        phase: u64,
    },
    /// A writer that may have other writers ahead of it.
    Writer {
        /// The writer's place in the queue.
        ticket: u64,
    },
    /// The writer at the head of the queue, which waits only for the present holders to leave.
    FirstWriter,
}

/// The lock in three words at an offset of some memory, which start as zeros. It never waits or wakes, so its user must
/// wake the other waiters after each [`Self::release`] and each successful [`Self::retry`].
pub struct RwLock<'a, M>(pub &'a M, pub usize);

impl<M: Memory> RwLock<'_, M> {
    /// The bytes that the lock takes.
    pub const SIZE: usize = SERVED_TICKET + WORD;

    /// Atomically replaces the first word by the state that `change` returns, and passes on its result. If `change`
    /// returns `None`, the word stays as it is.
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

    /// Takes the lock if `mode` allows that now. Otherwise it joins the waiters, and returns the request for
    /// [`Self::retry`].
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

    /// Takes the lock if the turn of `request` has come. A reader that only guests keep out may overtake the waiting
    /// writer once `has_waited(n)` says that it has waited for `n` periods, whose length the caller chooses.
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
                    (count(state, GUEST) > 0 && has_waited((state / OVERTAKEN) as u32 + 1)).then(
                        || ((state - WAITING + REGULAR).wrapping_add(OVERTAKEN), Holder::Regular),
                    )
                }
            }),
            LockRequest::Writer { ticket } => {
                (self.0.load(self.1 + SERVED_TICKET, Acquire) == ticket).then_some(())?;
                self.0.fetch_or(self.1, WRITER_WAITS, Relaxed);
                *request = LockRequest::FirstWriter;
                self.retry(request, has_waited)
            }
            LockRequest::FirstWriter => {
                let taken = |state: u64| (state % OVERTAKEN) & !WRITER_WAITS | WRITER_HOLDS;
                self.update(|state| is_free(state).then_some((taken(state), ())))?;
                self.0.fetch_add(self.1 + SERVED_TICKET, 1, Release);
                Some(Holder::Writer)
            }
        }
    }

    /// Releases the lock. A writer's release turns all waiting readers into holders, so that the next writer cannot
    /// starve them.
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
