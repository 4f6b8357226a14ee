//! Which of an origin's requests goes next.

use shm::{Direction, PeerId, Refusal, Share, Source};
use zerocopy::IntoBytes;

use super::State;
use super::dma::Flight;
use super::operations::Stage;
use super::policy::Method;
use crate::engine::wire::{Offer, Span, Ticket, request};
use crate::engine::{Fault, Kind, Outlet, Shortcut, Task};

/// The way in which the origin would copy a put or get.
pub fn direction(task: &impl Task) -> Direction {
    if matches!(task.kind(), Kind::Put) { Direction::Write } else { Direction::Read }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Sends what there is room for, but only one part of a long operation. Returns how many steps it took.
    #[inline(never)]
    pub(super) fn send_unsent(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&ticket) = self.peers[to.index()].unsent.front() {
            match self.step(ticket) {
                Ok(true) => {}
                Ok(false) => return steps + 1,
                Err(Refusal::Gone) => self.complete(ticket, Err(Fault::Gone)),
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
        let (task, to) = (&operation.task, operation.to);
        let len = task.bytes();
        let sent = match operation.stage {
            Stage::New
                if O::Shortcut::EXISTS
                    && len >= self.policy.planned_min
                    && task.address().is_some() =>
            {
                return self.plan(ticket);
            }
            Stage::Offering(method) => return self.offer(ticket, method),
            Stage::Sending(sent) => sent,
            _ => 0,
        };
        let chunk = self.encoder.outlet.chunk(to).unwrap_or(self.policy.chunks.size(len));
        let end = if task.is_plain() && (len <= chunk || !matches!(task.kind(), Kind::Put)) {
            self.encoder.ask(to, ticket, task).map(|()| len)?
        } else {
            let end = self.encoder.send_part(to, ticket, task, operation.settled..sent, chunk)?;
            self.peers[to.index()].patience.reset();
            end
        };
        operation.stage = if end == len { Stage::Asked } else { Stage::Sending(end) };
        Ok(end == len)
    }

    /// Picks the method for a large transfer, and takes its first step.
    fn plan(&mut self, ticket: Ticket) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let (to, task) = (operation.to, &mut operation.task);
        let (peer, shortcut) = (&mut self.peers[to.index()], self.encoder.outlet.shortcut(to)?);
        if let Some(dma) = shortcut.dma() {
            let flight =
                (task.bytes() >= self.policy.dma_min).then(|| Flight::new(dma, task)).flatten();
            operation.stage = if flight.is_some() { Stage::Dma } else { Stage::Sending(0) };
            let Some(flight) = flight else { return self.step(ticket) };
            peer.flights.push((ticket, flight));
            self.fly(to);
            return Ok(true);
        }
        operation.stage = match self.policy.choose(peer, ticket, task, shortcut) {
            Method::Alone if task.copy(shortcut, 0..task.bytes()).is_ok() => {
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
        let task = &operation.task;
        let kind = match task.kind() {
            Kind::Put => request::SHARE_PUT,
            _ if method == Method::Split => request::SHARE_GET,
            _ => request::SHARE_STREAM,
        };
        let (peer, len) = (&mut self.peers[operation.to.index()], task.bytes());
        let (share, chunk) =
            (Share::of_origin(peer.offered_bytes, len), self.policy.direct_chunk(len));
        let (span, origin) = (Span::new(ticket, task.whole()), task.address().unwrap_or(0));
        let offer = Offer { span, start: peer.offered_bytes, origin, chunk };
        self.encoder.outlet.try_send(operation.to, kind, offer.as_bytes(), Source::EMPTY)?;
        operation.stage = Stage::Offered { method, share, chunk, spoiled: false };
        peer.offered_bytes += len as u64;
        peer.offered.push_back(ticket);
        Ok(true)
    }
}
