//! Starting operations and seeing them through.

mod dma;
mod encoder;
mod operations;
mod patience;
mod replies;
mod requests;
mod sharing;
mod state;

use config::Settings;
use policy::Tuner;
use shm::{Message, PeerId, entry};

use crate::channel::{Inlet, Outlet};
use crate::fault::{Fault, Malformed};
use crate::task::Task;
use encoder::Encoder;
use operations::{Operation, Operations, Stage};
use state::State;

/// Issues operations to all peers.
///
/// One completes when it has taken effect. Over a channel that keeps order, the atomics on one peer take effect in
/// the order of their start. No other operations are ordered.
pub struct Origin<O, I, T: Task> {
    inlet: I,
    state: State<O, T>,
    most_under_way: usize,
}

impl<O: Outlet, I: Inlet, T: Task> Origin<O, I, T> {
    /// An origin that sends through `requests` and reads `replies`.
    pub fn new(settings: &Settings, requests: O, replies: I) -> Self {
        let (peers, unsent, active, completed) = Default::default();
        let (encoder, tuner, operations) =
            (Encoder::new(requests), Tuner::new(settings), Operations::new());
        let state = State {
            encoder,
            tuner,
            operations,
            peers,
            unsent,
            active,
            completed,
            patience: settings.patience,
            is_copying: false,
            is_spinning: false,
        };
        Self { inlet: replies, state, most_under_way: settings.max_operations }
    }

    /// Whether the caller should let some operations complete before it starts more. Heeding this
    /// bounds the memory of both sides.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.state.operations.len() >= self.most_under_way
    }

    /// Starts an operation. It comes back from [`Self::take_completion`] exactly once.
    #[inline(always)]
    pub fn start(&mut self, to: PeerId, task: T) {
        let state = &mut self.state;
        let (request, encoder) = (task.request(), &mut state.encoder);
        let is_short = encoder
            .outlet
            .chunk(to)
            .map_or(state.tuner.is_short(request.len), |most| request.len <= most);
        // The request goes first, and the books are kept while it travels.
        let ticket = state.operations.next_ticket();
        let is_sent = is_short
            && request.is_plain()
            && !state.unsent.has_waiting(to)
            && encoder.ask(to, ticket, &task).is_ok();
        let stage = if is_sent { Stage::Asked } else { Stage::New };
        state.operations.insert(Operation { to, task, stage, settled: 0 });
        let peer = entry(&mut state.peers, to);
        if peer.under_way == 0 {
            peer.patience.reset();
        }
        peer.under_way += 1;
        if !std::mem::replace(&mut peer.is_active, true) {
            state.active.push(to);
        }
        if !is_sent {
            state.unsent.push_back(to, ticket);
            state.send_unsent(to);
        }
    }

    /// Sends a short put, or a short vector that fetches nothing, if it can go at once. It is never answered, and
    /// has no completion, so it must be one that cannot fail. It keeps its place in the order of atomics, and takes
    /// effect before any short put that is started later.
    #[inline(always)]
    pub fn post(&mut self, to: PeerId, task: &impl Task) -> Option<()> {
        let (State { peers, unsent, tuner, encoder, .. }, request) =
            (&mut self.state, task.request());
        let peer = peers.get_mut(to.index()).filter(|_| !unsent.has_waiting(to))?;
        (tuner.is_short(request.len) && !request.is_scattered).then_some(())?;
        peer.posted = encoder.post(to, task)?;
        Some(())
    }

    /// Whether all posts to `to` have taken effect. Asking moves nothing on, and nudges nobody.
    #[inline(always)]
    pub fn are_posts_served(&mut self, to: PeerId) -> bool {
        let State { peers, encoder, .. } = &mut self.state;
        let Some(peer) = peers.get_mut(to.index()).filter(|peer| peer.posted > 0) else {
            return true;
        };
        if encoder.outlet.finished(to) >= peer.posted {
            peer.posted = 0;
        }
        peer.posted == 0
    }

    /// Both [`Inlet::prepare_to_sleep`] and [`Outlet::prepare_to_sleep`].
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.inlet.prepare_to_sleep() & self.state.encoder.outlet.prepare_to_sleep()
    }

    /// Reads a reply that did not come through the inlet. Returns whether it made sense.
    pub fn deliver(&mut self, message: Message<'_>) -> bool {
        self.state.read_reply(message).is_ok()
    }

    /// Reads replies and sends what waits. Returns zero only if nothing happened.
    #[inline]
    pub fn progress(&mut self) -> usize {
        let state = &mut self.state;
        let mut events = self.inlet.poll(
            #[inline(always)]
            |message| state.read_reply(message).map_err(|Malformed| "a malformed one-sided reply"),
        );
        state.is_copying = false;
        if state.operations.len() > 0 {
            events += state.attend_to_peers();
            state.encoder.outlet.flush();
            if events == 0 {
                state.encoder.outlet.idle();
            }
        }
        events
    }

    /// Whether more calls of [`Self::progress`] will move a transfer on within `patience`, whatever its target does.
    #[inline]
    pub fn is_copying(&self) -> bool {
        self.state.is_copying
    }

    /// Says whether the caller will poll again at once, so that not every poll need read the clock.
    #[inline(always)]
    pub fn set_spinning(&mut self, is_spinning: bool) {
        self.state.is_spinning = is_spinning;
    }

    /// An operation that awaits its sending, and whose input is not needed any more. One that has
    /// completed meanwhile is passed over.
    #[inline]
    pub fn take_sent(&mut self) -> Option<&mut T> {
        let State { encoder, operations, .. } = &mut self.state;
        let mut tickets = std::iter::from_fn(|| encoder.sent.pop_front());
        let ticket = tickets.find(|ticket| operations.get(*ticket).is_some())?;
        operations.get(ticket).map(|operation| &mut operation.task)
    }

    /// An operation that has completed, and how it ended.
    #[inline]
    pub fn take_completion(&mut self) -> Option<(T::Done, Result<(), Fault>)> {
        self.state.completed.pop_front()
    }

    /// Whether every operation has come back.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.operations.len() == 0 && self.state.completed.is_empty()
    }

    /// Where the requests go.
    pub fn outlet(&mut self) -> &mut O {
        &mut self.state.encoder.outlet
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
        self.state.fail_all(peer);
        self.state.encoder.outlet.forget(peer);
    }

    /// Fails all operations, although their targets may be alive.
    pub fn abort(&mut self) {
        self.progress();
        for peer in std::mem::take(&mut self.state.active) {
            self.state.peers[peer.index()].is_active = false;
            self.state.withdraw_offers(peer);
            self.state.fail_all(peer);
        }
    }
}

impl<O: Outlet, T: Task> State<O, T> {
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
            if self.unsent.has_waiting(to) {
                events += self.send_unsent(to);
            }
            if !self.peers[to.index()].dmas.is_empty() {
                events += self.advance_dmas(to);
            }
            events += self.wait_for(to);
            at += 1;
        }
        events
    }
}
