//! The origin's side of transfers by SCIF DMA.
//!
//! Usually the origin registers its bytes as a window, and the target copies. Where `scif_dma` allows only the other
//! direction, the target registers and the origin copies. The window is unregistered before the transfer completes.

use shm::{Dma, Exposed, PeerId, Source};
use zerocopy::IntoBytes;

use super::operations::Stage;
use super::state::{DmaStage, State};
use crate::channel::{Direct, Outlet};
use crate::fault::Malformed;
use crate::task::{Exposure, Kind, Task};
use crate::wire::{DmaRequest, Reply, Span, reply, request};

impl DmaStage {
    /// Registers `bytes` for the target to copy, or else plans to copy from the origin. Returns `None` if neither is
    /// possible, so that the transfer must go as messages.
    pub fn new(dma: &Dma, bytes: &Exposed) -> Option<Self> {
        match dma.register(bytes) {
            Ok(window) => Some(Self::TargetCopies { window, is_sent: false }),
            Err(_) => {
                dma.allows(bytes.direction()).then_some(Self::AwaitingWindow { is_sent: false })
            }
        }
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Sends the next request of each DMA transfer to `to` that has one due. Returns how many requests were sent.
    #[inline(never)]
    pub(super) fn advance_dmas(&mut self, to: PeerId) -> usize {
        let (peer, mut sent) = (&mut self.peers[to.index()], 0);
        for (ticket, stage) in &mut peer.dmas {
            let Some(operation) = self.operations.get(*ticket) else { continue };
            if matches!(stage, DmaStage::OriginCopies(transfer) if transfer.is_finished()) {
                *stage = DmaStage::Unregistering { was_copied: true, is_sent: false };
            }
            let (span, is_put) = (
                Span::new(*ticket, operation.task.request().whole),
                matches!(operation.task.request().kind, Kind::Put),
            );
            let head = |window| DmaRequest { span, window, is_put: is_put.into() };
            let mut send = |kind, head: &[u8]| {
                let is_sent = self.encoder.outlet.try_send(to, kind, head, Source::EMPTY).is_ok();
                sent += usize::from(is_sent);
                is_sent
            };
            match stage {
                DmaStage::TargetCopies { window, is_sent: is_sent @ false } => {
                    *is_sent = send(request::DMA_COPY, head(window.offset()).as_bytes())
                }
                DmaStage::AwaitingWindow { is_sent: is_sent @ false } => {
                    *is_sent = send(request::DMA_REGISTER, head(0).as_bytes())
                }
                DmaStage::Unregistering { was_copied, is_sent: is_sent @ false } => {
                    *is_sent = send(
                        request::DMA_UNREGISTER,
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

    /// Moves a DMA transfer to its next stage. After `UNABLE`, the operation starts again as messages.
    pub(super) fn read_dma_reply(
        &mut self,
        tag: u8,
        Reply { ticket, value }: Reply,
    ) -> Result<(), Malformed> {
        let operation = self.operations.get(ticket).ok_or(Malformed)?;
        let peer = &mut self.peers[operation.to.index()];
        let at = peer.dmas.iter().position(|(held, _)| *held == ticket).ok_or(Malformed)?;
        match (tag, &mut peer.dmas[at].1) {
            (reply::WINDOW, stage @ DmaStage::AwaitingWindow { is_sent: true }) => {
                let dma = self.encoder.outlet.direct(operation.to).ok().and_then(Direct::dma);
                let transfer = dma
                    .zip(operation.task.exposure().and_then(Exposure::unguarded))
                    .and_then(|(dma, bytes)| dma.start(&bytes, value).ok());
                *stage = transfer.map_or(
                    DmaStage::Unregistering { was_copied: false, is_sent: false },
                    DmaStage::OriginCopies,
                );
            }
            (
                reply::COPIED,
                DmaStage::TargetCopies { is_sent: true, .. }
                | DmaStage::Unregistering { was_copied: true, is_sent: true },
            ) => {
                peer.dmas.remove(at);
                self.complete(ticket, Ok(()));
            }
            (
                reply::UNABLE,
                DmaStage::TargetCopies { is_sent: true, .. }
                | DmaStage::AwaitingWindow { is_sent: true }
                | DmaStage::Unregistering { is_sent: true, .. },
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
