//! A team is the ranks of a communicator that share a host. This module carries the steps of one of its channels in
//! shared memory.
//!
//! A member publishes only after it has finished reading all earlier steps, so a reader that sees a step also learns
//! that its writer has finished the earlier ones.

mod member;
mod mismatch;
mod publishing;
mod reading;
mod waiting;

use std::cell::{Cell, RefCell};
use std::task::{Context, Poll, ready};

use opal::communicator::Side;
use opal::process::ranks_on_node;
use schedules::{Cut, Delivery, Entry, Mode, Parts, Piece, Result, Split, Steps};
use shm::{PeerId, Source, Waiters, Words};

use crate::board::{Board, Roster, SLOTS, Stamp};
use crate::coll::Coll;
use crate::desks::Desk;
use crate::messages::{Messages, Reporter};
pub use member::Member;
use publishing::Slots;

/// What this rank writes to, and whom that may wake.
struct Own {
    board: Board,
    step_waiters: Waiters<Words>,
    finish_waiters: Waiters<Words>,
}

/// This rank's state in a team. Its methods name ranks by their index in `members`.
pub struct Team {
    pub coll: &'static Coll,
    members: Box<[Member]>,
    /// This rank's index in `members`.
    pub rank: usize,
    /// A copy of this rank's entry in `members`, which a short call reaches sooner.
    own: Own,
    mode: Mode,
    reporter: Reporter,
    /// The call that this rank is in.
    pub entry: Entry,
    /// The step that this rank is in.
    step: Stamp,
    slots: Slots,
    outcome: Cell<Result>,
    /// Another member is in a different call, so the rest of this collective neither publishes nor reads.
    has_stopped: Cell<bool>,
    /// The looks at the awaited board so far, for a schedule that is resumed.
    polls: Cell<u32>,
    roster: Roster,
    /// The desk that the current collective holds, from its first step that does not fit a slot until its end.
    desk: RefCell<Option<Box<Desk>>>,
    /// The current collective holds a desk, has published zero-copy or has failed. One flag for all lets a short call
    /// end after a single test.
    needs_cleanup: Cell<bool>,
    /// The current collective has published zero-copy, so it must not end before its readers have finished.
    has_zero_copy: Cell<bool>,
    /// The current step has something in some [`Member::copies`] or [`Member::migrant`].
    has_borrowed: Cell<bool>,
    /// The team includes all of the job's ranks on this host.
    has_whole_host: bool,
    /// The communicator has ranks on other hosts too.
    is_one_of_several: bool,
}

impl Team {
    /// The team that `messages` have formed, for a channel that waits in `mode`.
    pub fn new(
        coll: &'static Coll,
        members: Box<[Member]>,
        messages: &Messages,
        mode: Mode,
    ) -> Self {
        let rank = members
            .iter()
            .position(|member| member.peer == PeerId::OWN)
            .expect("this rank is missing from the team that it is forming");
        let own = &members[rank];
        Self {
            has_whole_host: members.len() == ranks_on_node(),
            is_one_of_several: members.len()
                < messages.reporter.communicator.members(Side::Local).len(),
            rank,
            roster: members.iter().map(|member| member.board.clone()).collect(),
            own: Own {
                board: own.board.clone(),
                step_waiters: own.step_waiters.clone(),
                finish_waiters: own.finish_waiters.clone(),
            },
            slots: Slots::new(members.len()),
            coll,
            members,
            mode,
            reporter: messages.reporter.clone(),
            entry: messages.entry,
            step: Stamp::default().next_collective(),
            outcome: Cell::new(Ok(())),
            has_stopped: Cell::new(false),
            polls: Cell::new(0),
            desk: RefCell::new(None),
            needs_cleanup: Cell::new(false),
            has_zero_copy: Cell::new(false),
            has_borrowed: Cell::new(false),
        }
    }

    /// Records a call on the board. Do this once for each MPI call, before its first step, even if that call takes
    /// several collectives of the team.
    #[inline(always)]
    pub fn begin(&mut self, entry: Entry) {
        self.entry = entry;
        self.board().note_call(entry.record);
    }

    pub fn board(&self) -> &Board {
        &self.own.board
    }

    /// Enters the step `stamp`, and wakes the writers that wait for this rank to finish reading earlier steps.
    #[inline(always)]
    fn go_to(&mut self, stamp: Stamp) {
        self.step = stamp;
        self.board().finish_before(stamp);
        self.coll.runtime.node.wake(&self.own.finish_waiters);
        if self.has_borrowed.get() {
            self.clear_step();
        }
    }

    /// Keeps the migratory buffers that the finished step has read, and drops its copies.
    #[inline(never)]
    fn clear_step(&mut self) {
        self.has_borrowed.set(false);
        for Member { copies, migrant, link, .. } in &mut self.members {
            *copies = Default::default();
            if let Some(position) = migrant.take()
                && let Some(buffers) = link.as_ref().and_then(|link| link.migratory())
            {
                buffers.keep(position);
            }
        }
    }

    /// Waits for the readers of zero-copy data, since the program may change its buffer once the call has ended, and
    /// gives the desk back to the pool.
    #[inline(never)]
    fn poll_cleanup(&mut self, task: &Context<'_>) -> Poll<Result> {
        if self.has_zero_copy.get() {
            for slot in 0..SLOTS {
                ready!(self.poll_readers(task, slot));
            }
        }
        if let Some(desk) = self.desk.take() {
            self.coll.desks.give_back(&self.coll.runtime, desk);
        }
        [&self.needs_cleanup, &self.has_zero_copy, &self.has_stopped]
            .iter()
            .for_each(|flag| flag.set(false));
        Poll::Ready(self.outcome.replace(Ok(())))
    }
}

impl Steps for Team {
    const IS_SHARED: bool = true;

    /// Chooses zero-copy if some part is long enough to gain by it, and all parts lie in the arena, where readers can
    /// map them.
    #[inline(always)]
    fn delivery_for(&self, parts: &(impl Parts + ?Sized)) -> Delivery {
        let is_mappable = |part| {
            parts.remaining(part) == 0
                || self.coll.runtime.node.arena().holds(parts.address(part), parts.remaining(part))
        };
        let is_long = (0..parts.count()).any(|part| policy::is_zero_copy(parts.remaining(part)));
        if is_long && (0..parts.count()).all(is_mappable) {
            Delivery::ZeroCopy
        } else {
            Delivery::Copy
        }
    }

    #[inline(always)]
    fn poll_publish(
        &self,
        task: &mut Context<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        parts: &mut (impl Parts + ?Sized),
        cut: Cut,
    ) -> Poll<()> {
        self.publish(task, readers, parts, cut)
    }

    /// A team of two has only one board to read, and gains nothing.
    #[inline(always)]
    fn prefetch(&self, writers: impl Iterator<Item = usize>) {
        if self.members.len() > 2 {
            writers.for_each(|writer| self.members[writer].board.prefetch(self.step));
        }
    }

    #[inline(always)]
    fn poll_arrival(&mut self, task: &mut Context<'_>, writer: usize, _: usize) -> Poll<()> {
        let member = &self.members[writer];
        if !member.board.has(self.step) {
            if !ready!(self.poll_step(task, writer)) {
                return Poll::Ready(());
            }
        } else if self.polls.take() == 0 && self.entry.kind.is_one_way() {
            self.read_ahead(member);
        }
        member.unfinished.set(self.step);
        if member.board.check(self.step) != self.entry.record.check() {
            self.stop_for(writer);
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn piece(&self, writer: usize, split: Split) -> Piece<'_> {
        if self.has_stopped.get() {
            Piece::EMPTY
        } else {
            self.read(writer, split).unwrap_or(Piece::EMPTY)
        }
    }

    #[inline(always)]
    fn prefers_messages<'a>(
        &self,
        longest: usize,
        blocks: impl Iterator<Item = Option<Source<'a>>>,
    ) -> bool {
        policy::may_announce(longest) && self.suit_single_copy(blocks)
    }

    fn note_length(&self, writer: usize, sent: usize, expected: usize) {
        self.report_length(writer, sent, expected);
    }

    #[inline(always)]
    fn next_step(&mut self) {
        if self.mode == Mode::Resumed {
            self.coll
                .engine
                .note_step(self.needs_cleanup.get() && !self.coll.runtime.takes_turns_with_ranks());
        }
        self.go_to(self.step.next_step());
    }

    /// All members jump to the first stamp of the next collective.
    #[inline(always)]
    fn leave(&mut self) {
        let next = self.step.next_collective();
        if self.is_known_free(next.slot()) {
            self.board().prepare(next);
        }
        self.go_to(next);
    }

    #[inline(always)]
    fn poll_outcome(&mut self, task: &mut Context<'_>) -> Poll<Result> {
        if self.needs_cleanup.get() { self.poll_cleanup(task) } else { Poll::Ready(Ok(())) }
    }
}

impl Drop for Team {
    /// The board is only retired, since the other members may still be reading it.
    fn drop(&mut self) {
        self.coll.retired.add(self);
    }
}
