//! The receiving side: its two queues, and what the program does with them.

mod arrival;
mod delivery;
mod rendezvous;

use std::collections::VecDeque;

use config::{Counter, Settings};
use opal::datatype::Unpacker;
use opal::pml::call::ANY_SOURCE;
use opal::pml::request::{Pending, Request, Status, status};
use opal::pml::twin::Twin;
use runtime::COUNTS;
use shm::PeerId;
use slab::Slab;

use crate::budget::Budget;
use crate::matching::{Envelope, Posted, Unexpected};
use crate::outgoing::Outgoing;
use crate::routes::Table;
use crate::wire::{LANE, Offer};
pub use arrival::Arrival;
use arrival::Store;
use delivery::Partial;
pub use rendezvous::Fetch;
use rendezvous::Transfer;

pub struct Receive {
    pub room: Unpacker,
    pub request: Pending,
    /// The rank that it names.
    pub source: i32,
    pub twin: Option<Twin>,
}

pub struct Incoming {
    pub routes: Table,
    posted: Posted<Receive>,
    unexpected: Unexpected<Arrival>,
    budget: Budget,
    store: Store,
    /// By peer, the eager message of which only some pieces have come.
    partials: Vec<Option<Partial>>,
    transfers: Slab<Transfer>,
    /// Gets that are to be started once the gate is open.
    pub fetches: VecDeque<Fetch>,
}

/// Makes sure that an offer is not withdrawn from now on. Returns false if it has been. A peer that has gone
/// has sent word of all that it withdrew.
fn claim(outgoing: &mut Outgoing, from: PeerId, offer: &mut Offer) -> bool {
    let serial = std::mem::take(&mut offer.serial);
    serial == 0 || outgoing.offers_of(from).is_none_or(|offers| offers.decide(offer.key, serial))
}

impl Incoming {
    pub fn new(settings: &Settings) -> Self {
        let (routes, posted, unexpected, store, partials, transfers, fetches) = Default::default();
        let budget = Budget::new(settings.eager_budget);
        Self { routes, posted, unexpected, budget, store, partials, transfers, fetches }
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
        receive.request.set_status(status(source, envelope.tag(), len, receive.room.room()));
    }

    #[inline(always)]
    pub fn post(&mut self, pattern: Envelope, receive: Receive) {
        let request = receive.request.request();
        request.set_key(self.posted.push(pattern, receive));
    }

    /// Whether the newest receive has room for about this many bytes, as it is in a halo exchange.
    #[inline(always)]
    pub fn awaits_about(&self, len: usize) -> bool {
        self.posted.newest().is_some_and(|receive| receive.room.room() >= len / 2)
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
    pub fn unpost(&mut self, request: Request) -> Option<Receive> {
        let (_, receive) = self.posted.get(request.key())?;
        (receive.request.request() == request).then(|| self.posted.remove(request.key()))
    }

    #[inline(always)]
    fn account(&mut self, outgoing: &mut Outgoing, from: PeerId, bytes: isize) {
        self.budget.change(from, bytes, |peer, level| {
            if let Ok(link) = outgoing.encoder.sender.link(peer) {
                link.set_backpressure(LANE, level);
            }
        });
    }

    fn keep(&mut self, outgoing: &mut Outgoing, envelope: Envelope, arrival: Arrival) {
        COUNTS.raise_alone(Counter::PmlUnexpected);
        self.account(outgoing, envelope.source(), arrival.cost());
        self.unexpected.push(envelope, arrival);
    }

    fn remove(&mut self, outgoing: &mut Outgoing, key: usize, from: PeerId) -> Arrival {
        let arrival = self.unexpected.remove(key);
        self.account(outgoing, from, -arrival.cost());
        arrival
    }

    /// Takes the oldest message for `pattern` out of the queue. Its send can then no longer be cancelled.
    #[inline(always)]
    pub fn take_message(
        &mut self,
        outgoing: &mut Outgoing,
        pattern: Envelope,
    ) -> Option<(Envelope, Arrival)> {
        if self.unexpected.is_empty() { None } else { self.take_queued(outgoing, pattern) }
    }

    #[inline(never)]
    fn take_queued(
        &mut self,
        outgoing: &mut Outgoing,
        pattern: Envelope,
    ) -> Option<(Envelope, Arrival)> {
        loop {
            let key = self.unexpected.find_message(pattern)?;
            let (envelope, _) = self.unexpected.get(key)?;
            let mut arrival = self.remove(outgoing, key, envelope.source());
            if arrival.offer.as_mut().is_none_or(|offer| claim(outgoing, envelope.source(), offer))
            {
                return Some((envelope, arrival));
            }
        }
    }

    /// What a receive for `pattern` would get now.
    pub fn probe(&mut self, outgoing: &mut Outgoing, pattern: Envelope) -> Option<Status> {
        loop {
            let key = self.unexpected.find_message(pattern)?;
            let (envelope, arrival) = self.unexpected.get(key)?;
            let (from, len) = (envelope.source(), arrival.len());
            let is_open = |Offer { key, serial, .. }| {
                serial == 0
                    || outgoing.offers_of(from).is_none_or(|offers| offers.is_open(key, serial))
            };
            if arrival.offer.is_none_or(is_open) {
                return Some(self.describe(envelope, len));
            }
            self.remove(outgoing, key, from);
        }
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
        (envelope, arrival): (Envelope, Arrival),
        receive: Receive,
    ) {
        match arrival.offer {
            None => self.fill(outgoing, receive, envelope, arrival.data.as_source()),
            Some(offer) => self.accept(outgoing, receive, offer, arrival.data.as_source()),
        }
        self.store.recycle(arrival.data);
    }

    /// Forgets a communicator, whose context may be given to another.
    pub fn forget_context(&mut self, outgoing: &mut Outgoing, context: u16) {
        self.routes.set(context, None);
        let stale: Vec<_> =
            self.unexpected.iter().filter(|(_, envelope)| envelope.context() == context).collect();
        stale
            .into_iter()
            .for_each(|(key, envelope)| _ = self.remove(outgoing, key, envelope.source()));
    }
}
