//! Receives and probes. Each returns `None` where the source is ob1's.

use std::ffi::c_int;

use opal::pml::call::{ANY_SOURCE, Kind};
use opal::pml::request::Status;
use runtime::Guard;

use super::{Pml, State};
use crate::incoming::{Found, Receive};
use crate::matching::Envelope;
use crate::open_mpi::{Call, Pending, RequestHandle, Runtime, block};

/// What a receive or a probe asks for.
#[derive(Clone, Copy)]
struct Pattern {
    envelope: Envelope,
    /// It is for any source, and some are ob1's.
    is_shared: bool,
}

impl State {
    #[inline(always)]
    fn pattern(&self, context: u16, rank: i32, tag: i32) -> Option<Pattern> {
        let routes = self.incoming.routes.get(context)?;
        let source = if rank == ANY_SOURCE { None } else { Some(routes.peer(rank)?) };
        Some(Pattern {
            envelope: Envelope::new(context, source, tag),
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
    Receive { unpacker: call.unpacker(), request, source: call.rank, twin: None }
}

impl Pml {
    #[inline(always)]
    fn post(&self, mut state: Guard<'_, State>, call: &Call, pattern: Pattern, request: Pending) {
        let State { incoming, outgoing, .. } = &mut *state;
        if let Some(found) = incoming.take_message(outgoing, pattern.envelope) {
            incoming.hand_over(outgoing, found, receive(call, request));
            self.unlock_and_fetch(state);
        } else if pattern.is_shared {
            self.post_with_twin(state, call, pattern.envelope, request);
        } else {
            incoming.post(pattern.envelope, receive(call, request));
        }
    }

    #[inline(never)]
    fn post_with_twin(
        &self,
        mut state: Guard<'_, State>,
        call: &Call,
        pattern: Envelope,
        mut request: Pending,
    ) {
        let was_posting_twin = std::mem::replace(&mut state.is_posting_twin, true);
        drop(state);
        let twin = (self.services.post_twin)(call, request.request());
        let state = &mut *self.state.lock();
        state.is_posting_twin = was_posting_twin;
        match twin {
            Ok(twin) => {
                state.incoming.post(pattern, Receive { twin: Some(twin), ..receive(call, request) })
            }
            Err(status) => {
                request.set_status(status);
                state.outgoing.requests.complete(request);
            }
        }
    }

    /// Completes a receive whose twin has got a message.
    pub fn note_twin_finished(&self, request: Pending) {
        let state = &mut *self.state.lock();
        state.incoming.unpost(request.request());
        state.outgoing.requests.complete(request);
    }

    /// A blocking receive.
    #[inline(always)]
    pub fn receive(&self, runtime: &Runtime, call: &Call) -> Option<Status> {
        let state = self.state.lock();
        let pattern = state.pattern_of(call)?;
        Some(block(
            call,
            #[inline(always)]
            |pending, request| {
                self.post(state, call, pattern, pending);
                Self::wait(runtime, "MPI_Recv", request);
            },
        ))
    }

    /// A non-blocking receive.
    #[inline(always)]
    pub fn start_receive(&self, call: &Call) -> Option<RequestHandle> {
        let mut state = self.state.lock();
        let pattern = state.pattern_of(call)?;
        let pending = state.outgoing.requests.activate(call);
        let handle = pending.handle();
        self.post(state, call, pattern, pending);
        Some(handle)
    }

    /// A persistent request for a send or a receive.
    pub fn persist(&self, call: &Call) -> Option<RequestHandle> {
        let mut state = self.state.lock();
        let is_ours = state.destination(call).is_some()
            || (call.kind() == Kind::Receive && state.pattern_of(call).is_some());
        is_ours.then(|| state.outgoing.requests.take().persist(call))
    }

    /// Starts one.
    pub fn restart(&self, runtime: &Runtime, call: &Call, pending: Pending) -> Result<(), c_int> {
        if call.kind() != Kind::Receive {
            return self.restart_send(runtime, call, pending);
        }
        let state = self.state.lock();
        let pattern = state
            .pattern_of(call)
            .expect("the source of a persistent receive is no longer carried by the PML");
        self.post(state, call, pattern, pending);
        Ok(())
    }

    /// Whether we carry any messages from `rank`, and if so whether ob1 does too.
    #[inline(always)]
    pub fn is_shared(&self, context: u16, rank: i32) -> Option<bool> {
        self.state.peek(|state| state.pattern(context, rank, 0).map(|pattern| pattern.is_shared))
    }

    /// Whether a probe could find anything.
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        self.state.peek(|state| state.incoming.has_unexpected())
    }

    /// Describes the oldest message that has come for these.
    pub fn probe(&self, context: u16, rank: i32, tag: i32) -> Option<Status> {
        let state = &mut *self.state.lock();
        let pattern = state.pattern(context, rank, tag)?;
        state.incoming.probe(&mut state.outgoing, pattern.envelope)
    }

    /// Also takes it out of the queue.
    pub fn take(&self, context: u16, rank: i32, tag: i32) -> Option<(Status, Found)> {
        let state = &mut *self.state.lock();
        let pattern = state.pattern(context, rank, tag)?;
        let found = state.incoming.take_message(&mut state.outgoing, pattern.envelope)?;
        Some((state.incoming.describe(found.envelope, found.arrival.len()), found))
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

    /// A blocking receive of a message that has been taken.
    pub fn receive_found(&self, runtime: &Runtime, call: &Call, found: Found) -> Status {
        block(call, |pending, request| {
            self.hand_over(self.state.lock(), call, found, pending);
            Self::wait(runtime, "MPI_Mrecv", request);
        })
    }

    /// A non-blocking one.
    pub fn start_receive_found(&self, call: &Call, found: Found) -> RequestHandle {
        let mut state = self.state.lock();
        let pending = state.outgoing.requests.activate(call);
        self.hand_over(state, call, found, pending)
    }
}
