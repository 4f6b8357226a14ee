//! The table of an origin's operations that have started and not yet completed.

use policy::Method;
use shm::{PeerId, Share};
use slab::Slab;

use crate::wire::Ticket;

/// How far an operation has come.
#[derive(Clone, Copy)]
pub enum Stage {
    /// No request has been sent, and no protocol has been chosen.
    New,
    /// Both sides are to share the transfer by this method, but the `ShareRequest` has not been sent yet.
    ToShare(Method),
    /// The operation goes as messages, and the requests for this many of its bytes have been sent.
    Sending(usize),
    /// All requests have been sent, and the origin waits for replies.
    Asked,
    /// The transfer goes by DMA, and its entry in `Peer::dmas` says how far it is.
    Dma,
    /// The `ShareRequest` has been sent, so both sides may claim chunks of the transfer.
    Shared {
        method: Method,
        /// The origin's view of the claim counter.
        share: Share,
        /// How many bytes to claim at a time.
        chunk: usize,
        /// Whether the copy of a chunk has failed. The transfer then starts again as messages, once all bytes are
        /// settled.
        has_failed: bool,
    },
}

/// A task that has been started at the peer `to`.
pub struct Operation<T> {
    pub to: PeerId,
    pub task: T,
    pub stage: Stage,
    /// How many of its bytes have arrived or been copied, or have failed to be copied.
    pub settled: usize,
}

/// The operations by ticket. A ticket has the slab's key in its low 32 bits and the value of `started` above them, so
/// that a late reply cannot match a newer operation with the same key.
pub struct Operations<T> {
    table: Slab<(Ticket, Operation<T>)>,
    /// How many operations have been inserted, modulo 2^32.
    started: u32,
}

#[inline]
fn key(ticket: Ticket) -> usize {
    ticket.0 as u32 as usize
}

impl<T> Operations<T> {
    pub fn new() -> Self {
        Self { table: Slab::new(), started: 0 }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The ticket that the next [`Self::insert`] will assign, so that a request can be sent before that call.
    pub fn next_ticket(&self) -> Ticket {
        Ticket(u64::from(self.started) << u32::BITS | self.table.vacant_key() as u64)
    }

    #[inline(always)]
    pub fn insert(&mut self, operation: Operation<T>) {
        self.table.insert((self.next_ticket(), operation));
        self.started = self.started.wrapping_add(1);
    }

    /// The operation with this ticket, or `None` if it has completed or the ticket was never issued.
    #[inline(always)]
    pub fn get(&mut self, ticket: Ticket) -> Option<&mut Operation<T>> {
        self.table
            .get_mut(key(ticket))
            .filter(|(own, _)| own.0 == ticket.0)
            .map(|(_, operation)| operation)
    }

    #[inline(always)]
    pub fn remove(&mut self, ticket: Ticket) -> Operation<T> {
        let entry = self.table.try_remove(key(ticket)).filter(|(own, _)| own.0 == ticket.0);
        entry.expect("a one-sided operation was completed twice").1
    }

    pub fn tickets_for(&self, peer: PeerId) -> Vec<Ticket> {
        let theirs = self.table.iter().filter(|(_, (_, operation))| operation.to == peer);
        theirs.map(|(_, (ticket, _))| *ticket).collect()
    }
}
