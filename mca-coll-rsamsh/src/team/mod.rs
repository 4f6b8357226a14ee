//! A team is the ranks of a communicator that share a host. This module has the steps from which all of a team's
//! collectives are built.
//!
//! In each step a rank may publish once, and may read what the others publish in that step. It publishes only after it
//! has finished reading all earlier steps. A writer therefore waits only for ranks that are behind it, and a reader
//! that sees a step also learns that its writer has finished the earlier ones.

mod member;
mod mismatch;
mod publishing;
mod reading;
mod waiting;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use opal::process::ranks_on_node;
use runtime::Runtime;
use shm::PeerId;

use crate::board::{Board, Roster, SLOTS, Stamp};
use crate::call::{Call, CallKind, History};
use crate::desks::{Desk, Desks};
use crate::tree::Tree;
pub use member::Member;

/// The members that may read a step. The writer waits for them before it reuses the step's slot.
#[derive(Clone, Copy)]
pub enum Readers {
    One(usize),
    /// The writer's children in the tree, and its parent or else the other roots.
    Neighbours,
    All,
}

/// Whether the readers of a step all read the same piece. Writer and reader both know this from the collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    OneForAll,
    /// The step has a piece for each member but the writer, in rank order.
    OnePerReader,
}

/// How the pieces of a step reach their readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// The writer copies the pieces to its board or to a desk.
    Copy,
    /// The writer publishes only their addresses, and readers copy from the writer's own buffer.
    ZeroCopy,
}

/// This rank's state for the collectives of one communicator on one host. Its methods name ranks by their index in
/// `members`.
pub struct Team {
    pub runtime: &'static Runtime,
    pub members: Box<[Member]>,
    /// This rank's index in `members`.
    pub rank: usize,
    pub tree: Arc<Tree>,
    /// The members that [`Readers::Neighbours`] stands for.
    neighbours: Box<[usize]>,
    /// The communicator's context ID, which names it in error messages and in the reason for a wait.
    context: u16,
    /// The step that this rank is in.
    step: Cell<Stamp>,
    /// The step in each slot of this rank's board and its readers, who must finish before the slot is reused.
    slots: [Cell<Option<(Stamp, Readers)>>; SLOTS],
    kind: Cell<CallKind>,
    history: Cell<History>,
    /// The number of the last call for which a mismatch was printed, so that no call prints two.
    reported: Cell<u64>,
    pub desks: &'static Desks,
    roster: Roster,
    /// The desk that the current collective holds, from its first step that does not fit a slot until [`Self::end`].
    desk: RefCell<Option<Box<Desk>>>,
    /// The current collective holds a desk or has published zero-copy. One flag for both lets a short call end after a
    /// single test.
    needs_cleanup: Cell<bool>,
    /// The current collective has published zero-copy, so it must not return before its readers have finished.
    has_zero_copy: Cell<bool>,
    /// The team includes all of the job's ranks on this host.
    has_whole_host: bool,
}

impl Team {
    pub fn new(
        runtime: &'static Runtime,
        desks: &'static Desks,
        context: u16,
        members: Box<[Member]>,
        tree: Arc<Tree>,
    ) -> Self {
        let rank = members
            .iter()
            .position(|member| member.peer == PeerId::OWN)
            .expect("this rank is missing from the team that it is forming");
        Self {
            has_whole_host: members.len() == ranks_on_node(),
            rank,
            neighbours: tree.neighbours(rank).filter(|other| *other != rank).collect(),
            roster: members.iter().map(|member| member.board.clone()).collect(),
            runtime,
            members,
            tree,
            context,
            step: Cell::new(Stamp::default().next_collective()),
            slots: Default::default(),
            kind: Cell::new(CallKind::Barrier),
            history: Cell::default(),
            reported: Cell::new(0),
            desks,
            desk: RefCell::new(None),
            needs_cleanup: Cell::new(false),
            has_zero_copy: Cell::new(false),
        }
    }

    /// Adds `call` to the history and records it on the board. Call this once for each MPI call, before its first step,
    /// even if that call takes several collectives of the team.
    #[inline(always)]
    pub fn begin(&self, call: Call) {
        let (history, record) = self.history.get().after(call);
        self.kind.set(call.kind);
        self.history.set(history);
        self.board().note_call(history.number, record);
    }

    pub fn board(&self) -> &Board {
        &self.members[self.rank].board
    }

    /// The indices of the other members, starting after this rank, so that the ranks do not all read the same board
    /// first.
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.members.len()).chain(0..self.rank)
    }

    /// Enters the step `stamp`, and wakes the writers that wait for this rank to finish reading earlier steps.
    #[inline(always)]
    fn go_to(&self, stamp: Stamp) {
        self.step.set(stamp);
        self.board().finish_before(stamp);
        self.runtime.node.wake(&self.members[self.rank].finish_waiters);
    }

    #[inline(always)]
    pub fn next_step(&self) {
        self.go_to(self.step.get().next_step());
    }

    /// Ends the current collective and passes `outcome` through. Ranks may have taken different numbers of steps, so
    /// all jump to the first stamp of the next collective.
    #[inline(always)]
    pub fn end<T>(&self, outcome: T) -> T {
        let next = self.step.get().next_collective();
        self.board().prepare(next);
        self.go_to(next);
        if self.needs_cleanup.replace(false) {
            self.clean_up();
        }
        outcome
    }

    /// Waits for the readers of zero-copy data, since the program may change its buffer once the call returns, and
    /// gives the desk back to the pool.
    #[inline(never)]
    fn clean_up(&self) {
        if self.has_zero_copy.replace(false) {
            (0..SLOTS).for_each(|slot| self.wait_for_readers(slot));
        }
        if let Some(desk) = self.desk.take() {
            self.desks.give_back(self.runtime, desk);
        }
    }
}
