//! The target's side of transfers by SCIF DMA. If any step fails, it replies `UNABLE`, and the origin uses messages.

use shm::PeerId;

use super::server::{Job, Server};
use crate::channel::{Direct, Outlet};
use crate::fault::Malformed;
use crate::host::Host;
use crate::wire::{DmaRequest, Reply, reply, request};

impl<O: Outlet, H: Host> Server<O, H> {
    /// Starts the copy for a `DMA_COPY` request, or registers the target's bytes for a `DMA_REGISTER` request.
    pub(super) fn serve_dma(
        &mut self,
        from: PeerId,
        tag: u8,
        DmaRequest { span, window, is_put }: DmaRequest,
    ) {
        let ticket = span.start.ticket;
        let dma = self.outlet.direct(from).ok().and_then(Direct::dma);
        let job = dma.zip(self.host.expose(span.extent(), is_put != 0)).and_then(|(dma, bytes)| {
            if tag == request::DMA_COPY {
                return Some(Job::Dma(Reply { ticket, value: 0 }, dma.start(&bytes, window).ok()?));
            }
            let window = dma.register(&bytes).ok()?;
            let reply = Reply { ticket, value: window.offset() };
            self.windows.push((from, ticket, window));
            Some(Job::Reply(reply::WINDOW, reply))
        });
        self.defer(from, job.unwrap_or(Job::Reply(reply::UNABLE, Reply { ticket, value: 0 })));
    }

    /// Serves a `DMA_UNREGISTER` request. The reply follows the dropping of the window, so that no window outlives its
    /// operation.
    pub(super) fn unregister_window(
        &mut self,
        from: PeerId,
        Reply { ticket, value }: Reply,
    ) -> Result<(), Malformed> {
        let at = self.windows.iter().position(|(to, held, _)| (*to, *held) == (from, ticket));
        self.windows.swap_remove(at.ok_or(Malformed)?);
        let kind = if value == 1 { reply::COPIED } else { reply::UNABLE };
        self.defer(from, Job::Reply(kind, Reply { ticket, value: 0 }));
        Ok(())
    }
}
