//! Sending an origin's requests.

use std::ops::Range;

use shm::{Direction, PeerId, Refusal, Refused, Share, Source};

use super::operations::{Operation, Stage};
use super::plan::Method;
use super::{State, Work};
use crate::wire::{AtomicAt, Offer, Part, Place, Span, Ticket, request};
use crate::{AddressSpace, Error, Outlet, Shortcut};

impl Work {
    /// The way in which the origin would copy it.
    pub(super) fn direction(&self) -> Direction {
        if matches!(self, Self::Put(_)) { Direction::Write } else { Direction::Read }
    }

    /// Sends a request that is one message.
    #[inline(always)]
    pub(super) fn ask(
        &self,
        to: PeerId,
        place: Place,
        outlet: &mut impl Outlet,
    ) -> Result<(), Refusal> {
        match self {
            Self::Put(source) => outlet.try_send(to, request::PUT, &place, *source),
            Self::Get(sink) => outlet.try_send(
                to,
                request::GET,
                &Span { place, len: sink.len() as u64 },
                Source::EMPTY,
            ),
            Self::Atomic(atomic, _) => outlet.try_send(
                to,
                request::ATOMIC,
                &AtomicAt { place, atomic: *atomic },
                Source::EMPTY,
            ),
        }
    }
}

impl<T> Operation<T> {
    /// Copies `range` of a put or get directly.
    pub(super) fn copy(&mut self, by: &impl Shortcut, range: Range<usize>) -> Result<(), Refused> {
        let there = self.remote.address.wrapping_add(range.start as u64);
        match &mut self.work {
            Work::Put(source) => by.write(there, source.slice(range)),
            Work::Get(sink) => by.read(there, sink.slice(range)),
            Work::Atomic(..) => Err(Refused),
        }
    }
}

impl<O: Outlet, T> State<O, T> {
    /// Sends what there is room for, but only one chunk of a long put. Returns how many steps it took.
    #[inline(never)]
    pub(super) fn send_unsent(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&ticket) = self.peers[to.index()].unsent.front() {
            match self.step(ticket) {
                Ok(true) => {}
                Ok(false) => return steps + 1,
                Err(Refusal::Gone) => self.complete(ticket, Err(Error::Gone)),
                Err(Refusal::Full | Refusal::Starved) => break,
            }
            self.peers[to.index()].unsent.pop_front();
            steps += 1;
        }
        steps
    }

    /// Returns whether the operation has no more requests to send.
    fn step(&mut self, ticket: Ticket) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let len = operation.work.bytes();
        let may_go_direct =
            len >= self.policy.direct_min && operation.remote.key == AddressSpace::KEY;
        let sent = match operation.stage {
            Stage::New if may_go_direct => return self.plan(ticket),
            Stage::Offering(method) => return self.offer(ticket, method),
            Stage::Sending(sent) => sent,
            _ => 0,
        };
        let chunk = self.policy.chunks.size(len);
        match operation.work {
            Work::Put(source) if len > chunk => {
                let whole = Span { place: Place::new(ticket, operation.remote), len: len as u64 };
                let (part, end) = (Part { whole, offset: sent as u64 }, len.min(sent + chunk));
                self.outlet.try_send(
                    operation.to,
                    request::PUT_PART,
                    &part,
                    source.slice(sent..end),
                )?;
                operation.stage = if end == len { Stage::Asked } else { Stage::Sending(end) };
                self.peers[operation.to.index()].patience.reset();
                Ok(end == len)
            }
            _ => {
                operation.work.ask(
                    operation.to,
                    Place::new(ticket, operation.remote),
                    &mut self.outlet,
                )?;
                operation.stage = Stage::Asked;
                Ok(true)
            }
        }
    }

    /// Picks the method for a large transfer, and takes its first step.
    fn plan(&mut self, ticket: Ticket) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let (to, len, direction) =
            (operation.to, operation.work.bytes(), operation.work.direction());
        let (knowledge, shortcut) =
            (&mut self.peers[to.index()].knowledge, self.outlet.shortcut(to)?);
        operation.stage = match self.policy.choose(knowledge, ticket, direction, len, shortcut) {
            Method::Alone if operation.copy(shortcut, 0..len).is_ok() => {
                self.complete(ticket, Ok(()));
                return Ok(true);
            }
            Method::Alone | Method::Messages => Stage::Sending(0),
            shared => Stage::Offering(shared),
        };
        self.step(ticket)
    }

    fn offer(&mut self, ticket: Ticket, method: Method) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let (kind, origin) = match &operation.work {
            Work::Put(source) => (request::SHARE_PUT, source.as_ptr() as u64),
            Work::Get(sink) if method == Method::Split => {
                (request::SHARE_GET, sink.as_ptr() as u64)
            }
            _ => (request::SHARE_STREAM, 0),
        };
        let (peer, len) = (&mut self.peers[operation.to.index()], operation.work.bytes());
        let (share, chunk) =
            (Share::of_origin(peer.offered_bytes, len), self.policy.direct_chunk(len));
        let span = Span { place: Place::new(ticket, operation.remote), len: len as u64 };
        let offer = Offer { span, start: peer.offered_bytes, origin, chunk: chunk as u64 };
        self.outlet.try_send(operation.to, kind, &offer, Source::EMPTY)?;
        operation.stage = Stage::Offered { method, share, chunk, spoiled: false };
        peer.offered_bytes += len as u64;
        peer.offered.push_back(ticket);
        Ok(true)
    }
}
