//! Starting operations and seeing them through.

mod knowledge;
mod operations;
mod plan;
mod race;
mod replies;
mod requests;
mod waiting;

use std::collections::VecDeque;

use config::Settings;
use shm::{PeerId, Sink, Source};

use crate::wire::{Place, Ticket};
use crate::{Atomic, Error, Inlet, Outlet, Remote, entry};
use knowledge::Knowledge;
use operations::{Operation, Operations, Stage};
use plan::Policy;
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
        // The request goes first, and the books are kept while it travels.
        let ticket = state.operations.next_ticket();
        let is_next = entry(&mut state.peers, to).unsent.is_empty();
        let is_sent = is_next
            && state.policy.is_short(work.bytes())
            && work.ask(to, Place::new(ticket, remote), &mut state.outlet).is_ok();
        let stage = if is_sent { Stage::Asked } else { Stage::New };
        state.operations.insert(Operation { to, remote, work, token, stage, settled: 0 });
        let peer = &mut state.peers[to.index()];
        if peer.under_way == 0 {
            peer.patience.reset();
        }
        peer.under_way += 1;
        if !std::mem::replace(&mut peer.is_active, true) {
            state.active.push(to);
        }
        if !is_sent {
            peer.unsent.push_back(ticket);
            state.send_unsent(to);
        }
    }

    /// Reads replies and sends what waits. Returns zero only if nothing happened.
    #[inline]
    pub fn progress(&mut self) -> usize {
        let (state, mut culprit) = (&mut self.state, None);
        let mut events = self.inlet.poll(
            #[inline(always)]
            |message| {
                if state.read_reply(message).is_err() {
                    culprit = Some(message.from);
                }
            },
        );
        if let Some(peer) = culprit {
            self.inlet.reject(peer, "a malformed one-sided reply");
        }
        if state.operations.len() > 0 {
            events += state.attend_to_peers();
            state.outlet.flush();
            if events == 0 {
                state.outlet.idle();
            }
        }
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
        self.state.operations.len() == 0 && self.state.completed.is_empty()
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

impl<O: Outlet, T> State<O, T> {
    #[inline(always)]
    fn attend_to_peers(&mut self) -> usize {
        let (mut at, mut events) = (0, 0);
        while let Some(&to) = self.active.get(at) {
            let peer = &mut self.peers[to.index()];
            if peer.under_way == 0 {
                peer.is_active = false;
                self.active.swap_remove(at);
                continue;
            }
            if !peer.unsent.is_empty() {
                events += self.send_unsent(to);
            }
            events += self.wait_for(to);
            at += 1;
        }
        events
    }
}

impl<O, T> State<O, T> {
    #[inline(always)]
    fn complete(&mut self, ticket: Ticket, outcome: Result<(), Error>) {
        let Operation { to, token, .. } = self.operations.remove(ticket);
        self.completed.push_back((token, outcome));
        let peer = &mut self.peers[to.index()];
        peer.under_way -= 1;
        if peer.under_way == 0 {
            peer.offered.clear();
        }
        peer.knowledge.note_completion(ticket);
    }
}
