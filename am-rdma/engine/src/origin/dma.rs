//! Transfers by DMA. The origin lends its bytes and the target copies, or, where the settings allow only
//! the other direction, it borrows the target's. Every window has gone by the time that one completes.

use shm::{Dma, Exposed, PeerId, Source};
use zerocopy::IntoBytes;

use super::operations::Stage;
use super::state::{DmaStage, State};
use crate::channel::{Direct, Outlet};
use crate::fault::Malformed;
use crate::task::{Exposure, Kind, Task};
use crate::wire::{Loan, Reply, Span, reply, request};

impl DmaStage {
    /// `None` if the transfer has to go as messages.
    pub fn new(dma: &Dma, bytes: &Exposed) -> Option<Self> {
        match dma.lend(bytes) {
            Ok(window) => Some(Self::Lending(window, false)),
            Err(_) => dma.allows(bytes.direction()).then_some(Self::Borrowing(false)),
        }
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Sends the requests that the transfers to one peer have due, and returns how many went.
    #[inline(never)]
    pub(super) fn advance_dmas(&mut self, to: PeerId) -> usize {
        let (peer, mut sent) = (&mut self.peers[to.index()], 0);
        for (ticket, stage) in &mut peer.dmas {
            let Some(operation) = self.operations.get(*ticket) else { continue };
            if matches!(stage, DmaStage::Copying(transfer) if transfer.is_finished()) {
                *stage = DmaStage::Returning { was_copied: true, is_told: false };
            }
            let (span, is_put) = (
                Span::new(*ticket, operation.task.request().whole),
                matches!(operation.task.request().kind, Kind::Put),
            );
            let loan = |window| Loan { span, window, is_put: is_put.into() };
            let mut send = |kind, head: &[u8]| {
                let is_sent = self.encoder.outlet.try_send(to, kind, head, Source::EMPTY).is_ok();
                sent += usize::from(is_sent);
                is_sent
            };
            match stage {
                DmaStage::Lending(window, is_told @ false) => {
                    *is_told = send(request::LEND, loan(window.offset()).as_bytes())
                }
                DmaStage::Borrowing(is_told @ false) => {
                    *is_told = send(request::BORROW, loan(0).as_bytes())
                }
                DmaStage::Returning { was_copied, is_told: is_told @ false } => {
                    *is_told = send(
                        request::RETURN,
                        Reply { ticket: *ticket, value: (*was_copied).into() }.as_bytes(),
                    );
                }
                _ => {}
            }
        }
        if sent > 0 {
            peer.patience.reset();
        }
        sent
    }

    pub(super) fn read_dma_reply(
        &mut self,
        tag: u8,
        Reply { ticket, value }: Reply,
    ) -> Result<(), Malformed> {
        let operation = self.operations.get(ticket).ok_or(Malformed)?;
        let peer = &mut self.peers[operation.to.index()];
        let at = peer.dmas.iter().position(|(held, _)| *held == ticket).ok_or(Malformed)?;
        match (tag, &mut peer.dmas[at].1) {
            (reply::WINDOW, stage @ DmaStage::Borrowing(true)) => {
                let dma = self.encoder.outlet.direct(operation.to).ok().and_then(Direct::dma);
                let transfer = dma
                    .zip(operation.task.exposure().and_then(Exposure::unguarded))
                    .and_then(|(dma, bytes)| dma.start(&bytes, value).ok());
                *stage = transfer.map_or(
                    DmaStage::Returning { was_copied: false, is_told: false },
                    DmaStage::Copying,
                );
            }
            (
                reply::COPIED,
                DmaStage::Lending(_, true)
                | DmaStage::Returning { was_copied: true, is_told: true },
            ) => {
                peer.dmas.remove(at);
                self.complete(ticket, Ok(()));
            }
            (
                reply::UNABLE,
                DmaStage::Lending(_, true)
                | DmaStage::Borrowing(true)
                | DmaStage::Returning { is_told: true, .. },
            ) => {
                peer.dmas.remove(at);
                operation.stage = Stage::Sending(0);
                self.unsent.push_back(operation.to, ticket);
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}
