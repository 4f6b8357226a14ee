//! The pool of desks. A desk is shared memory for the pieces of a step that do not fit a board's slot.
//!
//! All teams of a process draw on one pool, so memory grows with the number of collectives under way, and not with the
//! number of communicators.

use std::collections::VecDeque;
use std::sync::Arc;

use policy::tuning;
use runtime::{OptionalLock, Runtime};
use shm::{Region, Sink, User};

use crate::board::{self, Published, Roster, SLOTS, Stamp};

/// Shared memory with one buffer for each slot of a board. A buffer is free again when its slot is.
pub struct Desk {
    memory: Region,
    /// The last step written here, which readers must finish before another team may have the desk. It is `None` until
    /// a team has taken the desk.
    last: Option<Published>,
}

impl Desk {
    /// Returns `len` bytes of the buffer for the step `stamp`, and records that step as the desk's last.
    #[inline(always)]
    pub fn reserve(&mut self, stamp: Stamp, len: usize) -> Sink<'_> {
        self.last.iter_mut().for_each(|last| last.stamp = stamp);
        self.buffer(stamp, len)
    }

    /// Prefetches for writing the first `len` bytes of the buffer that the later step `stamp` will use. That step's
    /// stores then need not wait for the lines to leave their last readers' caches.
    #[inline(always)]
    pub fn prepare(&self, stamp: Stamp, len: usize) {
        if len <= tuning::DESK_PREPARED_MAX {
            shm::for_lines(self.buffer(stamp, len).as_source(), shm::prefetch_to_write);
        }
    }

    #[inline(always)]
    fn buffer(&self, stamp: Stamp, len: usize) -> Sink<'_> {
        let buffer_len = self.memory.len() / SLOTS;
        assert!(len <= buffer_len, "a collective's step is longer than its shared buffer");
        self.memory.sink(stamp.slot() * buffer_len, len)
    }

    fn was_used_by(&self, roster: &Roster) -> bool {
        self.last.as_ref().is_some_and(|last| Arc::ptr_eq(&last.roster, roster))
    }

    /// Whether all readers have finished with the desk, so that any team may overwrite it.
    fn has_no_readers(&self) -> bool {
        self.last.as_ref().is_none_or(Published::has_no_readers)
    }
}

#[derive(Default)]
struct Pool {
    /// The idle desk that was returned last. It is kept outside `idle`, since the next collective nearly always wants
    /// it.
    latest: Option<Box<Desk>>,
    /// The other idle desks, oldest first.
    idle: VecDeque<Box<Desk>>,
    /// The pool's first desk has been allocated.
    has_any: bool,
}

impl Pool {
    /// Takes a desk that no rank is still reading, from among the `IDLE_DESKS` oldest. Desks that are still being read
    /// move to the back of the queue.
    fn take_reusable(&mut self) -> Option<Box<Desk>> {
        self.idle.extend(self.latest.take());
        for _ in 0..self.idle.len().min(tuning::IDLE_DESKS) {
            if self.idle[0].has_no_readers() {
                return self.idle.pop_front();
            }
            self.idle.rotate_left(1);
        }
        None
    }

    /// Moves `latest` to the queue, and frees one desk if `IDLE_DESKS` or more are idle, which bounds the pool's
    /// memory.
    #[inline(never)]
    fn shelve_latest(&mut self, runtime: &Runtime) {
        self.idle.extend(self.latest.take());
        if self.idle.len() >= tuning::IDLE_DESKS
            && let Some(spare) = self.take_reusable()
        {
            runtime.node.arena().free(spare.memory.address(0));
        }
    }
}

/// The desks that the teams of this process share.
pub struct Desks {
    /// The number of the job's ranks on this host. Every desk is sized for a team that large.
    ranks: usize,
    state: OptionalLock<Pool>,
}

impl Desks {
    pub fn new(runtime: &Runtime, ranks: usize) -> Self {
        Self { ranks, state: OptionalLock::new(runtime.threading, Pool::default()) }
    }

    fn allocate(&self, runtime: &Runtime) -> Result<Box<Desk>, shm::Error> {
        let memory = runtime.node.arena().allocate(
            User::Transport,
            SLOTS * board::buffer_len(self.ranks),
            1,
        )?;
        Ok(Box::new(Desk { memory, last: None }))
    }

    /// Allocates the pool's first desk while a team is being formed, so that no collective can later fail for lack of
    /// memory. Returns whether the desks are large enough for a team of `ranks`.
    pub fn reserve(&self, runtime: &Runtime, ranks: usize) -> Result<bool, shm::Error> {
        let mut state = self.state.lock();
        if !state.has_any {
            state.idle.push_back(self.allocate(runtime)?);
            state.has_any = true;
        }
        Ok(board::buffer_len(ranks) <= board::buffer_len(self.ranks))
    }

    /// Takes a desk for the team whose boards are `roster`. The desk that the team used last will do even while it is
    /// still being read, since the team reuses a buffer only after the readers of its slot have finished.
    /// Returns `None` if memory has run out and every desk is being read.
    #[inline(always)]
    pub fn take(&self, runtime: &Runtime, roster: &Roster) -> Option<Box<Desk>> {
        let latest = self.state.lock().latest.take_if(|desk| desk.was_used_by(roster));
        latest.or_else(|| self.take_another(runtime, roster))
    }

    /// The slow path of [`Self::take`]. It tries a desk that this team used before, a desk that nobody reads, and a new
    /// desk.
    #[inline(never)]
    fn take_another(&self, runtime: &Runtime, roster: &Roster) -> Option<Box<Desk>> {
        let mut state = self.state.lock();
        let mut recent = (0..state.idle.len()).rev().take(tuning::IDLE_DESKS);
        if let Some(own) = recent
            .find(|at| state.idle[*at].was_used_by(roster))
            .and_then(|at| state.idle.remove(at))
        {
            return Some(own);
        }
        let reusable = state.take_reusable();
        drop(state);
        let mut desk = reusable.or_else(|| self.allocate(runtime).ok())?;
        desk.last = Some(Published { roster: roster.clone(), stamp: Stamp::default() });
        Some(desk)
    }

    /// Returns `desk` to the pool at the end of a collective. Other ranks may still be reading it.
    #[inline(always)]
    pub fn give_back(&self, runtime: &Runtime, desk: Box<Desk>) {
        let mut state = self.state.lock();
        if state.latest.is_some() || state.idle.len() >= tuning::IDLE_DESKS {
            state.shelve_latest(runtime);
        }
        state.latest = Some(desk);
    }

    /// Whether another rank has yet to read an idle desk. This process must not exit until then, since the reader may
    /// still have to ask it for the desk's segment.
    pub fn have_readers(&self) -> bool {
        let state = self.state.lock();
        !state.idle.iter().chain(&state.latest).all(|desk| desk.has_no_readers())
    }
}
