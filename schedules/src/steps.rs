//! The steps of which a team's collectives are made. A team is the ranks of a communicator that share a host.
//!
//! In each step a member may publish once, and may read what the others publish in that step. It publishes only after
//! it has finished reading all earlier steps. A writer therefore waits only for members that are behind it.

use std::task::{Context, Poll, ready};

use policy::Chunks;
use policy::tuning::STEP_MAX;
use shm::{LINE, Source};

use crate::fault::Result;
use crate::layout::Shape;
use crate::parts::{Parts, Piece};

/// How many steps a member may publish ahead of its readers in shared memory.
pub const STEPS_AHEAD: usize = 8;
/// However large the team, a step has room for this many bytes for each reader.
const SMALLEST_SHARE: usize = 2048;

/// The bytes that all pieces of one step may take together, in a team of `members`.
pub fn step_capacity(members: usize) -> usize {
    STEP_MAX.max(members * SMALLEST_SHARE)
}

/// The longest piece that a step can have for each of the other members.
pub fn longest_share(members: usize) -> usize {
    step_capacity(members) / (members - 1).max(1) / LINE * LINE
}

/// The longest piece that a step of `S` has for each of the other members of `team`.
#[inline(always)]
pub fn share_in<S: Steps>(team: &Shape) -> usize {
    if S::IS_SHARED { team.longest_share } else { Chunks::by_messages(team.size()) }
}

/// Whether the readers of a step all read the same piece. Writer and reader both know this from the collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    OneForAll,
    /// The step has a piece for each member but the writer, in order. A member does not read a piece that is empty.
    OnePerReader,
}

/// How the pieces of a step reach their readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// The writer copies the pieces.
    Copy,
    /// The writer publishes only their addresses, and readers copy from the writer's own buffer, which must not change
    /// until the collective has ended.
    ZeroCopy,
}

/// How a step is cut from the parts.
#[derive(Clone, Copy)]
pub struct Cut {
    pub split: Split,
    /// The most bytes that the step takes of each part.
    pub max_piece: usize,
    pub delivery: Delivery,
}

impl Cut {
    /// A copy of the whole of a single part.
    pub const WHOLE: Self =
        Self { split: Split::OneForAll, max_piece: usize::MAX, delivery: Delivery::Copy };
}

/// One member's end of what carries a team's steps. Members are named by their index in the team.
///
/// No method fails. A mismatch between the members is kept for [`Self::poll_outcome`], and the pieces that cannot be
/// had are empty, so a schedule just runs to its end.
pub trait Steps {
    /// Whether many readers cost a writer no more than one does, as in shared memory.
    const IS_SHARED: bool;

    /// Chooses zero-copy if the parts allow it and gain by it.
    fn delivery_for(&self, parts: &(impl Parts + ?Sized)) -> Delivery;

    /// Whether `blocks` of up to `longest` bytes, each with one reader, would get there sooner as messages. A block with
    /// gaps is `None`.
    fn prefers_messages<'a>(
        &self,
        _longest: usize,
        _blocks: impl Iterator<Item = Option<Source<'a>>>,
    ) -> bool {
        false
    }

    /// Publishes the next piece of each part as the current step, once there is room. Each of `readers` must read it.
    fn poll_publish(
        &self,
        task: &mut Context<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        parts: &mut (impl Parts + ?Sized),
        cut: Cut,
    ) -> Poll<()>;

    /// Hints that the current steps of `writers` are about to be read, so that the fetches can overlap.
    fn prefetch(&self, writers: impl Iterator<Item = usize>);

    /// Whether the current step of `writer` has come. This member expects a piece of at most `most` bytes in it.
    fn poll_arrival(&mut self, task: &mut Context<'_>, writer: usize, most: usize) -> Poll<()>;

    /// This member's piece of the current step of `writer`, which must have arrived.
    fn piece(&self, writer: usize, split: Split) -> Piece<'_>;

    /// Notes that `writer` still has `sent` bytes for this member, which has room for another number, `expected`.
    fn note_length(&self, writer: usize, sent: usize, expected: usize);

    /// Gives up the pieces of the current step, and enters the next.
    fn next_step(&mut self);

    /// Like [`Self::next_step`] after the last step of a collective. Members may have taken different numbers of steps.
    fn leave(&mut self);

    /// The outcome of the collective that was just left, once no other member needs this one's buffers.
    fn poll_outcome(&mut self, task: &mut Context<'_>) -> Poll<Result>;
}

/// Something that a schedule waits for. It is called again and again, until it is ready.
pub trait Polled<T>: FnMut(&mut Context<'_>) -> Poll<T> {}

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T>> Polled<T> for F {}

/// Gives a closure the signature of a [`Polled`], which the compiler does not infer from a return type.
#[inline(always)]
fn polled<T, F: FnMut(&mut Context<'_>) -> Poll<T>>(poll: F) -> F {
    poll
}

#[inline(always)]
pub fn publish(
    steps: &impl Steps,
    readers: impl Iterator<Item = usize> + Clone,
    parts: &mut (impl Parts + ?Sized),
    cut: Cut,
) -> impl Polled<()> {
    polled(
        #[inline(always)]
        move |task| steps.poll_publish(task, readers.clone(), parts, cut),
    )
}

/// Publishes `bytes` as a whole, unless there are no `readers`.
#[inline(always)]
pub fn publish_bytes(
    steps: &impl Steps,
    readers: impl Iterator<Item = usize> + Clone,
    bytes: Source<'_>,
    delivery: Delivery,
) -> impl Polled<()> {
    polled(
        #[inline(always)]
        move |task| match readers.clone().next() {
            None => Poll::Ready(()),
            Some(_) => {
                let cut = Cut { delivery, ..Cut::WHOLE };
                steps.poll_publish(task, readers.clone(), &mut Piece::last(bytes), cut)
            }
        },
    )
}

/// Waits for the current step of `writer`, with a piece of at most `most` bytes.
#[inline(always)]
pub fn arrival(steps: &mut impl Steps, writer: usize, most: usize) -> impl Polled<()> {
    polled(
        #[inline(always)]
        move |task| steps.poll_arrival(task, writer, most),
    )
}

/// Waits for the current steps of all `writers`, each with a piece of at most `most` bytes.
#[inline(always)]
pub fn arrivals(
    steps: &mut impl Steps,
    mut writers: impl Iterator<Item = usize> + Clone,
    most: usize,
) -> impl Polled<()> {
    steps.prefetch(writers.clone());
    let mut next = writers.next();
    polled(
        #[inline(always)]
        move |task| {
            while let Some(writer) = next {
                ready!(steps.poll_arrival(task, writer, most));
                next = writers.next();
            }
            Poll::Ready(())
        },
    )
}

/// Checks that the bytes which `writer` still has for this member, from `piece` on, are as many as `expected`.
#[inline(always)]
pub fn check_length(steps: &impl Steps, writer: usize, piece: Piece<'_>, expected: usize) -> bool {
    let sent = piece.bytes.len() + piece.following;
    if sent != expected {
        steps.note_length(writer, sent, expected);
    }
    sent == expected
}

/// Ends the current collective.
#[inline(always)]
pub fn end(steps: &mut impl Steps) -> impl Polled<Result> {
    steps.leave();
    polled(
        #[inline(always)]
        move |task| steps.poll_outcome(task),
    )
}
