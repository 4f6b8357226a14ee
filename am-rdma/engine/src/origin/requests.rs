//! Works off an origin's backlog: chooses the protocol of each waiting operation, and sends its next request.

use policy::{Access, LongTransfer, Method};
use shm::{PeerId, Refusal, Share, Source};
use zerocopy::IntoBytes;

use super::operations::Stage;
use super::state::{DmaStage, State};
use crate::channel::{Direct, Outlet};
use crate::fault::Fault;
use crate::task::{Exposure, Kind, Task};
use crate::wire::{ShareRequest, Span, Ticket, request};

impl<O: Outlet, T: Task> State<O, T> {
    /// Sends the backlog for `to` in order until the channel is full. It stops after one part of a long operation, so
    /// that replies are read in between. Returns how many steps it took.
    #[inline(never)]
    pub(super) fn send_unsent(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&mut ticket) = self.unsent.front(to) {
            match self.step(ticket) {
                Ok(true) => {}
                Ok(false) => return steps + 1,
                Err(Refusal::Gone) => self.complete(ticket, Err(Fault::Gone)),
                Err(Refusal::Full | Refusal::Starved) => break,
            }
            self.unsent.pop_front(to);
            steps += 1;
        }
        steps
    }

    /// Sends the next request of an operation. Returns true if the operation has no more, and so can leave the backlog.
    fn step(&mut self, ticket: Ticket) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let (task, to) = (&operation.task, operation.to);
        let len = task.request().len;
        let sent = match operation.stage {
            Stage::New if self.tuner.has_choice(len) => return self.plan(ticket),
            Stage::ToShare(method) => return self.send_share_request(ticket, method),
            Stage::Sending(sent) => sent,
            _ => 0,
        };
        let chunk = self.encoder.outlet.chunk(to).unwrap_or(self.tuner.chunks.size(len));
        let end = if task.request().is_plain()
            && (len <= chunk || !matches!(task.request().kind, Kind::Put))
        {
            self.encoder.ask(to, ticket, task).map(|()| len)?
        } else {
            let end = self.encoder.send_part(to, ticket, task, operation.settled..sent, chunk)?;
            self.peers[to.index()].patience.reset();
            end
        };
        operation.stage = if end == len { Stage::Asked } else { Stage::Sending(end) };
        Ok(end == len)
    }

    /// Asks the tuner for the method of a long operation, and takes the first step by that method. Messages are the
    /// fallback whenever another method fails. Returns the same as [`Self::step`].
    fn plan(&mut self, ticket: Ticket) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let (to, request) = (operation.to, operation.task.request());
        let direct = self.encoder.outlet.direct(to)?;
        operation.stage = Stage::Sending(0);
        let Some(exposure) = operation.task.exposure() else { return self.step(ticket) };
        let is_unguarded = !matches!(exposure, Exposure::Readable(_));
        let (direction, len, remote) = (request.direction(), request.len, exposure.remote());
        let flow = operation.task.flow();
        let transfer = LongTransfer { id: ticket.0, direction, len, is_unguarded, flow };
        let access = match direct {
            Direct::None => Access::None,
            Direct::Dma(_) => Access::Dma,
            Direct::Kernel(copier) => Access::Kernel {
                can_copy: copier.can(direction),
                is_mapped: exposure.is_mapped(copier),
                is_mappable: copier.is_mappable(exposure.address(), len),
                huge_bytes: &move || remote.map_or(0, |(at, len)| copier.huge_bytes(at, len)),
                trade_notice: &move |own| copier.trade_notice(own),
            },
        };
        match (self.tuner.choose(&mut self.peers[to.index()].history, transfer, access), direct) {
            (method @ (Method::Stream | Method::Split), _) => {
                operation.stage = Stage::ToShare(method)
            }
            (Method::Alone, Direct::Kernel(copier)) => {
                let outcome = exposure.copy(copier, 0..request.len);
                if outcome.is_ok() {
                    self.complete(ticket, Ok(()));
                }
            }
            (Method::Dma, Direct::Dma(dma)) => {
                if let Some(stage) =
                    exposure.unguarded().and_then(|bytes| DmaStage::new(dma, &bytes))
                {
                    operation.stage = Stage::Dma;
                    self.peers[to.index()].dmas.push((ticket, stage));
                    self.advance_dmas(to);
                    return Ok(true);
                }
            }
            _ => {}
        }
        self.step(ticket)
    }

    /// Invites the target to claim chunks of the transfer, and reserves the transfer's range on the pair's claim
    /// counter.
    fn send_share_request(&mut self, ticket: Ticket, method: Method) -> Result<bool, Refusal> {
        let Some(operation) = self.operations.get(ticket) else { return Ok(true) };
        let task = &operation.task;
        let kind = match task.request().kind {
            Kind::Put => request::SHARE_PUT,
            _ if method == Method::Split => request::SHARE_GET,
            _ => request::SHARE_STREAM,
        };
        let (peer, len) = (&mut self.peers[operation.to.index()], task.request().len);
        let (share, chunk) =
            (Share::of_origin(peer.shared_bytes, len), self.tuner.split_chunk(len));
        let (span, origin) = (
            Span::new(ticket, task.request().whole),
            task.exposure().map_or(0, |bytes| bytes.address()),
        );
        let head = ShareRequest { span, counter_start: peer.shared_bytes, origin, chunk };
        self.encoder.outlet.try_send(operation.to, kind, head.as_bytes(), Source::EMPTY)?;
        operation.stage = Stage::Shared { method, share, chunk, has_failed: false };
        peer.shared_bytes += len as u64;
        peer.shared.push_back(ticket);
        Ok(true)
    }
}
