//! The buffers for pieces that do not fit a board. All teams of a process share a few, so memory grows with the
//! collectives that are under way, and not with the communicators that exist.

use std::collections::VecDeque;
use std::sync::Arc;

use runtime::{Gate, Reason, Runtime};
use shm::{Region, Sink, User};

use crate::board::{self, Published, Roster, SLOTS, Stamp};

/// So many idle desks are kept, which is also how many are looked at to find one.
const KEPT: usize = 4;

/// Room for values that are partly combined, one for each level of the tree.
pub type Scratch = [Vec<u8>; 12];

/// A buffer for each slot of a board.
pub struct Desk {
    memory: Region,
    /// A new one has none.
    last: Option<Published>,
}

impl Desk {
    /// The room for `len` bytes of a step.
    #[inline(always)]
    pub fn room(&mut self, stamp: Stamp, len: usize) -> Sink<'_> {
        let buffer_len = self.memory.len() / SLOTS;
        assert!(len <= buffer_len, "the pieces of a step fit a desk");
        self.last.iter_mut().for_each(|last| last.stamp = stamp);
        self.memory.sink(stamp.slot() * buffer_len, len)
    }

    fn is_unread(&self) -> bool {
        self.last.as_ref().is_none_or(Published::is_unread)
    }
}

#[derive(Default)]
struct State {
    /// The one that was used last is at the back.
    idle: VecDeque<Desk>,
    has_any: bool,
    #[allow(clippy::vec_box, reason = "a box is quicker to take and give back")]
    scratches: Vec<Box<Scratch>>,
}

impl State {
    /// One of the oldest, if nobody reads it. Those that are still read go to the back.
    fn take_unread(&mut self) -> Option<Desk> {
        for _ in 0..self.idle.len().min(KEPT) {
            if self.idle[0].is_unread() {
                return self.idle.pop_front();
            }
            self.idle.rotate_left(1);
        }
        None
    }
}

pub struct Desks {
    /// No team has more.
    ranks: usize,
    state: Gate<State>,
}

impl Desks {
    pub fn new(runtime: &Runtime, ranks: usize) -> Self {
        Self { ranks, state: Gate::new(runtime.threading, State::default()) }
    }

    fn allocate(&self, runtime: &Runtime) -> Result<Desk, shm::Error> {
        let memory = runtime.node.arena().allocate(
            User::Transport,
            SLOTS * board::buffer_len(self.ranks),
            1,
        )?;
        Ok(Desk { memory, last: None })
    }

    /// Makes sure that there is a desk, so that no collective can fail for want of one. Returns whether it suits a team
    /// of so many ranks.
    pub fn reserve(&self, runtime: &Runtime, ranks: usize) -> Result<bool, shm::Error> {
        let mut state = self.state.enter();
        if !state.has_any {
            state.idle.push_back(self.allocate(runtime)?);
            state.has_any = true;
        }
        Ok(board::buffer_len(ranks) <= board::buffer_len(self.ranks))
    }

    /// A desk for a team. Its own last one will do while that is still read, since its slots guard the buffers.
    #[inline]
    pub fn take(
        &self,
        runtime: &Runtime,
        roster: &Roster,
        reason: impl FnOnce() -> Reason,
    ) -> Desk {
        let is_own =
            |desk: &Desk| desk.last.as_ref().is_some_and(|last| Arc::ptr_eq(&last.roster, roster));
        let own = {
            let idle = &mut self.state.enter().idle;
            idle.iter()
                .rev()
                .take(KEPT)
                .position(is_own)
                .and_then(|age| idle.remove(idle.len() - 1 - age))
        };
        own.unwrap_or_else(|| Desk {
            last: Some(Published { roster: roster.clone(), stamp: Stamp::default() }),
            ..self.take_any(runtime, reason())
        })
    }

    #[cold]
    fn take_any(&self, runtime: &Runtime, reason: Reason) -> Desk {
        let unread = self.state.enter().take_unread();
        let mut desk = unread.or_else(|| self.allocate(runtime).ok());
        if desk.is_none() {
            runtime.wait_until(reason, || {
                desk = self.state.enter().take_unread();
                desk.is_some()
            });
        }
        desk.expect("the wait has ended with a desk")
    }

    /// At the end of a collective.
    #[inline]
    pub fn give_back(&self, runtime: &Runtime, desk: Desk) {
        let mut state = self.state.enter();
        if state.idle.len() >= KEPT
            && let Some(spare) = state.take_unread()
        {
            runtime.node.arena().free(spare.memory.address(0));
        }
        state.idle.push_back(desk);
    }

    /// Private room for one reduction, which is shared in the same way.
    pub fn take_scratch(&self) -> Box<Scratch> {
        self.state.enter().scratches.pop().unwrap_or_default()
    }

    pub fn give_back_scratch(&self, scratch: Box<Scratch>) {
        self.state.enter().scratches.push(scratch);
    }

    /// Whether a reader may have yet to map a desk, which it can only while this process answers.
    pub fn are_read(&self) -> bool {
        !self.state.enter().idle.iter().all(Desk::is_unread)
    }
}
