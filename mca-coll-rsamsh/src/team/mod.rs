//! The ranks of a communicator that share memory, and the steps of which all their collectives are made.
//!
//! In a step a rank may publish once, and read what others publish in it. It publishes only when it has read all
//! that it will of earlier steps. So it waits only for those that are behind it, and a stamp that is seen also says
//! how far its writer has finished.

mod mismatch;
mod reading;
mod waiting;

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::ffi::c_int;
use std::sync::Arc;

use opal::process::ranks_on_node;
use opal_sys::RSAMSH_ERR_TRUNCATE;
use runtime::Runtime;
use shm::{Link, PeerId, Region, Waiters, Words};

use crate::board::{self, Board, Header, Published, Roster, SLOTS, Stamp};
use crate::call::{Call, History, Kind};
use crate::desks::{Desk, Desks};
use crate::parts::Parts;
use crate::tree::Tree;

/// It fails with an error of MPI's.
pub type Result<T = ()> = std::result::Result<T, c_int>;

/// The ranks gave lengths that do not fit each other.
pub const MISMATCH: c_int = RSAMSH_ERR_TRUNCATE;

/// Who may read a step.
#[derive(Clone, Copy)]
pub enum Readers {
    One(usize),
    Neighbours,
    All,
}

pub struct Member {
    /// Its rank in the communicator.
    pub rank: usize,
    pub peer: PeerId,
    /// The own rank has none.
    pub link: Option<Arc<Link>>,
    pub board: Board,
    /// The segment in which one of its desks was first found, and where that starts in its address space.
    pub desk_segment: OnceCell<(u64, Region)>,
    /// Those who sleep until it publishes a step.
    pub step_waiters: Waiters<Words>,
    /// Those who sleep until it finishes one.
    pub finish_waiters: Waiters<Words>,
    /// It is known to read no earlier step.
    pub unfinished: Cell<Stamp>,
}

pub struct Team {
    pub runtime: &'static Runtime,
    pub members: Box<[Member]>,
    pub rank: usize,
    pub tree: Arc<Tree>,
    /// The other ranks that read what this one publishes for the tree.
    neighbours: Box<[usize]>,
    /// That of the communicator.
    context: u16,
    step: Cell<Stamp>,
    /// What each slot of the own board holds.
    slots: [Cell<Option<(Stamp, Readers)>>; SLOTS],
    kind: Cell<Kind>,
    history: Cell<History>,
    /// The number of the last call whose mismatch has been told of.
    reported: Cell<u64>,
    pub desks: &'static Desks,
    roster: Roster,
    /// From the first step of a collective that needs one to its end.
    desk: RefCell<Option<Box<Desk>>>,
    /// This collective has a desk, or has lent something.
    has_loose_ends: Cell<bool>,
    has_lent: Cell<bool>,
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
        let rank =
            members.iter().position(|member| member.peer == PeerId::OWN).expect("it is a member");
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
            kind: Cell::new(Kind::Barrier),
            history: Cell::default(),
            reported: Cell::new(0),
            desks,
            desk: RefCell::new(None),
            has_loose_ends: Cell::new(false),
            has_lent: Cell::new(false),
        }
    }

    /// Comes before the first step of each call of the program's.
    #[inline(always)]
    pub fn begin(&self, call: Call) {
        let (history, record) = self.history.get().after(call);
        self.kind.set(call.kind);
        self.history.set(history);
        self.board().note_call(history.number, record);
    }

    #[inline(always)]
    pub fn board(&self) -> &Board {
        &self.members[self.rank].board
    }

    /// The other ranks, starting with the next, so that not all read the same one first.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.members.len()).chain(0..self.rank)
    }

    #[inline(always)]
    fn has_finished(&self, rank: usize, stamp: Stamp) -> bool {
        let Member { board, unfinished, .. } = &self.members[rank];
        unfinished.get().is_after(stamp)
            || board
                .unfinished()
                .inspect(|now| unfinished.set(*now))
                .is_none_or(|now| now.is_after(stamp))
    }

    /// A rank that may still read what the slot holds, and the step that that is.
    #[inline(always)]
    fn reader_of(&self, slot: usize) -> Option<(usize, Stamp)> {
        let (stamp, readers) = self.slots[slot].get()?;
        let is_behind = |rank: &usize| !self.has_finished(*rank, stamp);
        let rank = match readers {
            Readers::One(rank) => Some(rank).filter(|rank| *rank != self.rank && is_behind(rank)),
            Readers::Neighbours => self.neighbours.iter().copied().find(is_behind),
            Readers::All => self.others().find(is_behind),
        };
        Some((rank?, stamp))
    }

    /// The last step on the own board, which the others may still read once the team has gone.
    pub fn last_published(&self) -> Published {
        let stamps = self.slots.iter().filter_map(|slot| Some(slot.get()?.0));
        let stamp = stamps.reduce(|last, stamp| if stamp.is_after(last) { stamp } else { last });
        Published { roster: self.roster.clone(), stamp: stamp.unwrap_or_default() }
    }

    /// Whether readers had better copy these from where they lie.
    #[inline(always)]
    pub fn would_lend(&self, parts: &(impl Parts + ?Sized)) -> bool {
        let is_mappable = |part| {
            parts.left(part) == 0
                || self.runtime.node.arena().holds(parts.address(part), parts.left(part))
        };
        (0..parts.count()).any(|part| policy::is_zero_copy(parts.left(part)))
            && (0..parts.count()).all(is_mappable)
    }

    /// Whether the reader that is likely to be farthest shares no cache with this rank.
    #[inline(never)]
    fn are_far(&self, readers: Readers) -> bool {
        let ranks = self.members.len();
        let reader = match readers {
            Readers::One(rank) => Some(rank),
            Readers::Neighbours => self.neighbours.last().copied(),
            Readers::All => Some((self.rank + ranks / 2) % ranks),
        };
        let Member { board, unfinished, link, .. } = &self.members[reader.unwrap_or(self.rank)];
        link.as_ref().is_some_and(|link| {
            let load =
                || board.unfinished().is_some_and(|now| now.is_after(unfinished.replace(now)));
            link.distance.sample_if_due(load);
            link.distance.is_far()
        })
    }

    /// Publishes the next bytes of each part, up to `most`. What is lent must not change before the collective's end.
    #[inline(always)]
    pub fn publish(
        &self,
        readers: Readers,
        parts: &mut (impl Parts + ?Sized),
        most: usize,
        is_lent: bool,
    ) {
        let (stamp, count) = (self.step.get(), parts.count());
        let left = (0..count).map(|part| parts.left(part)).max().unwrap_or(0);
        let is_uneven = (0..count).any(|part| parts.left(part) != left);
        let header = Header {
            left,
            piece: left.min(most),
            is_uneven,
            is_lent,
            check: self.history.get().check,
        };
        let is_uncached = !is_lent && policy::is_uncached(header.piece, || self.are_far(readers));
        if self.reader_of(stamp.slot()).is_some() {
            self.wait_for_readers(stamp.slot());
        }
        let len = header.offset(count, count);
        let mut desk = (!board::is_inline(header, len)).then(|| self.desk());
        self.board().publish(
            stamp,
            header,
            len,
            desk.as_mut().map(|desk| desk.room(stamp, len)),
            #[inline(always)]
            |mut room| {
                for part in 0..count {
                    let (left, start) = (parts.left(part), header.offset(part, count));
                    if is_uneven {
                        room.slice(part * size_of::<usize>()..start).put_value(&left);
                    }
                    if is_lent {
                        room.slice(start..room.len()).put_value(&parts.address(part));
                        parts.skip(part, left.min(header.piece));
                    } else if is_uncached {
                        parts
                            .pack_uncached(part, room.slice(start..start + left.min(header.piece)));
                    } else {
                        parts.pack(part, room.slice(start..start + left.min(header.piece)));
                    }
                }
            },
        );
        self.slots[stamp.slot()].set(Some((stamp, readers)));
        // Programs repeat their calls, and the next may come too soon to gain.
        desk.inspect(|desk| desk.prepare(stamp.next_collective().next_collective(), len));
        if is_lent {
            self.has_lent.set(true);
            self.has_loose_ends.set(true);
        }
        self.runtime.node.wake(&self.members[self.rank].step_waiters);
    }

    #[inline(always)]
    fn desk(&self) -> RefMut<'_, Desk> {
        self.has_loose_ends.set(true);
        let take = || self.desks.take(self.runtime, &self.roster, || self.reason(None));
        RefMut::map(self.desk.borrow_mut(), |desk| &mut **desk.get_or_insert_with(take))
    }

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

    /// Ends a collective, however many steps this rank has had in it.
    #[inline(always)]
    pub fn end<T>(&self, outcome: T) -> T {
        let next = self.step.get().next_collective();
        self.board().prepare(next);
        self.go_to(next);
        if self.has_loose_ends.replace(false) {
            self.tie_up();
        }
        outcome
    }

    #[inline(never)]
    fn tie_up(&self) {
        if self.has_lent.replace(false) {
            (0..SLOTS).for_each(|slot| self.wait_for_readers(slot));
        }
        if let Some(desk) = self.desk.take() {
            self.desks.give_back(self.runtime, desk);
        }
    }
}
