//! The buffers for pieces that do not fit a board. All teams of a process share a few, so memory grows with the
//! collectives that are under way, and not with the communicators that exist.

use std::collections::VecDeque;
use std::sync::Arc;

use policy::tuning;
use runtime::{OptionalLock, Reason, Runtime};
use shm::{Region, Sink, User};

use crate::board::{self, Published, Roster, SLOTS, Stamp};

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
        self.last.iter_mut().for_each(|last| last.stamp = stamp);
        self.buffer(stamp, len)
    }

    /// Takes the lines for `len` bytes of a later step back from their last readers' caches, while this rank would only
    /// wait. That step can then be shown without waiting for them.
    #[inline(always)]
    pub fn prepare(&self, stamp: Stamp, len: usize) {
        if len <= tuning::DESK_PREPARED_MAX {
            shm::for_lines(self.buffer(stamp, len).as_source(), shm::prefetch_to_write);
        }
    }

    #[inline(always)]
    fn buffer(&self, stamp: Stamp, len: usize) -> Sink<'_> {
        let buffer_len = self.memory.len() / SLOTS;
        assert!(len <= buffer_len, "the pieces of a step fit a desk");
        self.memory.sink(stamp.slot() * buffer_len, len)
    }

    #[inline(always)]
    fn was_used_by(&self, roster: &Roster) -> bool {
        self.last.as_ref().is_some_and(|last| Arc::ptr_eq(&last.roster, roster))
    }

    fn is_unread(&self) -> bool {
        self.last.as_ref().is_none_or(Published::is_unread)
    }
}

#[derive(Default)]
struct State {
    /// The idle one that was used last. It is apart, since it is nearly always the next.
    latest: Option<Box<Desk>>,
    /// The others, from the oldest on.
    idle: VecDeque<Box<Desk>>,
    has_any: bool,
    #[allow(clippy::vec_box, reason = "a box is quicker to take and give back")]
    scratches: Vec<Box<Scratch>>,
}

impl State {
    /// One of the oldest, if nobody reads it. Those that are still read go to the back.
    fn take_unread(&mut self) -> Option<Box<Desk>> {
        self.idle.extend(self.latest.take());
        for _ in 0..self.idle.len().min(tuning::IDLE_DESKS) {
            if self.idle[0].is_unread() {
                return self.idle.pop_front();
            }
            self.idle.rotate_left(1);
        }
        None
    }

    /// Empties the place of the latest, and frees one if there are too many.
    #[inline(never)]
    fn make_room(&mut self, runtime: &Runtime) {
        self.idle.extend(self.latest.take());
        if self.idle.len() >= tuning::IDLE_DESKS
            && let Some(spare) = self.take_unread()
        {
            runtime.node.arena().free(spare.memory.address(0));
        }
    }
}

pub struct Desks {
    /// No team has more.
    ranks: usize,
    state: OptionalLock<State>,
}

impl Desks {
    pub fn new(runtime: &Runtime, ranks: usize) -> Self {
        Self { ranks, state: OptionalLock::new(runtime.threading, State::default()) }
    }

    fn allocate(&self, runtime: &Runtime) -> Result<Box<Desk>, shm::Error> {
        let memory = runtime.node.arena().allocate(
            User::Transport,
            SLOTS * board::buffer_len(self.ranks),
            1,
        )?;
        Ok(Box::new(Desk { memory, last: None }))
    }

    /// Makes sure that there is a desk, so that no collective can fail for want of one. Returns whether it suits a team
    /// of so many ranks.
    pub fn reserve(&self, runtime: &Runtime, ranks: usize) -> Result<bool, shm::Error> {
        let mut state = self.state.lock();
        if !state.has_any {
            state.idle.push_back(self.allocate(runtime)?);
            state.has_any = true;
        }
        Ok(board::buffer_len(ranks) <= board::buffer_len(self.ranks))
    }

    /// A desk for a team. Its own last one will do while that is still read, since its slots guard the buffers.
    #[inline(always)]
    pub fn take(
        &self,
        runtime: &Runtime,
        roster: &Roster,
        reason: impl FnOnce() -> Reason,
    ) -> Box<Desk> {
        let latest = self.state.lock().latest.take_if(|desk| desk.was_used_by(roster));
        latest.unwrap_or_else(|| self.take_another(runtime, roster, reason()))
    }

    #[inline(never)]
    fn take_another(&self, runtime: &Runtime, roster: &Roster, reason: Reason) -> Box<Desk> {
        let mut state = self.state.lock();
        let mut recent = (0..state.idle.len()).rev().take(tuning::IDLE_DESKS);
        if let Some(own) = recent
            .find(|at| state.idle[*at].was_used_by(roster))
            .and_then(|at| state.idle.remove(at))
        {
            return own;
        }
        let mut desk = state.take_unread();
        drop(state);
        desk = desk.or_else(|| self.allocate(runtime).ok());
        if desk.is_none() {
            runtime.wait_until(reason, || {
                desk = self.state.lock().take_unread();
                desk.is_some()
            });
        }
        let mut desk = desk.expect("the wait has ended with a desk");
        desk.last = Some(Published { roster: roster.clone(), stamp: Stamp::default() });
        desk
    }

    /// At the end of a collective.
    #[inline(always)]
    pub fn give_back(&self, runtime: &Runtime, desk: Box<Desk>) {
        let mut state = self.state.lock();
        if state.latest.is_some() || state.idle.len() >= tuning::IDLE_DESKS {
            state.make_room(runtime);
        }
        state.latest = Some(desk);
    }

    /// Private room for one reduction, which is shared in the same way.
    pub fn take_scratch(&self) -> Box<Scratch> {
        self.state.lock().scratches.pop().unwrap_or_default()
    }

    pub fn give_back_scratch(&self, scratch: Box<Scratch>) {
        self.state.lock().scratches.push(scratch);
    }

    /// Whether a reader may have yet to map a desk, which it can only while this process answers.
    pub fn are_read(&self) -> bool {
        let state = self.state.lock();
        !state.idle.iter().chain(&state.latest).all(|desk| desk.is_unread())
    }
}
