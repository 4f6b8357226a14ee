//! The state of an origin and of each of its peers, and the completion of operations.

use std::collections::VecDeque;
use std::time::Duration;

use policy::{History, Method, Tuner};
use shm::{Backlogs, DmaTransfer, PeerId, Refused, Window};

use super::encoder::Encoder;
use super::operations::{Operation, Operations, Stage};
use super::patience::Patience;
use crate::fault::Fault;
use crate::task::Task;
use crate::wire::Ticket;

/// How far a transfer by DMA has come.
pub enum DmaStage {
    /// The origin has registered its bytes as `window`. `is_sent` says whether the `DMA_COPY` request has gone.
    TargetCopies { window: Window, is_sent: bool },
    /// The origin needs the target's window. `is_sent` says whether the `DMA_REGISTER` request has gone.
    AwaitingWindow { is_sent: bool },
    /// The origin's DMA to or from the target's window is running.
    OriginCopies(DmaTransfer),
    /// That DMA has ended or could not start. `is_sent` says whether the `DMA_UNREGISTER` request has gone.
    Unregistering { was_copied: bool, is_sent: bool },
}

/// What an origin keeps for one target.
#[derive(Default)]
pub struct Peer {
    /// The tuner's timings of long transfers with this target.
    pub history: History,
    /// The transfers that are shared with the target and may have unclaimed bytes, oldest first.
    pub shared: VecDeque<Ticket>,
    /// The total length of all shared transfers so far, which is where the next one starts on the claim counter.
    pub shared_bytes: u64,
    /// The DMA transfers under way, each with its stage.
    pub dmas: Vec<(Ticket, DmaStage)>,
    /// How many operations on this target have started and not completed.
    pub under_way: usize,
    /// The value that [`Outlet::finished`](crate::Outlet::finished) reaches once the last post is served, or 0 if all
    /// are.
    pub posted: u64,
    /// Whether the peer is listed in [`State::active`].
    pub is_active: bool,
    pub patience: Patience,
}

/// All of an origin but its inlet, so that a poll of the inlet can borrow the rest for its replies.
pub struct State<O, T: Task> {
    pub encoder: Encoder<O>,
    pub tuner: Tuner,
    pub operations: Operations<T>,
    pub peers: Vec<Peer>,
    /// The backlog: for each peer, the operations that still have requests to send.
    pub unsent: Backlogs<Ticket>,
    /// The peers that may have operations under way, so that a poll need not visit the others.
    pub active: Vec<PeerId>,
    /// The finished operations that the caller has not taken yet.
    pub completed: VecDeque<(T::Done, Result<(), Fault>)>,
    /// How long a target may be silent before the origin nudges it or takes over its chunks.
    pub patience: Duration,
    /// Whether the last poll copied a chunk of a transfer, or is only waiting out `patience` to do so.
    pub is_copying: bool,
    /// Whether the caller polls in a tight loop, so that most polls skip reading the clock.
    pub is_spinning: bool,
}

impl<O, T: Task> State<O, T> {
    /// Moves an operation from the table to `completed`, and lets the tuner time it.
    #[inline(always)]
    pub fn complete(&mut self, ticket: Ticket, outcome: Result<(), Fault>) {
        let Operation { to, task, .. } = self.operations.remove(ticket);
        let peer = &mut self.peers[to.index()];
        peer.history.note_completion(&self.tuner, ticket.0, || task.request().len);
        self.completed.push_back((task.finish(), outcome));
        peer.under_way -= 1;
        if peer.under_way == 0 {
            peer.shared.clear();
        }
    }

    /// Completes every operation on `peer` with [`Fault::Gone`].
    pub fn fail_all(&mut self, peer: PeerId) {
        self.peers[peer.index()].dmas.clear();
        for ticket in self.operations.tickets_for(peer) {
            self.complete(ticket, Err(Fault::Gone));
        }
        self.unsent.forget(peer);
    }

    /// Records that `bytes` more of a transfer have been moved, or have failed to be, as `outcome` says. Once all its
    /// bytes are settled, neither side touches them any more, so it can complete or start again as messages.
    #[inline(always)]
    pub fn settle(&mut self, ticket: Ticket, bytes: usize, outcome: Result<(), Refused>) {
        let Some(operation) = self.operations.get(ticket) else { return };
        operation.settled += bytes;
        if let Stage::Shared { has_failed, .. } = &mut operation.stage {
            *has_failed |= outcome.is_err();
        }
        if operation.settled < operation.task.request().len {
            return;
        }
        if let Stage::Shared { method: Method::Split, share, .. } = operation.stage {
            self.peers[operation.to.index()].history.note_help(!share.is_all_taken());
        }
        if let Stage::Shared { has_failed: true, .. } = operation.stage {
            (operation.stage, operation.settled) = (Stage::Sending(0), 0);
            self.unsent.push_back(operation.to, ticket);
        } else {
            self.complete(ticket, Ok(()));
        }
    }
}
