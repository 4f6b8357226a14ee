//! The table of operations under way.

use shm::{PeerId, Share};
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::tuner::Method;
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

#[inline(always)]
fn key(ticket: Ticket) -> DefaultKey {
    KeyData::from_ffi(ticket.0).into()
}

#[inline(always)]
fn ticket(key: DefaultKey) -> Ticket {
    Ticket(key.data().as_ffi())
}

pub struct Operations<T>(SlotMap<DefaultKey, Operation<T>>);

impl<T> Operations<T> {
    pub fn new() -> Self {
        Self(SlotMap::new())
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Inserts the operation that `make` returns when it is given its ticket.
    #[inline(always)]
    pub fn insert(&mut self, make: impl FnOnce(Ticket) -> Operation<T>) -> Ticket {
        ticket(self.0.insert_with_key(
            #[inline(always)]
            |key| make(ticket(key)),
        ))
    }

    /// The operation, unless it has completed or the ticket is made up.
    #[inline(always)]
    pub fn get(&mut self, ticket: Ticket) -> Option<&mut Operation<T>> {
        self.0.get_mut(key(ticket))
    }

    #[inline(always)]
    pub fn remove(&mut self, ticket: Ticket) -> Operation<T> {
        self.0.remove(key(ticket)).expect("an operation completes once")
    }

    pub fn tickets_for(&self, peer: PeerId) -> Vec<Ticket> {
        self.0
            .iter()
            .filter(|(_, operation)| operation.to == peer)
            .map(|(key, _)| ticket(key))
            .collect()
    }
}
