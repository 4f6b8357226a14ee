//! The receiving side: the posted queue and the unexpected queue, and how receives and probes use them.

mod arrival;
mod delivery;
mod invitations;
mod listing;
mod receive;
mod rendezvous;

use std::collections::{HashMap, VecDeque};

use config::{Counter, Settings};
use opal::pml::call::ANY_SOURCE;
use opal::pml::request::{Status, status};
use policy::Flow;
use shm::PeerId;
use slab::Slab;

use crate::aliases::Aliases;
use crate::budget::{Budget, SPENT};
use crate::matching::{Envelope, Posted, Unexpected};
use crate::open_mpi::{COUNTS, Call, Request, now};
use crate::outgoing::Outgoing;
use crate::remote::{Held, Owner, Query, Remote, Ticket};
use crate::routes::RouteTable;
use crate::wire::{Rts, Serial};
pub use arrival::Found;
use arrival::{Arrival, BufferCache};
use invitations::Invitations;
pub use receive::{Fetch, Receive};
use receive::{PartialMessage, Rendezvous};

pub struct Incoming {
    pub routes: RouteTable,
    pub aliases: Aliases,
    pub remote: Remote,
    posted: Posted<Receive>,
    unexpected: Unexpected<Arrival>,
    /// The key in `unexpected` of each RTS that its sender may still cancel, so that a CANCEL needs no search.
    cancellable: HashMap<(PeerId, Serial), usize>,
    budget: Budget,
    buffers: BufferCache,
    invitations: Invitations,
    /// For each peer, the eager message of which only some pieces have come.
    partials: Vec<Option<PartialMessage>>,
    /// How many of `partials` have been matched with a receive.
    partials_matched: usize,
    rendezvous: Slab<Rendezvous>,
    /// Whether this rank was sending too during its last get. A rank that finds the RTS waiting has yet to start its own
    /// half of an exchange, so only the past can tell.
    last_flow: Flow,
    /// Gets that are to be started once the PML's lock is released, since starting one may wait for a connection.
    pub fetches: VecDeque<Fetch>,
}

/// Settles `rts` as matched, so that its sender can no longer cancel it. Returns false if the cancel came first. A peer
/// that has gone has no table to ask, but it sent a CANCEL for each RTS that it cancelled.
fn claim(outgoing: &mut Outgoing, from: PeerId, rts: &mut Rts) -> bool {
    let serial = std::mem::take(&mut rts.serial);
    serial.word().is_none()
        || outgoing.rts_table_of(from).and_then(|rts_table| serial.decide(rts_table)) != Some(false)
}

/// The callback by which the budget sets a peer's backpressure level. It wakes a peer that was held back, since that
/// peer may have gone to sleep in its send.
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
            aliases: Aliases::default(),
            remote: Remote::default(),
            unexpected,
            cancellable,
            budget,
            buffers,
            invitations: Invitations::default(),
            partials,
            partials_matched,
            rendezvous,
            last_flow: Flow::OneWay,
            fetches,
        }
    }

    /// Whether any receive is posted or under way, and so needs this rank to poll.
    pub fn has_unfinished(&self) -> bool {
        !self.posted.is_empty()
            || self.partials_matched > 0
            || !self.rendezvous.is_empty()
            || !self.remote.is_empty()
    }

    /// Whether the unexpected queue has used up `eager_budget`, so that senders are held back.
    pub fn is_full(&self) -> bool {
        self.budget.is_spent()
    }

    /// Must be called at each poll while [`Self::is_full`] holds, so that the budget can grow if the rank is stuck.
    #[cold]
    pub fn note_poll(&mut self, outgoing: &mut Outgoing) {
        self.budget.note_poll(now(), tell(outgoing));
    }

    /// The `MPI_SOURCE` for a message with this `envelope`, on the communicator with this `index`.
    fn rank(&self, index: u32, envelope: Envelope) -> i32 {
        let routes = self.routes.get(index);
        routes.and_then(|routes| routes.rank(envelope.source())).unwrap_or(ANY_SOURCE)
    }

    /// Sets the status of `receive` for the message of `len` bytes that it has matched, with `MPI_ERR_TRUNCATE` if that
    /// does not fit.
    #[inline(always)]
    fn bind(&self, receive: &mut Receive, envelope: Envelope, len: usize) {
        let source = match receive.source {
            ANY_SOURCE => self.rank(receive.request.request().envelope().context, envelope),
            named => named,
        };
        receive.request.set_status(status(
            source,
            envelope.tag(),
            len,
            receive.unpacker.remaining(),
        ));
    }

    /// Appends `receive` to the posted queue. Its request notes the key, so that a cancel needs no search.
    #[inline(always)]
    pub fn post(&mut self, pattern: Envelope, receive: Receive) {
        receive.request.request().set_key(self.posted.next_key());
        self.posted.push(pattern, receive);
    }

    /// Like [`Self::post`], for the receive `call` from any source, which the inner PML may serve too.
    #[inline(never)]
    pub fn post_and_hold(&mut self, pattern: Envelope, receive: Receive, call: &Call) {
        let (query, owner) = (Query::of(call), Owner::Posted(*call, self.posted.next_key()));
        let ticket = self.remote.held.push(Held { query, communicator: call.communicator, owner });
        self.post(pattern, Receive { ticket: Some(ticket), ..receive });
    }

    /// Takes the receive `key` out of the posted queue, and out of the held ones.
    #[inline(always)]
    fn take_posted(&mut self, key: usize) -> Receive {
        let receive = self.posted.remove(key);
        if let Some(ticket) = receive.ticket {
            self.drop_held(receive.request.request().envelope().context, ticket);
        }
        receive
    }

    #[inline(never)]
    fn drop_held(&mut self, index: u32, ticket: Ticket) {
        self.remote.is_expected = false;
        self.remote.held.remove(index, ticket);
    }

    /// Commits the held receive `ticket` to the inner PML, so that no local message matches it, and returns its call.
    pub fn send_on_its_way(&mut self, index: u32, ticket: Ticket) -> Option<Call> {
        let owner = &mut self.remote.held.get(index, ticket)?.owner;
        match *owner {
            Owner::Posted(call, key) => {
                let request = self.posted.remove(key).request;
                self.remote.is_expected = true;
                request.request().set_key(ticket.key());
                *owner = Owner::Remote { call, request, is_on_its_way: true, is_cancelled: false };
                Some(call)
            }
            Owner::Remote { call, ref mut is_on_its_way, .. } => {
                *is_on_its_way = true;
                Some(call)
            }
            Owner::Probe => None,
        }
    }

    /// How many bytes the newest posted receive can take. A send uses this to guess whether it is part of an exchange.
    pub fn newest_capacity(&self) -> Option<usize> {
        self.posted.newest().map(|receive| receive.unpacker.remaining())
    }

    /// Takes the oldest receive that matches `envelope` out of the posted queue.
    #[inline(always)]
    fn take_receive(&mut self, envelope: Envelope) -> Option<Receive> {
        let key = self.posted.find_receive(envelope)?;
        Some(self.take_posted(key))
    }

    /// Takes the receive of `request` out of the posted queue, if it is there. The request's key may be stale, so the
    /// entry is checked.
    pub fn unpost(&mut self, request: Request<'_>) -> Option<Receive> {
        let (_, receive) = self.posted.get(request.key())?;
        (receive.request.request() == request).then(|| self.take_posted(request.key()))
    }

    /// Appends a message to the unexpected queue, and charges it to the budget.
    fn keep(&mut self, outgoing: &mut Outgoing, envelope: Envelope, arrival: Arrival) {
        COUNTS.raise_alone(Counter::PmlUnexpected);
        self.budget.change(envelope.source(), arrival.cost(), tell(outgoing));
        if let Some(serial) = arrival.serial() {
            self.cancellable.insert((envelope.source(), serial), self.unexpected.next_key());
        }
        self.unexpected.push(envelope, arrival);
    }

    /// Takes the message `key` out of the unexpected queue, and refunds it to the budget.
    fn remove(&mut self, outgoing: &mut Outgoing, key: usize, from: PeerId) -> Arrival {
        let arrival = self.unexpected.remove(key);
        self.budget.change(from, -arrival.cost(), tell(outgoing));
        if let Some(serial) = arrival.serial() {
            self.cancellable.remove(&(from, serial));
        }
        arrival
    }

    /// Takes the oldest message that `pattern` matches out of the unexpected queue. Its send can then no longer be
    /// cancelled.
    #[inline(always)]
    pub fn take_message(&mut self, outgoing: &mut Outgoing, pattern: Envelope) -> Option<Found> {
        if self.unexpected.is_empty() { None } else { self.take_queued(outgoing, pattern) }
    }

    /// The search of [`Self::take_message`]. It drops each RTS that turns out to have been cancelled.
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

    /// The status of the message that a receive with `pattern` would get now. It drops each cancelled RTS that it
    /// meets.
    pub fn probe(
        &mut self,
        outgoing: &mut Outgoing,
        index: u32,
        pattern: Envelope,
    ) -> Option<Status> {
        loop {
            let key = self.unexpected.find_message(pattern)?;
            let (envelope, arrival) = self.unexpected.get(key)?;
            let (from, len) = (envelope.source(), arrival.len());
            let is_cancelled = |serial: Serial| {
                outgoing.rts_table_of(from).is_some_and(|rts_table| serial.is_decided(rts_table))
            };
            if !arrival.serial().is_some_and(is_cancelled) {
                return Some(self.describe(index, envelope, len));
            }
            self.remove(outgoing, key, from);
        }
    }

    pub fn has_unexpected(&self) -> bool {
        self.unexpected.iter().next().is_some()
    }

    /// The status that a probe reports for a message of `len` bytes.
    pub fn describe(&self, index: u32, envelope: Envelope, len: usize) -> Status {
        status(self.rank(index, envelope), envelope.tag(), len, len)
    }

    /// Gives `receive` a message from the unexpected queue. That completes it, or starts the transfer of a rendezvous.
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

    /// Drops the routes and the unreceived messages of a freed communicator, since Open MPI may give its `index` to a new
    /// one. It has held receives only if the program has left them pending at the end of MPI.
    pub fn forget_communicator(&mut self, outgoing: &mut Outgoing, index: u32) {
        while let Some(ticket) = self.remote.held.oldest_in(index) {
            self.drop_held(index, ticket);
        }
        if let Some(routes) = self.routes.remove(index) {
            self.forget_context(outgoing, routes.naming.context);
        }
    }

    pub fn forget_context(&mut self, outgoing: &mut Outgoing, context: u32) {
        self.aliases.forget(context);
        while let Some(key) = self.unexpected.find_in_context(context)
            && let Some((envelope, _)) = self.unexpected.get(key)
        {
            self.remove(outgoing, key, envelope.source());
        }
    }
}
