//! The ranks of a communicator that share memory, and the steps of which all their collectives are made.
//!
//! In a step a rank may publish once, and read what others publish in it. It publishes only when it has read all
//! that it will of earlier steps. So it waits only for those that are behind it, and a stamp that is seen also says
//! how far its writer has finished.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Instant;

use config::Counter;
use engine::Chunks;
use opal::process::ranks_on_node;
use opal_sys::RSAMSH_ERR_TRUNCATE;
use runtime::{COUNTS, Runtime};
use shm::{Cores, Distance, Link, PeerId, Place, Source, UNCACHED_MIN};

use crate::board::{Awaited, Board, Header, SLOTS, Stamp};
use crate::parts::Parts;
use crate::tree::Tree;
use crate::unmapped;

/// A reader looks at a stamp so often for each poll of the lanes.
const LOOKS_PER_POLL: u32 = 8;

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
    pub peer: PeerId,
    /// The own rank has none.
    pub link: Option<Arc<Link>>,
    pub board: Board,
    pub identity: u64,
    /// It is known to read no earlier step.
    pub unfinished: Cell<Stamp>,
    pub distance: Cell<Distance>,
}

pub struct Team {
    pub runtime: &'static Runtime,
    pub members: Box<[Member]>,
    pub rank: usize,
    pub tree: Tree,
    step: Cell<Stamp>,
    /// What each slot of the own board holds.
    slots: [Cell<Option<(Stamp, Readers)>>; SLOTS],
    has_lent: Cell<bool>,
    has_whole_host: bool,
}

impl Team {
    pub fn new(runtime: &'static Runtime, members: Box<[Member]>, rank: usize, tree: Tree) -> Self {
        let step = Cell::new(Stamp::default().next_collective());
        Self {
            has_whole_host: members.len() == ranks_on_node(),
            runtime,
            members,
            rank,
            tree,
            step,
            slots: Default::default(),
            has_lent: Cell::new(false),
        }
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
        let Member { board, identity, unfinished, .. } = &self.members[rank];
        rank == self.rank
            || unfinished.get().is_after(stamp)
            || board
                .unfinished(*identity)
                .inspect(|now| unfinished.set(*now))
                .is_none_or(|now| now.is_after(stamp))
    }

    /// A rank that may still read what the slot holds, and the step that that is.
    #[inline(always)]
    fn reader_of(&self, slot: usize) -> Option<(usize, Stamp)> {
        let (stamp, readers) = self.slots[slot].get()?;
        let is_behind = |rank: &usize| !self.has_finished(*rank, stamp);
        let rank = match readers {
            Readers::One(rank) => Some(rank).filter(is_behind),
            Readers::Neighbours => self.tree.neighbours(self.rank).find(is_behind),
            Readers::All => self.others().find(is_behind),
        };
        Some((rank?, stamp))
    }

    /// Whether nobody reads the own board any more.
    pub fn is_unread(&self) -> bool {
        (0..SLOTS).all(|slot| self.reader_of(slot).is_none())
    }

    #[inline(never)]
    fn wait_for_readers(&self, slot: usize) {
        while let Some((rank, stamp)) = self.reader_of(slot) {
            self.wait(&self.members[rank].board, Awaited::Finish, || {
                self.has_finished(rank, stamp)
            });
        }
    }

    /// Whether readers had better copy these from where they lie.
    #[inline(always)]
    pub fn would_lend(&self, parts: &(impl Parts + ?Sized)) -> bool {
        let is_mappable = |part| {
            parts.left(part) == 0
                || self.runtime.node.arena().holds(parts.address(part), parts.left(part))
        };
        (0..parts.count()).any(|part| Chunks::is_worth_lending(parts.left(part)))
            && (0..parts.count()).all(is_mappable)
    }

    /// Whether the reader that is likely to be farthest shares no cache with this rank.
    #[inline(never)]
    fn are_far(&self, readers: Readers) -> bool {
        let ranks = self.members.len();
        let reader = match readers {
            Readers::One(rank) => Some(rank),
            Readers::Neighbours => {
                self.tree.neighbours(self.rank).filter(|rank| *rank != self.rank).last()
            }
            Readers::All => Some((self.rank + ranks / 2) % ranks),
        };
        let Member { board, identity, unfinished, distance: verdict, .. } =
            &self.members[reader.unwrap_or(self.rank)];
        let mut distance = verdict.get();
        let is_far = distance.is_far_by(|| {
            board.unfinished(*identity).is_some_and(|now| now.is_after(unfinished.replace(now)))
        });
        verdict.set(distance);
        is_far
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
        let header = Header { left, piece: left.min(most), is_uneven, is_lent };
        let is_uncached = header.piece >= UNCACHED_MIN && !is_lent && self.are_far(readers);
        if self.reader_of(stamp.slot()).is_some() {
            self.wait_for_readers(stamp.slot());
        }
        self.board().publish(
            stamp,
            header,
            count,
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
        self.has_lent.set(self.has_lent.get() | is_lent);
        self.announce(Awaited::Step);
    }

    #[inline(always)]
    fn announce(&self, event: Awaited) {
        if self.board().has_sleepers(event) {
            self.wake(event);
        }
    }

    #[cold]
    fn wake(&self, event: Awaited) {
        let sleepers = self.others().filter(|rank| self.board().is_enlisted(*rank, event));
        sleepers.flat_map(|rank| &self.members[rank].link).for_each(|link| link.wake());
    }

    /// Starts to fetch this step of several ranks at once.
    #[inline(always)]
    pub fn prefetch(&self, ranks: impl Iterator<Item = usize>) {
        if self.members.len() > 2 {
            ranks.for_each(|rank| self.members[rank].board.prefetch(self.step.get()));
        }
    }

    #[inline(never)]
    fn wait_for_step(&self, board: &Board) {
        let stamp = self.step.get();
        self.wait(board, Awaited::Step, || board.has(stamp));
    }

    /// Waits for a condition that changes with such events of the owner of `board`.
    #[inline(always)]
    fn wait(&self, board: &Board, event: Awaited, is_done: impl Fn() -> bool) {
        if self.runtime.takes_turns_with_ranks() && self.keep_core(&is_done) {
            return;
        }
        if !self.runtime.wait_awake(|| (0..LOOKS_PER_POLL).any(|_| is_done())) {
            board.enlisted(self.rank, event, || self.runtime.wait_until(is_done));
        }
    }

    /// The last rank of a core to reach a step could only yield to ranks that wait too, and would then have to wait for
    /// all their turns. So it spins for a while. Returns whether `is_done`.
    #[inline(never)]
    fn keep_core(&self, is_done: &dyn Fn() -> bool) -> bool {
        let (stamp, core) = (self.step.get(), Cores::current());
        self.board().note_wait(stamp, core);
        if !self.has_whole_host
            || self.others().any(|rank| self.members[rank].board.may_need(core, stamp))
        {
            return false;
        }
        let began = Instant::now();
        while began.elapsed() < self.runtime.settings.yield_after {
            if is_done() {
                return true;
            }
        }
        false
    }

    /// Runs `with` on the piece that `from` publishes in this step, for all or else for this rank alone, and on how
    /// many bytes will follow.
    #[inline(always)]
    pub fn read<T>(
        &self,
        from: usize,
        is_personal: bool,
        with: impl FnOnce(Source<'_>, usize) -> T,
    ) -> Result<T> {
        let (member, stamp) = (&self.members[from], self.step.get());
        if !member.board.has(stamp) {
            self.wait_for_step(&member.board);
        }
        member.unfinished.set(stamp);
        let (part, parts) = if is_personal {
            (self.rank - usize::from(self.rank > from), self.members.len() - 1)
        } else {
            (0, 1)
        };
        let (header, bytes) = member.board.read(stamp, parts).ok_or(MISMATCH)?;
        let word = |at: usize| {
            bytes.get(at..bytes.len()).and_then(|mut rest| rest.take::<usize>()).ok_or(MISMATCH)
        };
        let (left, start) = (
            if header.is_uneven { word(part * size_of::<usize>())? } else { header.left },
            header.offset(part, parts),
        );
        let len = left.min(header.piece);
        let copy;
        let piece = match (header.is_lent && len > 0).then(|| word(start)).transpose()? {
            None => bytes.get(start..start + len).ok_or(MISMATCH)?,
            Some(address) => match self.borrow(member, address as u64, len) {
                Some(piece) => piece,
                None => {
                    copy = unmapped::fetch(self.runtime, member.peer, address as u64, len);
                    copy.as_slice().into()
                }
            },
        };
        Ok(with(piece, left - len))
    }

    #[inline(never)]
    fn borrow<'a>(&self, lender: &'a Member, address: u64, len: usize) -> Option<Source<'a>> {
        let Place::Mapped(segment, offset) = self.runtime.find(lender.link.as_ref()?, address, len)
        else {
            return None;
        };
        COUNTS.add(Counter::MappedCopies, 1);
        segment.source(offset, len)
    }

    #[inline(always)]
    fn go_to(&self, stamp: Stamp) {
        self.step.set(stamp);
        self.board().finish_before(stamp);
        self.announce(Awaited::Finish);
    }

    #[inline(always)]
    pub fn next_step(&self) {
        self.go_to(self.step.get().next_step());
    }

    /// Ends a collective, however many steps this rank has had in it.
    #[inline(always)]
    pub fn end<T>(&self, outcome: T) -> T {
        self.go_to(self.step.get().next_collective());
        if self.has_lent.replace(false) {
            (0..SLOTS).for_each(|slot| self.wait_for_readers(slot));
        }
        outcome
    }
}
