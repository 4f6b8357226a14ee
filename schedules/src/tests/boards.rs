//! A stand-in for a team's shared memory. It has the real one's limits, checks that the schedules keep the rules of
//! steps, and counts what lies on the longest path.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use shm::Source;

use super::scheduler::World;
use crate::{Cut, Delivery, Parts, Piece, Result, STEPS_AHEAD, Shape, Split, Steps, step_capacity};

/// What has had to happen one after another, for a rank to get where it is. The two counts are of separate paths.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Publishing a step counts as one transfer of a cache line, and reading one as another.
    pub transfers: usize,
    /// The bytes copied into shared memory, and those read from it.
    pub bytes: usize,
}

impl Cost {
    pub fn max(self, other: Self) -> Self {
        Self { transfers: self.transfers.max(other.transfers), bytes: self.bytes.max(other.bytes) }
    }
}

/// The number of a collective, and that of a step in it.
type Stamp = (usize, usize);

struct Step {
    stamp: Stamp,
    readers: Vec<usize>,
    split: Split,
    /// Each part's piece, which lies in `_copies` or in the writer's buffer.
    pieces: Vec<Piece<'static>>,
    _copies: Vec<Vec<u8>>,
    cost: Cost,
}

/// What one rank shows to its team.
#[derive(Default)]
pub struct Board {
    stamp: Cell<Stamp>,
    slots: RefCell<[Option<Rc<Step>>; STEPS_AHEAD]>,
    pub cost: Cell<Cost>,
}

pub struct Boards<'a> {
    world: &'a World,
    team: &'a Shape,
    arrived: BTreeMap<usize, Rc<Step>>,
    has_zero_copy: Cell<bool>,
}

fn slot((collective, step): Stamp) -> usize {
    (3 * collective + step) % STEPS_AHEAD
}

impl<'a> Boards<'a> {
    pub fn new(world: &'a World, team: &'a Shape) -> Self {
        Self { world, team, arrived: BTreeMap::new(), has_zero_copy: Cell::new(false) }
    }

    fn board(&self, member: usize) -> &'a Board {
        &self.world.boards[self.team.ranks[member]]
    }

    fn own(&self) -> &'a Board {
        self.board(self.team.own)
    }

    fn is_read(&self, step: &Option<Rc<Step>>) -> bool {
        step.iter().all(|step| {
            step.readers.iter().all(|reader| self.board(*reader).stamp.get() > step.stamp)
        })
    }

    fn go_to(&mut self, stamp: Stamp) {
        self.own().stamp.set(stamp);
        self.arrived.clear();
    }
}

impl Steps for Boards<'_> {
    const IS_SHARED: bool = true;

    fn delivery_for(&self, parts: &(impl Parts + ?Sized)) -> Delivery {
        let is_contiguous = (0..parts.count()).all(|part| parts.address(part) != 0);
        if is_contiguous && self.world.chance(3) { Delivery::ZeroCopy } else { Delivery::Copy }
    }

    fn poll_publish(
        &self,
        _: &mut Context<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        parts: &mut (impl Parts + ?Sized),
        cut: Cut,
    ) -> Poll<()> {
        let (stamp, mut cost, mut copies) =
            (self.own().stamp.get(), self.own().cost.get(), Vec::new());
        let old = self.own().slots.borrow()[slot(stamp)].clone();
        assert!(old.iter().all(|old| old.stamp < stamp), "a step was published twice");
        ready!(self.world.pass(self.is_read(&old)));
        let take = |part| {
            let len = parts.remaining(part).min(cut.max_piece);
            let (following, mut address) =
                (parts.remaining(part) - len, parts.address(part) as *const u8);
            if cut.delivery == Delivery::ZeroCopy {
                parts.skip(part, len);
                self.has_zero_copy.set(true);
            } else {
                let mut copy = vec![0; len];
                parts.pack(part, copy.as_mut_slice().into());
                (address, cost.bytes) = (copy.as_ptr(), cost.bytes + len);
                copies.push(copy);
            }
            // SAFETY: the step keeps its copies, and a writer does not end before its zero-copy steps have been read.
            Piece { bytes: unsafe { Source::from_raw(address, len) }, following }
        };
        let pieces = Vec::from_iter(
            (0..if cut.split == Split::OneForAll { 1 } else { self.team.size() - 1 }).map(take),
        );
        let longest = pieces.iter().map(|piece| piece.bytes.len()).max().unwrap_or(0);
        assert!(longest * pieces.len() <= step_capacity(self.team.size()), "a step is too long");
        cost.transfers += 1;
        self.own().cost.set(cost);
        let step = Step {
            stamp,
            readers: readers.collect(),
            split: cut.split,
            pieces,
            _copies: copies,
            cost,
        };
        self.own().slots.borrow_mut()[slot(stamp)] = Some(Rc::new(step));
        Poll::Ready(())
    }

    fn prefetch(&self, _: impl Iterator<Item = usize>) {}

    fn poll_arrival(&mut self, _: &mut Context<'_>, writer: usize, _: usize) -> Poll<()> {
        let stamp = self.own().stamp.get();
        let step = self.board(writer).slots.borrow()[slot(stamp)]
            .clone()
            .filter(|step| step.stamp == stamp);
        ready!(self.world.pass(step.is_some()));
        let step = step.unwrap();
        assert!(
            step.readers.contains(&self.team.own),
            "a step was read by a member that it was not for"
        );
        let cost = self.own().cost.get().max(step.cost);
        self.own().cost.set(Cost { transfers: cost.transfers + 1, ..cost });
        self.arrived.insert(writer, step);
        Poll::Ready(())
    }

    fn piece(&self, writer: usize, split: Split) -> Piece<'_> {
        let (step, own) = (&self.arrived[&writer], self.team.own);
        assert!(step.split == split);
        let piece = step.pieces
            [if split == Split::OneForAll { 0 } else { own - usize::from(own > writer) }];
        self.own().cost.update(|cost| Cost { bytes: cost.bytes + piece.bytes.len(), ..cost });
        piece
    }

    /// Lengths are random, so about a third of the writers announce.
    fn prefers_messages<'b>(
        &self,
        longest: usize,
        _: impl Iterator<Item = Option<Source<'b>>>,
    ) -> bool {
        longest.is_multiple_of(3)
    }

    fn note_length(&self, writer: usize, sent: usize, expected: usize) {
        panic!(
            "member {writer} has {sent} bytes for member {}, which expects {expected}",
            self.team.own
        );
    }

    fn next_step(&mut self) {
        let (collective, step) = self.own().stamp.get();
        self.go_to((collective, step + 1));
    }

    fn leave(&mut self) {
        self.go_to((self.own().stamp.get().0 + 1, 0));
    }

    fn poll_outcome(&mut self, _: &mut Context<'_>) -> Poll<Result> {
        let are_all_read = || self.own().slots.borrow().iter().all(|step| self.is_read(step));
        ready!(self.world.pass(!self.has_zero_copy.get() || are_all_read()));
        self.has_zero_copy.set(false);
        Poll::Ready(Ok(()))
    }
}
