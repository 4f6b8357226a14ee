//! The receives and probes. Those that take a source return `None` if the inner PML carries it, and the caller then
//! turns to that.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use opal::pml::call::{ANY_SOURCE, Kind};
use opal::pml::request::Status;
use runtime::Guard;

use super::{Pml, State};
use crate::incoming::{Found, Receive};
use crate::matching::Envelope;
use crate::open_mpi::{Call, Pending, RequestHandle, Runtime, block};

/// The envelope that a receive or a probe asks for, with its wildcards.
#[derive(Clone, Copy)]
struct Pattern {
    envelope: Envelope,
    /// The pattern is for any source, and the inner PML carries some ranks of the communicator, so it must be asked too.
    is_shared: bool,
}

impl State {
    /// The pattern for a source `rank` and a `tag`, or `None` if this PML carries no message that could match.
    #[inline(always)]
    fn pattern(&self, index: u32, rank: i32, tag: i32) -> Option<Pattern> {
        let routes = self.incoming.routes.get(index)?;
        let source = if rank == ANY_SOURCE { None } else { Some(routes.peer(rank)?) };
        Some(Pattern {
            envelope: Envelope::new(routes.naming.context, source, tag),
            is_shared: source.is_none() && routes.is_mixed,
        })
    }

    #[inline(always)]
    fn pattern_of(&self, call: &Call) -> Option<Pattern> {
        self.pattern(call.communicator.context(), call.rank, call.tag)
    }
}

#[inline(always)]
fn receive(call: &Call, request: Pending) -> Receive {
    Receive { unpacker: call.unpacker(), request, source: call.rank, ticket: None }
}

impl Pml {
    /// Gives the receive the oldest matching unexpected message, or else appends it to the posted queue.
    #[inline(always)]
    fn post(&self, mut state: Guard<'_, State>, call: &Call, pattern: Pattern, request: Pending) {
        let State { incoming, outgoing, .. } = &mut *state;
        if let Some(found) = incoming.take_message(outgoing, pattern.envelope) {
            incoming.hand_over(outgoing, found, receive(call, request));
            self.unlock_and_fetch(state);
        } else if pattern.is_shared {
            incoming.post_and_hold(pattern.envelope, receive(call, request), call);
            self.note_remote();
        } else {
            incoming.post(pattern.envelope, receive(call, request));
        }
    }

    /// `MPI_Recv`: receives a message, and returns its status.
    #[inline(always)]
    pub fn receive(&self, runtime: &Runtime, call: &Call) -> Option<Status> {
        let state = self.state.lock();
        let pattern = state.pattern_of(call)?;
        Some(block(
            call,
            #[inline(always)]
            |pending, request| {
                self.post(state, call, pattern, pending);
                self.wait(runtime, "MPI_Recv", request);
            },
        ))
    }

    /// `MPI_Irecv`: posts a receive, and returns its request.
    #[inline(always)]
    pub fn start_receive(&self, call: &Call) -> Option<RequestHandle> {
        let mut state = self.state.lock();
        let pattern = state.pattern_of(call)?;
        let pending = state.outgoing.requests.activate(call);
        let handle = pending.handle();
        self.post(state, call, pattern, pending);
        Some(handle)
    }

    /// `MPI_Send_init` and `MPI_Recv_init`: makes an inactive persistent request for `call`. A receive from a remote rank
    /// gets one too if it may have to be held.
    pub fn persist(&self, call: &Call) -> Option<RequestHandle> {
        let mut state = self.state.lock();
        let is_ours = state.destination(call).is_some()
            || (call.kind() == Kind::Receive
                && state.incoming.routes.get(call.communicator.context()).is_some());
        is_ours.then(|| state.outgoing.requests.take().persist(call))
    }

    /// `MPI_Start`: starts the `call` of a persistent request, which `pending` has just activated. The error is an MPI
    /// error code.
    pub fn restart(&self, runtime: &Runtime, call: &Call, pending: Pending) -> Result<(), c_int> {
        if call.kind() != Kind::Receive {
            return self.restart_send(runtime, call, pending);
        }
        let state = self.state.lock();
        match state.pattern_of(call) {
            Some(pattern) => self.post(state, call, pattern, pending),
            None => self.restart_remote(state, call, pending),
        }
        Ok(())
    }

    /// `None` if this PML carries no message from `rank`, which may be `MPI_ANY_SOURCE`. Otherwise it says whether the
    /// inner PML carries some of them too.
    #[inline(always)]
    pub fn is_shared(&self, context: u32, rank: i32) -> Option<bool> {
        self.state.peek(|state| state.pattern(context, rank, 0).map(|pattern| pattern.is_shared))
    }

    /// Whether the unexpected queue holds any message. A probe asks this first, since it is cheaper than a search.
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        self.state.peek(|state| state.incoming.has_unexpected())
    }

    /// Whether only this PML's rings can have a message for a probe from `rank`: none has come, and no source is remote.
    /// Ask this only while the runtime's shortcut for idle polls is open, since the last answer is kept that long.
    #[inline(always)]
    pub fn has_only_rings_to_probe(&self, context: u32, rank: i32) -> bool {
        let probe = 1 << 63 | u64::from(context) << 32 | u64::from(rank as u32);
        self.idle_probe.load(Relaxed) == probe || self.note_idle_probe(context, rank, probe)
    }

    #[inline(never)]
    fn note_idle_probe(&self, context: u32, rank: i32, probe: u64) -> bool {
        let is_idle = !self.has_unexpected() && self.is_shared(context, rank) == Some(false);
        self.idle_probe.store(if is_idle { probe } else { 0 }, Relaxed);
        is_idle
    }

    /// `MPI_Iprobe` without progress: the status of the oldest unexpected message that matches `rank` and `tag`.
    pub fn probe(&self, context: u32, rank: i32, tag: i32) -> Option<Status> {
        let state = &mut *self.state.lock();
        let pattern = state.pattern(context, rank, tag)?;
        state.incoming.probe(&mut state.outgoing, context, pattern.envelope)
    }

    /// Like [`Self::probe`], for `MPI_Improbe`: it also takes the message out of the queue.
    pub fn take(&self, context: u32, rank: i32, tag: i32) -> Option<(Status, Found)> {
        let state = &mut *self.state.lock();
        let pattern = state.pattern(context, rank, tag)?;
        let found = state.incoming.take_message(&mut state.outgoing, pattern.envelope)?;
        Some((state.incoming.describe(context, found.envelope, found.arrival.len()), found))
    }

    fn hand_over(
        &self,
        mut state: Guard<'_, State>,
        call: &Call,
        found: Found,
        pending: Pending,
    ) -> RequestHandle {
        let (handle, State { incoming, outgoing, .. }) = (pending.handle(), &mut *state);
        incoming.hand_over(outgoing, found, receive(call, pending));
        self.unlock_and_fetch(state);
        handle
    }

    /// `MPI_Mrecv`: receives a message that [`Self::take`] has returned.
    pub fn receive_found(&self, runtime: &Runtime, call: &Call, found: Found) -> Status {
        block(call, |pending, request| {
            self.hand_over(self.state.lock(), call, found, pending);
            self.wait(runtime, "MPI_Mrecv", request);
        })
    }

    /// `MPI_Imrecv`: starts to receive a message that [`Self::take`] has returned.
    pub fn start_receive_found(&self, call: &Call, found: Found) -> RequestHandle {
        let mut state = self.state.lock();
        let pending = state.outgoing.requests.activate(call);
        self.hand_over(state, call, found, pending)
    }
}
