//! The table of operations under way.

use policy::Method;
use shm::{PeerId, Share};
use slab::Slab;

use crate::wire::Ticket;

/// How far an operation has come.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Nothing has been sent or decided.
    New,
    /// It is to be offered, and the offer has not gone yet.
    Offering(Method),
    /// It goes as plain messages, and this many of its bytes have gone.
    Sending(usize),
    /// All that is left is to read replies.
    Asked,
    /// It goes by DMA, and its target's books say how far it is.
    Dma,
    /// Both sides may claim its bytes.
    Offered {
        method: Method,
        share: Share,
        chunk: usize,
        /// A claimed chunk was not copied, so it starts afresh once all are accounted for.
        spoiled: bool,
    },
}

pub struct Operation<T> {
    pub to: PeerId,
    pub task: T,
    pub stage: Stage,
    /// The bytes that are accounted for.
    pub settled: usize,
}

/// A ticket is an operation's key, below a count that tells it from earlier ones with that key.
pub struct Operations<T> {
    table: Slab<(Ticket, Operation<T>)>,
    started: u32,
}

#[inline(always)]
fn key(ticket: Ticket) -> usize {
    ticket.0 as u32 as usize
}

impl<T> Operations<T> {
    pub fn new() -> Self {
        Self { table: Slab::new(), started: 0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The ticket that the next operation gets.
    #[inline(always)]
    pub fn next_ticket(&self) -> Ticket {
        Ticket(u64::from(self.started) << u32::BITS | self.table.vacant_key() as u64)
    }

    #[inline(always)]
    pub fn insert(&mut self, operation: Operation<T>) {
        self.table.insert((self.next_ticket(), operation));
        self.started = self.started.wrapping_add(1);
    }

    /// The operation, unless it has completed or the ticket is made up.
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
        entry.expect("an operation completes once").1
    }

    pub fn tickets_for(&self, peer: PeerId) -> Vec<Ticket> {
        let theirs = self.table.iter().filter(|(_, (_, operation))| operation.to == peer);
        theirs.map(|(_, (ticket, _))| *ticket).collect()
    }
}
