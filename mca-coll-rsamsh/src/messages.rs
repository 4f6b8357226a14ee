//! A channel's messages, as the schedules' [`Network`].
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt::Display;
use std::task::Poll;

use opal::collectives::message::Message;
use opal::communicator::Communicator;
use opal::output::say;
use opal_sys::RSAMSH_ERR_TRUNCATE;
use runtime::{Awaited, Reason};
use schedules::{Entry, Fault, Mode, Network, Result, Tag};

use crate::buffer::Buffer;
use crate::coll::Coll;

/// Names a channel's current call to the user, in the reason for a wait and in the message about a mismatch.
#[derive(Clone)]
pub struct Reporter {
    pub communicator: Communicator,
    /// The number of the last call for which a mismatch was printed, so that no call prints two.
    reported: Cell<u64>,
}

impl Reporter {
    pub fn new(communicator: Communicator) -> Self {
        Self { communicator, reported: Cell::new(0) }
    }

    /// Describes a wait in the call `entry` for `rank`, or with `None` for any.
    #[inline(always)]
    pub fn reason(&self, entry: Entry, rank: Option<usize>) -> Reason {
        let (context, rank) = (self.communicator.context(), rank.map(|rank| rank as u32));
        Reason { call: entry.kind.name(), awaited: Awaited::Collective { context, rank } }
    }

    /// Prints, during the call `entry`, that in the collective `number` this rank called `own` and `rank` called `theirs`.
    pub fn report(
        &self,
        entry: Entry,
        number: u64,
        own: &dyn Display,
        rank: usize,
        theirs: &dyn Display,
    ) {
        if self.reported.replace(entry.record.number()) != entry.record.number() {
            say(format_args!(
                "error: mismatched collectives on communicator {}: in collective {number}, rank {} called {own}, \
                 but rank {rank} called {theirs}; all ranks must make the same collective calls in the same order",
                self.communicator.context(),
                self.communicator.rank(),
            ));
        }
    }
}

/// The messages of one call.
pub struct Messages {
    pub coll: &'static Coll,
    pub reporter: Reporter,
    pub mode: Mode,
    /// The channel's number, which sets its tags apart from those of the communicator's other channels.
    pub channel: u32,
    pub entry: Entry,
    /// A blocking call must wait in Open MPI's way. See [`Site::uses_inner_pml`](crate::site::Site::uses_inner_pml).
    pub uses_inner_pml: bool,
}

impl Messages {
    fn tag(&self, Tag(tag): Tag) -> u32 {
        self.channel.wrapping_mul(Tag::COUNT.into()) + u32::from(tag)
    }
}

impl Network for Messages {
    type Block = Buffer;
    /// The message, and the rank at its other end.
    type Request = (Message, usize);

    fn send(&self, rank: usize, tag: Tag, data: Buffer) -> Self::Request {
        let communicator = self.reporter.communicator;
        // SAFETY: a `Buffer` is valid until its collective ends, and a schedule polls every request to its end before.
        (unsafe { Message::send(communicator, rank, self.tag(tag), data.payload()) }, rank)
    }

    fn receive(&self, rank: usize, tag: Tag, buffer: Buffer) -> Self::Request {
        let communicator = self.reporter.communicator;
        // SAFETY: a `Buffer` is valid until its collective ends, and a schedule polls every request to its end before.
        (unsafe { Message::receive(communicator, rank, self.tag(tag), buffer.payload()) }, rank)
    }

    fn poll(&self, (message, rank): &mut Self::Request) -> Poll<Result<usize>> {
        match self.mode {
            Mode::Blocking if message.is_complete() => {}
            Mode::Blocking if self.uses_inner_pml => {
                message.wait(self.reporter.communicator, *rank)
            }
            Mode::Blocking => {
                let reason = self.reporter.reason(self.entry, Some(*rank));
                self.coll.runtime.wait_until(reason, || message.is_complete());
            }
            Mode::Resumed => self.coll.engine.note_awaited(*rank),
        }
        let fault = |error| {
            if error == RSAMSH_ERR_TRUNCATE { Fault::Length } else { Fault::Network(error) }
        };
        message.finish().map_or(Poll::Pending, |outcome| Poll::Ready(outcome.map_err(fault)))
    }

    fn report(&self, entry: Entry, own: &dyn Display, rank: usize, theirs: &dyn Display) {
        self.reporter.report(entry, entry.record.number(), own, rank, theirs);
    }
}
