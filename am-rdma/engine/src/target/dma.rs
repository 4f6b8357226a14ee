//! The target's side of transfers by DMA. Whatever it cannot do, the origin repeats as messages.

use shm::PeerId;

use super::server::{Job, Server};
use crate::channel::{Direct, Outlet};
use crate::fault::Malformed;
use crate::host::Host;
use crate::wire::{Loan, Reply, reply, request};

impl<O: Outlet, H: Host> Server<O, H> {
    pub(super) fn serve_loan(
        &mut self,
        from: PeerId,
        tag: u8,
        Loan { span, window, is_put }: Loan,
    ) {
        let ticket = span.place.ticket;
        let dma = self.outlet.direct(from).ok().and_then(Direct::dma);
        let job = dma.zip(self.host.expose(span.extent(), is_put != 0)).and_then(|(dma, bytes)| {
            if tag == request::LEND {
                return Some(Job::Dma(Reply { ticket, value: 0 }, dma.start(&bytes, window).ok()?));
            }
            let window = dma.lend(&bytes).ok()?;
            let reply = Reply { ticket, value: window.offset() };
            self.loans.push((from, ticket, window));
            Some(Job::Reply(reply::WINDOW, reply))
        });
        self.defer(from, job.unwrap_or(Job::Reply(reply::UNABLE, Reply { ticket, value: 0 })));
    }

    pub(super) fn end_loan(
        &mut self,
        from: PeerId,
        Reply { ticket, value }: Reply,
    ) -> Result<(), Malformed> {
        let at = self.loans.iter().position(|(to, lent, _)| (*to, *lent) == (from, ticket));
        self.loans.swap_remove(at.ok_or(Malformed)?);
        let kind = if value == 1 { reply::COPIED } else { reply::UNABLE };
        self.defer(from, Job::Reply(kind, Reply { ticket, value: 0 }));
        Ok(())
    }
}
