//! Carries steps as messages, one for each reader. That needs nothing to be set up, so it serves a communicator's first
//! calls, and it reaches other hosts. The schedules and their results are the same as in shared memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::task::{Context, Poll, ready};

use shm::Sink;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::call::{CallRecord, Entry};
use crate::fault::{Fault, Result};
use crate::layout::Shape;
use crate::network::{Letter, Network, Tag, judge};
use crate::parts::{Parts, Piece};
use crate::resumable::reduce;
use crate::steps::{Cut, Delivery, Split, Steps};
use crate::union::Union;
use crate::values::Values;

/// What comes before the piece in each message. With a word of data it still fits one slot of the PML's rings.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C, packed)]
struct Envelope {
    /// The writer's call, which the reader compares with its own.
    record: CallRecord,
    following: u64,
    piece: u32,
    /// Not 0 if the writer has met a mismatch, so that the piece is worthless.
    is_spoilt: u8,
}

const ENVELOPE: usize = size_of::<Envelope>();

pub struct ByMessages<'a, N: Network> {
    network: &'a N,
    shape: &'a Shape,
    entry: Entry,
    tag: Tag,
    /// The sends of the last step that this member published.
    sends: RefCell<Vec<Letter<N>>>,
    awaited: Option<Letter<N>>,
    /// The current step's messages by writer, each with the number of bytes that follow its piece.
    arrived: BTreeMap<usize, (Vec<u8>, usize)>,
    outcome: Cell<Result>,
    /// Another member is in a different schedule, so that no further message can be expected.
    has_stopped: bool,
}

impl<'a, N: Network> ByMessages<'a, N> {
    pub fn new(network: &'a N, shape: &'a Shape, entry: Entry) -> Self {
        Self {
            network,
            shape,
            entry,
            tag: Tag::STEPS,
            sends: RefCell::default(),
            awaited: None,
            arrived: BTreeMap::new(),
            outcome: Cell::new(Ok(())),
            has_stopped: false,
        }
    }

    fn note(&self, outcome: Result) {
        self.outcome.set(self.outcome.get().and(outcome));
    }

    fn poll_sends(&self) -> Poll<()> {
        let mut sends = self.sends.borrow_mut();
        while let Some(letter) = sends.pop() {
            match letter.open(self.network) {
                Ok((_, outcome)) => self.note(outcome.map(drop)),
                Err(letter) => {
                    sends.push(letter);
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(())
    }

    /// Keeps the message that has come from `writer`, unless that member is in another call. A member that differs only
    /// in length takes the same steps, so the collective then goes on, and leaves no message behind.
    fn accept(&mut self, writer: usize, mut bytes: Vec<u8>) {
        let (envelope, _) =
            Envelope::read_from_prefix(&bytes).expect("a letter lacks its envelope");
        let (own, theirs) = (self.entry.record, envelope.record);
        if own.id == theirs.id || self.tag == Tag::SETUP {
            let kept = (envelope.piece as usize).min(bytes.len() - ENVELOPE);
            bytes.truncate(ENVELOPE + kept);
            self.note(if envelope.is_spoilt == 0 { Ok(()) } else { Err(Fault::Length) });
            // A piece that was cut short must not pass for one that more steps follow.
            if kept < envelope.piece as usize {
                self.note_length(
                    writer,
                    envelope.piece as usize + envelope.following as usize,
                    kept,
                );
            }
            self.arrived.insert(writer, (bytes, envelope.following as usize));
            return;
        }
        let (fault, description) = own.describe_other(theirs);
        self.network.report(self.entry, &own, self.shape.ranks[writer], &description);
        self.note(Err(fault));
        self.has_stopped = fault == Fault::Call;
    }
}

impl<N: Network> Steps for ByMessages<'_, N> {
    const IS_SHARED: bool = false;

    fn delivery_for(&self, _: &(impl Parts + ?Sized)) -> Delivery {
        Delivery::Copy
    }

    /// Waits for the sends of the last step first, which bounds the memory.
    fn poll_publish(
        &self,
        _: &mut Context<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        parts: &mut (impl Parts + ?Sized),
        cut: Cut,
    ) -> Poll<()> {
        ready!(self.poll_sends());
        let mut write = |part| {
            let remaining = parts.remaining(part);
            let piece = remaining.min(cut.max_piece);
            let envelope = Envelope {
                record: self.entry.record,
                following: (remaining - piece) as u64,
                piece: piece as u32,
                is_spoilt: self.outcome.get().is_err().into(),
            };
            let mut bytes = vec![0; ENVELOPE + piece];
            let mut sink = Sink::from(&mut bytes[..]);
            sink.put_value(&envelope);
            parts.pack(part, sink);
            bytes
        };
        let send = |reader: usize, bytes| {
            if !self.has_stopped {
                let letter = Letter::send(self.network, self.shape.ranks[reader], self.tag, bytes);
                self.sends.borrow_mut().push(letter);
            }
        };
        match cut.split {
            Split::OneForAll => {
                let copies = std::iter::repeat_n(write(0), readers.clone().count());
                readers.zip(copies).for_each(|(reader, bytes)| send(reader, bytes));
            }
            Split::OnePerReader => {
                let letters = readers.enumerate().map(|(part, reader)| (reader, write(part)));
                letters
                    .filter(|(_, bytes)| bytes.len() > ENVELOPE)
                    .for_each(|(reader, bytes)| send(reader, bytes));
            }
        }
        Poll::Ready(())
    }

    fn prefetch(&self, _: impl Iterator<Item = usize>) {}

    fn poll_arrival(&mut self, _: &mut Context<'_>, writer: usize, most: usize) -> Poll<()> {
        if self.has_stopped {
            return Poll::Ready(());
        }
        let start =
            || Letter::receive(self.network, self.shape.ranks[writer], self.tag, ENVELOPE + most);
        match self.awaited.take().unwrap_or_else(start).open(self.network) {
            Ok((bytes, Ok(_) | Err(Fault::Length))) => self.accept(writer, bytes),
            Ok((_, Err(fault))) => {
                self.note(Err(fault));
                self.has_stopped = true;
            }
            Err(letter) => {
                self.awaited = Some(letter);
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    fn piece(&self, writer: usize, _: Split) -> Piece<'_> {
        self.arrived.get(&writer).map_or(Piece::EMPTY, |(bytes, following)| Piece {
            bytes: bytes[ENVELOPE..].into(),
            following: *following,
        })
    }

    fn note_length(&self, writer: usize, sent: usize, expected: usize) {
        if self.outcome.get().is_ok() {
            self.note(judge(
                self.network,
                self.entry,
                self.shape.ranks[writer],
                Ok(sent),
                expected,
            ));
        }
    }

    fn next_step(&mut self) {
        self.arrived.clear();
    }

    fn leave(&mut self) {
        self.next_step();
    }

    fn poll_outcome(&mut self, _: &mut Context<'_>) -> Poll<Result> {
        self.poll_sends().map(|()| self.outcome.get())
    }
}

/// Gives every member of `team` the bitwise or of all their `table`s. It goes up and down the tree, so no member talks
/// to many. The members use it, from the call `entry` on, to set up their shared memory, in which they will find out
/// if their calls differ.
pub async fn share<N: Network>(
    network: &N,
    team: &Shape,
    entry: Entry,
    table: &mut [u8],
) -> Result {
    let mut steps = ByMessages::new(network, team, entry);
    steps.tag = Tag::SETUP;
    let mut table = Sink::from(table);
    let (result, input) = table.with_source();
    reduce(&mut steps, team, Values { combiner: &Union, input, result }, None).await
}
