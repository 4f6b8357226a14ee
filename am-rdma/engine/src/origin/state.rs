//! An origin's books, and how an operation leaves them.

use std::collections::VecDeque;
use std::time::Duration;

use policy::{History, Method, Tuner};
use shm::{Backlogs, DmaTransfer, PeerId, Window};

use super::encoder::Encoder;
use super::operations::{Operation, Operations, Stage};
use super::patience::Patience;
use crate::fault::Fault;
use crate::task::Task;
use crate::wire::Ticket;

/// How far a transfer by DMA has come.
pub enum DmaStage {
    /// With whether the target has been told.
    Lending(Window, bool),
    Borrowing(bool),
    Copying(DmaTransfer),
    Returning {
        was_copied: bool,
        is_told: bool,
    },
}

/// An origin's dealings with one target.
#[derive(Default)]
pub struct Peer {
    pub history: History,
    /// Transfers that were offered to the target and may have bytes unclaimed, oldest first.
    pub offered: VecDeque<Ticket>,
    /// The total length of all offers so far.
    pub offered_bytes: u64,
    pub dmas: Vec<(Ticket, DmaStage)>,
    pub under_way: usize,
    /// What the outlet said of the last post, or 0 once that has been served.
    pub posted: u64,
    pub is_active: bool,
    pub patience: Patience,
}

pub struct State<O, T: Task> {
    pub encoder: Encoder<O>,
    pub tuner: Tuner,
    pub operations: Operations<T>,
    pub peers: Vec<Peer>,
    /// The operations whose requests have not all been sent.
    pub unsent: Backlogs<Ticket>,
    /// The peers that may have operations under way.
    pub active: Vec<PeerId>,
    pub completed: VecDeque<(T::Done, Result<(), Fault>)>,
    /// How long a target may be silent.
    pub patience: Duration,
    /// The last progress has copied part of a transfer, or was about to.
    pub is_copying: bool,
    /// See [`Origin::set_spinning`](super::Origin::set_spinning).
    pub is_spinning: bool,
}

impl<O, T: Task> State<O, T> {
    #[inline(always)]
    pub fn complete(&mut self, ticket: Ticket, outcome: Result<(), Fault>) {
        let Operation { to, task, .. } = self.operations.remove(ticket);
        let peer = &mut self.peers[to.index()];
        peer.history.note_completion(&self.tuner, ticket.0, || task.request().len);
        self.completed.push_back((task.finish(), outcome));
        peer.under_way -= 1;
        if peer.under_way == 0 {
            peer.offered.clear();
        }
    }

    pub fn fail_all(&mut self, peer: PeerId) {
        self.peers[peer.index()].dmas.clear();
        for ticket in self.operations.tickets_for(peer) {
            self.complete(ticket, Err(Fault::Gone));
        }
        self.unsent.forget(peer);
    }

    /// Accounts for `bytes` of a transfer. Once all are, neither side touches it any more.
    #[inline(always)]
    pub fn settle(&mut self, ticket: Ticket, bytes: usize, were_copied: bool) {
        let Some(operation) = self.operations.get(ticket) else { return };
        operation.settled += bytes;
        if let Stage::Offered { spoiled, .. } = &mut operation.stage {
            *spoiled |= !were_copied;
        }
        if operation.settled < operation.task.request().len {
            return;
        }
        if let Stage::Offered { method: Method::Split, share, .. } = operation.stage {
            self.peers[operation.to.index()].history.note_help(!share.is_all_taken());
        }
        if let Stage::Offered { spoiled: true, .. } = operation.stage {
            (operation.stage, operation.settled) = (Stage::Sending(0), 0);
            self.unsent.push_back(operation.to, ticket);
        } else {
            self.complete(ticket, Ok(()));
        }
    }
}
