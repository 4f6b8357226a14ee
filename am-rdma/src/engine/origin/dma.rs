//! Transfers by DMA. The origin lends its bytes and the target copies, or, where the settings allow only
//! the other direction, it borrows the target's. Every window has gone by the time that one completes.

use shm::{Dma, PeerId, Source, Transfer, Window};
use zerocopy::IntoBytes;

use super::State;
use super::operations::Stage;
use crate::engine::wire::{Loan, Reply, Span, reply, request};
use crate::engine::{Kind, Malformed, Outlet, Shortcut, Task};

pub enum Flight {
    /// With whether the target has been told.
    Lending(Window, bool),
    Borrowing(bool),
    Copying(Transfer),
    Returning {
        was_copied: bool,
        is_told: bool,
    },
}

impl Flight {
    /// `None` if the transfer has to go as messages.
    pub fn new(dma: &Dma, task: &mut impl Task) -> Option<Self> {
        let bytes = task.expose()?;
        match dma.lend(&bytes) {
            Ok(window) => Some(Self::Lending(window, false)),
            Err(_) => dma.allows(bytes.direction()).then_some(Self::Borrowing(false)),
        }
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Sends the requests that the flights to one peer have due, and returns how many went.
    #[inline(never)]
    pub(super) fn fly(&mut self, to: PeerId) -> usize {
        let (peer, mut sent) = (&mut self.peers[to.index()], 0);
        for (ticket, flight) in &mut peer.flights {
            let Some(operation) = self.operations.get(*ticket) else { continue };
            if matches!(flight, Flight::Copying(transfer) if transfer.is_finished()) {
                *flight = Flight::Returning { was_copied: true, is_told: false };
            }
            let (span, is_put) = (
                Span::new(*ticket, operation.task.whole()),
                matches!(operation.task.kind(), Kind::Put),
            );
            let loan = |window| Loan { span, window, is_put: is_put.into() };
            let mut send = |kind, head: &[u8]| {
                let is_sent = self.encoder.outlet.try_send(to, kind, head, Source::EMPTY).is_ok();
                sent += usize::from(is_sent);
                is_sent
            };
            match flight {
                Flight::Lending(window, is_told @ false) => {
                    *is_told = send(request::LEND, loan(window.offset()).as_bytes())
                }
                Flight::Borrowing(is_told @ false) => {
                    *is_told = send(request::BORROW, loan(0).as_bytes())
                }
                Flight::Returning { was_copied, is_told: is_told @ false } => {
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
        let at = peer.flights.iter().position(|(flying, _)| *flying == ticket).ok_or(Malformed)?;
        match (tag, &mut peer.flights[at].1) {
            (reply::WINDOW, flight @ Flight::Borrowing(true)) => {
                let dma = self.encoder.outlet.shortcut(operation.to).ok().and_then(Shortcut::dma);
                let transfer = dma
                    .zip(operation.task.expose())
                    .and_then(|(dma, bytes)| dma.start(&bytes, value).ok());
                *flight = transfer.map_or(
                    Flight::Returning { was_copied: false, is_told: false },
                    Flight::Copying,
                );
            }
            (
                reply::COPIED,
                Flight::Lending(_, true) | Flight::Returning { was_copied: true, is_told: true },
            ) => {
                peer.flights.remove(at);
                self.complete(ticket, Ok(()));
            }
            (
                reply::UNABLE,
                Flight::Lending(_, true)
                | Flight::Borrowing(true)
                | Flight::Returning { is_told: true, .. },
            ) => {
                peer.flights.remove(at);
                operation.stage = Stage::Sending(0);
                peer.unsent.push_back(ticket);
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}
