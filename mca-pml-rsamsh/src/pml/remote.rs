//! Serves the [held and forwarded](crate::remote) receives from the inner PML, and keeps the program's other receives and
//! probes there in order with them.
//!
//! The inner PML may run progress in any call, so it is called only with the lock released. Between a probe and the
//! receive that follows it, nothing else can take the message: any call that could is held, or waits for the turn.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use config::Counter;
use opal::pml::call::{ANY_SOURCE, ANY_TAG, Envelope};
use opal::pml::request::{Status, status};
use policy::tuning;
use runtime::{Guard, Reason, note_unfinished};

use super::{Pml, State};
use crate::open_mpi::{
    COUNTS, Call, Communicator, InnerRequest, Pending, Probed, Request, RequestHandle, Runtime,
};
use crate::remote::{Held, Owner, Query, Ticket};

/// Leave to call the inner PML directly, for messages that no held receive wants. With threads, no turn begins until it
/// is dropped, since the call might take a message from under a receive that has been held since.
pub struct Passage<'a>(Option<&'a AtomicUsize>);

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        self.0.inspect(|passages| _ = passages.fetch_sub(1, Release));
    }
}

/// The outcome of [`Pml::settle`].
enum Settled {
    /// The inner PML has no message for the query, or none for a held receive.
    Nothing,
    /// A held receive has got its message.
    Forwarded,
    /// This message is the one that the program's probe finds.
    Probed(Status),
}

impl Pml {
    fn passage(&self, state: &State, index: u32) -> Passage<'_> {
        let is_counted = self.threading.is_multiple() && state.incoming.routes.get(index).is_some();
        Passage(is_counted.then_some(&self.passages).inspect(|all| _ = all.fetch_add(1, Relaxed)))
    }

    /// Has progress look after the remote receives, of which one has just been added.
    pub(super) fn note_remote(&self) {
        self.has_remote.store(true, Relaxed);
        self.vain_polls.store(0, Relaxed);
        note_unfinished();
    }

    /// Whether a call for a remote rank needs no look at the table, which is the usual case.
    #[inline(always)]
    fn is_free_to_pass(&self) -> bool {
        !self.has_remote.load(Relaxed) && !self.threading.is_multiple()
    }

    /// For a receive from a remote rank: its request if it has to be held, and otherwise leave to pass it on.
    #[inline(always)]
    pub fn hold_or_pass(&self, call: &Call) -> Result<RequestHandle, Passage<'_>> {
        if self.is_free_to_pass() {
            return Err(Passage(None));
        }
        let (mut state, query) = (self.state.lock(), Query::of(call));
        if !state.incoming.remote.held.overlaps(query) {
            return Err(self.passage(&state, query.index));
        }
        let request = state.outgoing.requests.activate(call);
        let handle = request.handle();
        self.hold(&mut state, call, request);
        Ok(handle)
    }

    fn hold(&self, state: &mut State, call: &Call, request: Pending) {
        let table = &mut state.incoming.remote.held;
        request.request().set_key(table.next_ticket().key());
        let owner =
            Owner::Remote { call: *call, request, is_on_its_way: false, is_cancelled: false };
        self.note_remote();
        table.push(Held { query: Query::of(call), communicator: call.communicator, owner });
    }

    /// `MPI_Start` for a persistent receive from a remote rank.
    pub(super) fn restart_remote(
        &self,
        mut state: Guard<'_, State>,
        call: &Call,
        request: Pending,
    ) {
        let query = Query::of(call);
        if state.incoming.remote.held.overlaps(query) {
            self.hold(&mut state, call, request);
        } else {
            let _passage = self.passage(&state, query.index);
            drop(state);
            let inner = self.tables.post(call, query.rank, query.tag);
            self.note_forwarded(self.state.lock(), inner, request);
        }
    }

    /// Keeps `request` until `inner` is complete, which it may be already. An error ends it.
    fn note_forwarded(
        &self,
        mut state: Guard<'_, State>,
        inner: Result<InnerRequest, i32>,
        request: Pending,
    ) {
        match inner {
            Ok(inner) if !inner.is_complete() => {
                state.incoming.remote.forwarded.push(inner, request);
                self.note_remote();
            }
            ended => {
                drop(state);
                let failure = |error| Status { MPI_ERROR: error, ..status(0, 0, 0, 0) };
                self.complete_with(ended.map_or_else(failure, InnerRequest::finish), request);
            }
        }
    }

    fn complete_with(&self, status: Status, mut request: Pending) {
        request.set_status(status);
        self.state.lock().outgoing.requests.complete(request);
    }

    /// Posts the held receive `ticket` in the inner PML, for `query`. Its entry stays until then, to hold later ones back.
    fn forward(&self, mut state: Guard<'_, State>, ticket: Ticket, query: Query) {
        let Some(call) = state.incoming.send_on_its_way(query.index, ticket) else { return };
        COUNTS.raise_alone(Counter::PmlForwarded);
        drop(state);
        let inner = self.tables.post(&call, query.rank, query.tag);
        let mut state = self.state.lock();
        let held = state.incoming.remote.held.remove(query.index, ticket);
        if let Some(Held { owner: Owner::Remote { request, is_cancelled, .. }, .. }) = held {
            if is_cancelled && let Ok(inner) = &inner {
                state = state.unlocked(|| inner.cancel());
            }
            self.note_forwarded(state, inner, request);
        }
    }

    /// Probes the inner PML for `query`, and gives a message to the entry that MPI's order demands. The caller has the
    /// turn, which began before the ticket `newer` was issued.
    ///
    /// The message that a probe finds belongs to the oldest entry that matches it, unless that has `MPI_ANY_TAG` and
    /// the sender has an older message. The search then goes on from that one, and so reaches ever older entries.
    fn settle(&self, probed: &Probed, mut query: Query, newer: Ticket) -> Settled {
        while let Some(found) = self.tables.peek(probed, query.rank, query.tag) {
            let message = Query { rank: found.MPI_SOURCE, tag: found.MPI_TAG, ..query };
            let mut state = self.state.lock();
            let table = &mut state.incoming.remote.held;
            let oldest = table.oldest_for(message).filter(|ticket| *ticket < newer);
            let Some((ticket, held)) =
                oldest.and_then(|ticket| Some((ticket, table.get(query.index, ticket)?)))
            else {
                break;
            };
            if held.query.tag == ANY_TAG && query.tag != ANY_TAG {
                query = Query { tag: ANY_TAG, ..message };
            } else if let Owner::Probe = held.owner {
                return Settled::Probed(found);
            } else {
                self.forward(state, ticket, message);
                return Settled::Forwarded;
            }
        }
        Settled::Nothing
    }

    /// Takes the turn, unless another call has it or is passing.
    fn take_turn(&self, state: &mut State) -> bool {
        self.passages.load(Acquire) == 0
            && !std::mem::replace(&mut state.incoming.remote.is_turn_taken, true)
    }

    /// Serves the held receives of one query, and returns whether any was forwarded.
    fn take_a_turn(&self) -> bool {
        let Some(mut state) = self.state.try_lock() else { return false };
        let remote = &mut state.incoming.remote;
        if remote.held.is_empty()
            || (!remote.is_turn_taken && std::mem::take(&mut remote.is_turn_wanted))
            || !self.take_turn(&mut state)
        {
            return false;
        }
        let table = &mut state.incoming.remote.held;
        let (query, ticket) = table.next_query().expect("the table is not empty");
        let is_forwarded = if table.is_unobstructed(query, ticket) {
            self.forward(state, ticket, query);
            true
        } else {
            let held = table.get(query.index, ticket).expect("the table has just named it");
            let (probed, newer) = (Probed::new(held.communicator), table.next_ticket());
            // With many queries, the oldest message of all is the likeliest to have a receive.
            let widest = table.has_others_beside(query).then(|| query.widest());
            drop(state);
            let mut queries = widest.into_iter().chain([query]);
            queries.any(|query| matches!(self.settle(&probed, query, newer), Settled::Forwarded))
        };
        self.state.lock().incoming.remote.is_turn_taken = false;
        is_forwarded
    }

    /// The part of progress that calls the inner PML. Returns the number of receives that it has moved on.
    ///
    /// A probe costs as much as a poll of the inner PML. So a call that `is_blocking`, and will soon poll again, seldom
    /// probes for receives that have waited long.
    #[inline(always)]
    pub fn poll_remote(&self, is_blocking: bool) -> usize {
        if !self.has_remote.load(Relaxed) {
            return 0;
        }
        let polls = self.vain_polls.load(Relaxed).wrapping_add(1);
        self.vain_polls.store(polls, Relaxed);
        let is_due = polls < tuning::EAGER_PROBES || polls.is_multiple_of(tuning::POLLS_PER_PROBE);
        self.serve_remote(is_due || !is_blocking)
    }

    /// Waits for a request of a rank that has remote receives. If only the inner PML can end it, or is likely to, that is
    /// polled at full rate.
    #[inline(never)]
    pub(super) fn wait_beside_remote(
        &self,
        runtime: &Runtime,
        reason: Reason,
        request: Request<'_>,
    ) {
        let Envelope { context, rank, .. } = request.envelope();
        let is_remote = self.is_shared(context, rank).is_none();
        let is_expected =
            rank == ANY_SOURCE && self.state.peek(|state| state.incoming.remote.is_expected);
        runtime.wait_until(reason, || {
            if is_remote {
                runtime.hasten();
            }
            if (is_remote || is_expected) && !request.is_complete() {
                self.poll_remote(is_remote);
            }
            request.is_complete()
        });
    }

    #[inline(never)]
    fn serve_remote(&self, may_probe: bool) -> usize {
        let turns = (0..tuning::FORWARDED_PER_POLL).take_while(|_| may_probe && self.take_a_turn());
        let mut events = turns.count();
        if events > 0 {
            self.vain_polls.store(0, Relaxed);
        }
        let take = |state: &mut State| {
            let remote = &mut state.incoming.remote;
            let complete = remote.forwarded.take_complete();
            self.has_remote.store(!remote.is_empty(), Relaxed);
            complete
        };
        while let Some((inner, request)) = self.state.update_quietly(take).flatten() {
            self.complete_with(inner.finish(), request);
            events += 1;
        }
        events
    }

    /// Runs the program's non-blocking `probe` of the inner PML, which takes a rank and a tag, so that it finds no message
    /// that a held receive is to get. `None` means that there is nothing to find for now.
    pub fn probe_remote<T>(
        &self,
        communicator: Communicator,
        [rank, tag]: [i32; 2],
        probe: impl FnOnce(i32, i32) -> T,
    ) -> Option<T> {
        if self.is_free_to_pass() {
            return Some(probe(rank, tag));
        }
        let (mut state, query) =
            (self.state.lock(), Query { index: communicator.context(), rank, tag });
        if !state.incoming.remote.held.overlaps(query) {
            let _passage = self.passage(&state, query.index);
            drop(state);
            return Some(probe(rank, tag));
        } else if !self.take_turn(&mut state) {
            state.incoming.remote.is_turn_wanted = true;
            return None;
        }
        let table = &mut state.incoming.remote.held;
        let ticket = table.push(Held { query, communicator, owner: Owner::Probe });
        let (probed, newer) = (Probed::new(communicator), table.next_ticket());
        drop(state);
        let outcome = loop {
            match self.settle(&probed, query, newer) {
                Settled::Nothing => break None,
                Settled::Forwarded => {}
                Settled::Probed(found) => break Some(probe(found.MPI_SOURCE, found.MPI_TAG)),
            }
        };
        let remote = &mut self.state.lock().incoming.remote;
        remote.held.remove(query.index, ticket);
        remote.is_turn_taken = false;
        outcome
    }

    /// `MPI_Cancel` for a receive that is forwarded, or held for a remote rank. The lock comes back for any other request.
    pub(super) fn cancel_remote<'a>(
        &self,
        mut state: Guard<'a, State>,
        request: Request<'_>,
    ) -> Option<Guard<'a, State>> {
        let (State { incoming, outgoing, .. }, index) = (&mut *state, request.envelope().context);
        if let Some((inner, request)) = incoming.remote.forwarded.take(request) {
            state = state.unlocked(|| inner.cancel());
            self.note_forwarded(state, Ok(inner), request);
            return None;
        }
        let table = &mut incoming.remote.held;
        let ticket = Ticket::from_key(request.key());
        match ticket.and_then(|ticket| table.get(index, ticket)).map(|held| &mut held.owner) {
            Some(Owner::Remote { request: own, is_on_its_way, is_cancelled, .. })
                if own.request() == request =>
            {
                *is_cancelled = true;
                if !*is_on_its_way
                    && let Some(Held { owner: Owner::Remote { request, .. }, .. }) =
                        table.remove(index, ticket?)
                {
                    outgoing.requests.cancel(request);
                }
                None
            }
            _ => Some(state),
        }
    }
}
