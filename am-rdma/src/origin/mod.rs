//! Starting operations and seeing them through.

mod operations;
mod plan;
mod race;
mod replies;
mod requests;
mod waiting;

use std::collections::VecDeque;

use config::Settings;
use shm::{PeerId, Sink, Source};

use crate::wire::Ticket;
use crate::{Atomic, Error, Inlet, Outlet, Remote, entry};
use operations::{Operation, Operations};
use plan::{Knowledge, Policy};
use waiting::Patience;

/// What to do at a place in a peer's memory. Local bytes are in use until the operation completes.
pub enum Work {
    /// Write these bytes there.
    Put(Source<'static>),
    /// Fill these bytes from there.
    Get(Sink<'static>),
    /// Apply an atomic there, and store the old value at the front of the sink, if one is given.
    Atomic(Atomic, Option<Sink<'static>>),
}

impl Work {
    /// How many bytes it moves.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        match self {
            Self::Put(source) => source.len(),
            Self::Get(sink) => sink.len(),
            Self::Atomic(atomic, _) => atomic.width as usize,
        }
    }
}

/// An origin's dealings with one target.
#[derive(Default)]
struct Peer {
    /// Operations whose requests have not all been sent, oldest first.
    unsent: VecDeque<Ticket>,
    /// Transfers that were offered to the target and may have bytes unclaimed, oldest first.
    offered: VecDeque<Ticket>,
    /// The total length of all offers so far.
    offered_bytes: u64,
    under_way: usize,
    is_active: bool,
    knowledge: Knowledge,
    patience: Patience,
}

/// Issues operations to all peers. `T` is the caller's token for one of them.
///
/// Operations are not ordered among themselves. One completes when it has taken effect.
pub struct Origin<O, I, T> {
    inlet: I,
    state: State<O, T>,
}

struct State<O, T> {
    outlet: O,
    policy: Policy,
    operations: Operations<T>,
    peers: Vec<Peer>,
    /// The peers that may have operations under way.
    active: Vec<PeerId>,
    completed: VecDeque<(T, Result<(), Error>)>,
    most_under_way: usize,
}

impl<O: Outlet, I: Inlet, T> Origin<O, I, T> {
    /// An origin that sends through `requests` and reads `replies`.
    pub fn new(settings: &Settings, requests: O, replies: I) -> Self {
        let state = State {
            outlet: requests,
            policy: Policy::new(settings),
            operations: Operations::default(),
            peers: Vec::new(),
            active: Vec::new(),
            completed: VecDeque::new(),
            most_under_way: settings.max_operations,
        };
        Self { inlet: replies, state }
    }

    /// Whether the caller should let some operations complete before it starts more. Heeding this
    /// bounds the memory of both sides.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.state.operations.len() >= self.state.most_under_way
    }

    /// Starts an operation. `token` comes back from [`Self::take_completion`] exactly once.
    #[inline(always)]
    pub fn start(&mut self, to: PeerId, remote: Remote, work: Work, token: T) {
        let state = &mut self.state;
        let ticket = state.operations.insert(Operation::new(to, remote, work, token));
        let peer = entry(&mut state.peers, to);
        peer.under_way += 1;
        if !std::mem::replace(&mut peer.is_active, true) {
            state.active.push(to);
        }
        if !(peer.unsent.is_empty() && state.send_short(ticket)) {
            state.peers[to.index()].unsent.push_back(ticket);
            state.send_unsent(to);
        }
    }

    /// Reads replies and sends what waits. Returns zero only if nothing happened.
    #[inline]
    pub fn progress(&mut self) -> usize {
        let (state, mut culprit) = (&mut self.state, None);
        let mut events = self.inlet.poll(|message| {
            if state.read_reply(message).is_err() {
                culprit = Some(message.from);
            }
        });
        if let Some(peer) = culprit {
            self.inlet.reject(peer, "a malformed one-sided reply");
        }
        let mut at = 0;
        while let Some(&to) = state.active.get(at) {
            let peer = &mut state.peers[to.index()];
            if peer.under_way == 0 {
                (peer.is_active, peer.patience) = Default::default();
                peer.offered.clear();
                state.active.swap_remove(at);
                continue;
            }
            if !peer.unsent.is_empty() {
                events += state.send_unsent(to);
            }
            events += state.wait_for(to);
            at += 1;
        }
        state.outlet.flush();
if events == 0 { state.outlet.idle(); }
        events
    }

    /// The token of an operation that has completed, and how it ended.
    #[inline]
    pub fn take_completion(&mut self) -> Option<(T, Result<(), Error>)> {
        self.state.completed.pop_front()
    }

    /// Whether every token has come back.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.active.is_empty() && self.state.completed.is_empty()
    }

    /// Where the replies come from.
    #[inline]
    pub fn inlet(&mut self) -> &mut I {
        &mut self.inlet
    }

    /// Fails the operations on a peer that has gone, once the replies that it left have been read.
    pub fn forget(&mut self, peer: PeerId) {
        let under_way = |origin: &mut Self| entry(&mut origin.state.peers, peer).under_way;
        while under_way(self) > 0 && self.progress() > 0 {}
        for ticket in self.state.operations.tickets_for(peer) {
            self.state.complete(ticket, Err(Error::Gone));
        }
        self.state.peers[peer.index()].unsent.clear();
        self.state.outlet.forget(peer);
    }
}

impl<O, T> State<O, T> {
    #[inline(always)]
    fn complete(&mut self, ticket: Ticket, outcome: Result<(), Error>) {
        let operation = self.operations.remove(ticket);
        let peer = &mut self.peers[operation.to.index()];
peer.under_way -= 1;
peer.knowledge.note_completion(ticket);
        self.completed.push_back((operation.token, outcome));
    }
}
