//! The receiving side: its two queues, and what the program does with them.

mod arrival;
mod delivery;
mod receive;
mod rendezvous;

use std::collections::{HashMap, VecDeque};

use config::{Counter, Settings};
use opal::pml::call::ANY_SOURCE;
use opal::pml::request::{Status, status};
use shm::PeerId;
use slab::Slab;

use crate::budget::{Budget, SPENT};
use crate::matching::{Envelope, Posted, Unexpected};
use crate::open_mpi::{COUNTS, Request, Twin, now};
use crate::outgoing::Outgoing;
use crate::routes::RouteTable;
use crate::wire::{Rts, Serial};
pub use arrival::Found;
use arrival::{Arrival, BufferCache};
pub use receive::{Fetch, Receive};
use receive::{PartialMessage, Rendezvous};

pub struct Incoming {
    pub routes: RouteTable,
    posted: Posted<Receive>,
    unexpected: Unexpected<Arrival>,
    /// The keys in that queue of the offers that may be withdrawn.
    cancellable: HashMap<(PeerId, Serial), usize>,
    budget: Budget,
    buffers: BufferCache,
    /// By peer, the eager message of which only some pieces have come.
    partials: Vec<Option<PartialMessage>>,
    /// How many of those have a receive.
    partials_matched: usize,
    rendezvous: Slab<Rendezvous>,
    /// Gets that are to be started once the gate is open.
    pub fetches: VecDeque<Fetch>,
}

/// Makes sure that an offer is not withdrawn from now on. Returns false if it has been. A peer that has gone
/// has sent word of all that it withdrew.
fn claim(outgoing: &mut Outgoing, from: PeerId, rts: &mut Rts) -> bool {
    let serial = std::mem::take(&mut rts.serial);
    serial.word().is_none()
        || outgoing.rts_table_of(from).and_then(|rts_table| serial.decide(rts_table)) != Some(false)
}

/// Tells a peer how far to hold back. One that had to wait may be asleep.
fn tell(outgoing: &mut Outgoing) -> impl FnMut(PeerId, u64, u64) {
    |peer, before, level| {
        if let Ok(link) = outgoing.encoder.sender.link(peer) {
            link.set_backpressure(shm::Lane::MESSAGES, level);
            if before == SPENT {
                link.wake();
            }
        }
    }
}

impl Incoming {
    pub fn new(settings: &Settings) -> Self {
        let (routes, posted, unexpected, buffers, partials, rendezvous, fetches) =
            Default::default();
        let budget = Budget::new(settings.eager_budget);
        let (cancellable, partials_matched) = Default::default();
        Self {
            routes,
            posted,
            unexpected,
            cancellable,
            budget,
            buffers,
            partials,
            partials_matched,
            rendezvous,
            fetches,
        }
    }

    /// Whether any receive needs more polls.
    pub fn has_unfinished(&self) -> bool {
        !self.posted.is_empty() || self.partials_matched > 0 || !self.rendezvous.is_empty()
    }

    /// Whether senders are held back until more is received.
    pub fn is_full(&self) -> bool {
        self.budget.is_spent()
    }

    /// For each poll while it [is full](Self::is_full).
    #[cold]
    pub fn note_poll(&mut self, outgoing: &mut Outgoing) {
        self.budget.note_poll(now(), tell(outgoing));
    }

    /// The rank of a message's sender.
    #[inline(always)]
    fn rank(&self, named: i32, envelope: Envelope) -> i32 {
        if named != ANY_SOURCE {
            return named;
        }
        let routes = self.routes.get(envelope.context());
        routes.and_then(|routes| routes.rank(envelope.source())).unwrap_or(named)
    }

    /// Notes which message a receive has matched.
    #[inline(always)]
    fn bind(&self, receive: &mut Receive, envelope: Envelope, len: usize) {
        let source = self.rank(receive.source, envelope);
        receive.request.set_status(status(
            source,
            envelope.tag(),
            len,
            receive.unpacker.remaining(),
        ));
    }

    #[inline(always)]
    pub fn post(&mut self, pattern: Envelope, receive: Receive) {
        receive.request.request().set_key(self.posted.next_key());
        self.posted.push(pattern, receive);
    }

    /// How many bytes the newest posted receive can take, if there is one.
    pub fn newest_capacity(&self) -> Option<usize> {
        self.posted.newest().map(|receive| receive.unpacker.remaining())
    }

    /// Takes the oldest receive for a message out of the queue, passing over those that ob1 has matched.
    #[inline(always)]
    fn take_receive(&mut self, envelope: Envelope) -> Option<Receive> {
        loop {
            let key = self.posted.find_receive(envelope)?;
            let mut receive = self.posted.remove(key);
            if receive.twin.take().is_none_or(Twin::withdraw) {
                return Some(receive);
            }
        }
    }

    /// Takes the receive of `request` out of the queue, if it is there.
    pub fn unpost(&mut self, request: Request<'_>) -> Option<Receive> {
        let (_, receive) = self.posted.get(request.key())?;
        (receive.request.request() == request).then(|| self.posted.remove(request.key()))
    }

    fn keep(&mut self, outgoing: &mut Outgoing, envelope: Envelope, arrival: Arrival) {
        COUNTS.raise_alone(Counter::PmlUnexpected);
        self.budget.change(envelope.source(), arrival.cost(), tell(outgoing));
        if let Some(serial) = arrival.serial() {
            self.cancellable.insert((envelope.source(), serial), self.unexpected.next_key());
        }
        self.unexpected.push(envelope, arrival);
    }

    fn remove(&mut self, outgoing: &mut Outgoing, key: usize, from: PeerId) -> Arrival {
        let arrival = self.unexpected.remove(key);
        self.budget.change(from, -arrival.cost(), tell(outgoing));
        if let Some(serial) = arrival.serial() {
            self.cancellable.remove(&(from, serial));
        }
        arrival
    }

    /// Takes the oldest message for `pattern` out of the queue. Its send can then no longer be cancelled.
    #[inline(always)]
    pub fn take_message(&mut self, outgoing: &mut Outgoing, pattern: Envelope) -> Option<Found> {
        if self.unexpected.is_empty() { None } else { self.take_queued(outgoing, pattern) }
    }

    #[inline(never)]
    fn take_queued(&mut self, outgoing: &mut Outgoing, pattern: Envelope) -> Option<Found> {
        loop {
            let key = self.unexpected.find_message(pattern)?;
            let (envelope, _) = self.unexpected.get(key)?;
            let mut arrival = self.remove(outgoing, key, envelope.source());
            if arrival.rts.as_mut().is_none_or(|rts| claim(outgoing, envelope.source(), rts)) {
                return Some(Found { envelope, arrival });
            }
        }
    }

    /// What a receive for `pattern` would get now.
    pub fn probe(&mut self, outgoing: &mut Outgoing, pattern: Envelope) -> Option<Status> {
        loop {
            let key = self.unexpected.find_message(pattern)?;
            let (envelope, arrival) = self.unexpected.get(key)?;
            let (from, len) = (envelope.source(), arrival.len());
            let is_cancelled = |serial: Serial| {
                outgoing.rts_table_of(from).is_some_and(|rts_table| serial.is_decided(rts_table))
            };
            if !arrival.serial().is_some_and(is_cancelled) {
                return Some(self.describe(envelope, len));
            }
            self.remove(outgoing, key, from);
        }
    }

    pub fn has_unexpected(&self) -> bool {
        self.unexpected.iter().next().is_some()
    }

    /// The status of a probe.
    pub fn describe(&self, envelope: Envelope, len: usize) -> Status {
        status(self.rank(ANY_SOURCE, envelope), envelope.tag(), len, len)
    }

    /// Gives a message that has waited to its receive.
    #[inline(never)]
    pub fn hand_over(
        &mut self,
        outgoing: &mut Outgoing,
        Found { envelope, arrival }: Found,
        receive: Receive,
    ) {
        match arrival.rts {
            None => self.fill(outgoing, receive, envelope, arrival.data.as_source()),
            Some(rts) => self.accept(outgoing, receive, rts, arrival.data.as_source()),
        }
        self.buffers.recycle(arrival.data);
    }

    /// Forgets a communicator, whose context may be given to another.
    pub fn forget_context(&mut self, outgoing: &mut Outgoing, context: u16) {
        self.routes.set(context, None);
        while let Some(key) = self.unexpected.find_in_context(context)
            && let Some((envelope, _)) = self.unexpected.get(key)
        {
            self.remove(outgoing, key, envelope.source());
        }
    }
}
