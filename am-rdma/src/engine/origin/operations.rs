//! The table of operations under way.

use shm::{PeerId, Share};

use super::policy::Method;
use crate::engine::wire::Ticket;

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
    /// It goes by DMA, and has a flight that says how far it is.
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

struct Slot<T> {
    generation: u32,
    operation: Option<Operation<T>>,
}

pub struct Operations<T> {
    slots: Vec<Slot<T>>,
    free: Vec<u32>,
}

impl<T> Default for Operations<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<T> Operations<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// The ticket that the next operation to be inserted will have.
    #[inline(always)]
    pub fn next_ticket(&mut self) -> Ticket {
        let slot = self.free.last().copied().unwrap_or_else(|| self.grow());
        Ticket { slot, generation: self.slots[slot as usize].generation }
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let slot = self.slots.len() as u32;
        self.slots.push(Slot { generation: 0, operation: None });
        self.free.push(slot);
        slot
    }

    #[inline(always)]
    pub fn insert(&mut self, operation: Operation<T>) {
        let slot = self.free.pop().expect("a ticket was drawn");
        self.slots[slot as usize].operation = Some(operation);
    }

    /// The operation, unless it has completed or the ticket is made up.
    #[inline(always)]
    pub fn get(&mut self, ticket: Ticket) -> Option<&mut Operation<T>> {
        let slot = self.slots.get_mut(ticket.slot as usize)?;
        slot.operation.as_mut().filter(|_| slot.generation == ticket.generation)
    }

    #[inline(always)]
    pub fn remove(&mut self, ticket: Ticket) -> Operation<T> {
        let slot = &mut self.slots[ticket.slot as usize];
        slot.generation = slot.generation.wrapping_add(1);
        self.free.push(ticket.slot);
        slot.operation.take().expect("an operation completes once")
    }

    pub fn tickets_for(&self, peer: PeerId) -> Vec<Ticket> {
        let slots = self.slots.iter().zip(0..);
        slots
            .filter(|(slot, _)| slot.operation.as_ref().is_some_and(|held| held.to == peer))
            .map(|(slot, index)| Ticket { slot: index, generation: slot.generation })
            .collect()
    }
}
