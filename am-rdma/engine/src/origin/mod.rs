//! [`Origin`], which starts one-sided operations and drives them to completion.

mod dma;
mod encoder;
mod operations;
mod patience;
mod replies;
mod requests;
mod sharing;
mod state;

use config::Settings;
use policy::{Flow, Tuner};
use shm::{Message, PeerId, entry};

use crate::channel::{Inlet, Outlet};
use crate::fault::{Fault, Malformed};
use crate::task::Task;
use encoder::Encoder;
use operations::{Operation, Operations, Stage};
use state::State;

/// Issues one-sided operations to all peers.
///
/// An operation completes when it has taken effect. Over a channel that keeps order, the atomics on one peer take
/// effect in the order in which they were started. No other operations are ordered.
pub struct Origin<O, I, T: Task> {
    inlet: I,
    state: State<O, T>,
    /// The parameter `max_operations`, from which on [`Self::is_crowded`] holds.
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

    /// Whether `max_operations` or more are under way, so that the caller should let some complete before it starts
    /// more. Doing so bounds the memory of both origin and target.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.state.operations.len() >= self.most_under_way
    }

    /// Starts `task` at the peer `to`. It comes back from [`Self::take_completion`] exactly once.
    #[inline(always)]
    pub fn start(&mut self, to: PeerId, task: T) {
        let state = &mut self.state;
        let (request, encoder) = (task.request(), &mut state.encoder);
        let is_short = encoder
            .outlet
            .chunk(to)
            .map_or(state.tuner.is_short(request.len), |most| request.len <= most);
        // The request is sent before the operation enters the table, so that the bookkeeping overlaps its journey.
        let ticket = state.operations.next_ticket();
        let is_sent = is_short
            && request.is_plain()
            && !state.unsent.has_waiting(to)
            && encoder.ask(to, ticket, &task).is_ok();
        let stage = if is_sent { Stage::Asked } else { Stage::New };
        // One half of an exchange may be copied all at once, which a caller that does not wait must be spared.
        let awaits_progress = !is_sent && matches!(task.flow(), Flow::Exchange);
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
            if !awaits_progress {
                state.send_unsent(to);
            }
        }
    }

    /// Sends a short put, or a short vector atomic that fetches nothing, with no reply and no completion. The task must
    /// thus be one that cannot fail. Returns `None` if it cannot go at once, and the caller must then start it.
    ///
    /// A post keeps its place in the order of atomics, and takes effect before any short put that is started later.
    #[inline(always)]
    pub fn post(&mut self, to: PeerId, task: &impl Task) -> Option<()> {
        let (State { peers, unsent, tuner, encoder, .. }, request) =
            (&mut self.state, task.request());
        let peer = peers.get_mut(to.index()).filter(|_| !unsent.has_waiting(to))?;
        (tuner.is_short(request.len) && !request.is_scattered).then_some(())?;
        peer.posted = encoder.post(to, task)?;
        Some(())
    }

    /// Whether all posts to `to` have taken effect. This only reads the ring's credit: it neither polls nor wakes the
    /// target.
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

    /// Asks to be woken by a reply, or by room for a request. Returns false if the caller must poll before it sleeps.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.inlet.prepare_to_sleep() & self.state.encoder.outlet.prepare_to_sleep()
    }

    /// Reads a reply that the caller has received itself, not through the inlet. Returns false if it is malformed.
    pub fn deliver(&mut self, message: Message<'_>) -> bool {
        self.state.read_reply(message).is_ok()
    }

    /// Reads replies, sends the requests in the backlog, and copies chunks of shared transfers. Returns a count of
    /// events, which is zero only if nothing happened.
    #[inline]
    pub fn progress(&mut self) -> usize {
        let state = &mut self.state;
        let mut events = self.inlet.poll(
            #[inline(always)]
            |message| state.read_reply(message).map_err(|Malformed| "a malformed one-sided reply"),
        );
        state.is_copying = false;
        if state.operations.len() > 0 {
            events += state.advance_peers();
            state.encoder.outlet.flush();
            if events == 0 {
                state.encoder.outlet.idle();
            }
        }
        events
    }

    /// Whether further calls of [`Self::progress`] will advance a transfer within `patience`, even if its target does
    /// nothing. A caller that polls rarely should then keep polling.
    #[inline]
    pub fn is_copying(&self) -> bool {
        self.state.is_copying
    }

    /// Tells the origin whether the caller polls in a tight loop, in which case only some polls read the clock.
    pub fn set_spinning(&mut self, is_spinning: bool) {
        self.state.is_spinning = is_spinning;
    }

    /// The next task with `awaits_sending` whose input has all been sent, and so may be reused. Tasks that have
    /// completed meanwhile are skipped.
    #[inline]
    pub fn take_sent(&mut self) -> Option<&mut T> {
        let State { encoder, operations, .. } = &mut self.state;
        let mut tickets = std::iter::from_fn(|| encoder.sent.pop_front());
        let ticket = tickets.find(|ticket| operations.get(*ticket).is_some())?;
        operations.get(ticket).map(|operation| &mut operation.task)
    }

    /// The next operation that has completed, with its outcome.
    #[inline]
    pub fn take_completion(&mut self) -> Option<(T::Done, Result<(), Fault>)> {
        self.state.completed.pop_front()
    }

    /// Like [`Self::take_completion`], for the first operation that has succeeded and `is_wanted`.
    pub fn take_success(&mut self, is_wanted: impl Fn(&T::Done) -> bool) -> Option<T::Done> {
        let completed = &mut self.state.completed;
        let at = completed.iter().position(|(done, outcome)| outcome.is_ok() && is_wanted(done))?;
        completed.remove(at).map(|(done, _)| done)
    }

    /// Whether every operation has completed, and has been taken from [`Self::take_completion`].
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.operations.len() == 0 && self.state.completed.is_empty()
    }

    /// The outlet through which requests are sent.
    pub fn outlet(&mut self) -> &mut O {
        &mut self.state.encoder.outlet
    }

    /// The inlet through which replies arrive.
    #[inline]
    pub fn inlet(&mut self) -> &mut I {
        &mut self.inlet
    }

    /// Reads the last replies of a peer that has left or died, and then fails the remaining operations on it.
    pub fn forget(&mut self, peer: PeerId) {
        let under_way = |origin: &mut Self| entry(&mut origin.state.peers, peer).under_way;
        while under_way(self) > 0 && self.progress() > 0 {}
        self.state.fail_all(peer);
        self.state.encoder.outlet.forget(peer);
    }

    /// Fails all operations with [`Fault::Gone`], even though their targets may be alive and may still serve them.
    pub fn abort(&mut self) {
        self.progress();
        for peer in std::mem::take(&mut self.state.active) {
            self.state.peers[peer.index()].is_active = false;
            self.state.withdraw_shares(peer);
            self.state.fail_all(peer);
        }
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Takes the operations on each active peer a step further, and drops idle peers from `active`. Returns a count of
    /// events.
    #[inline(always)]
    fn advance_peers(&mut self) -> usize {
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
