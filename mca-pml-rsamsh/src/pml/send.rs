//! The kinds of send. Each returns `None` where the destination is ob1's.

use std::ffi::c_int;

use config::Counter;
use opal::pml::call::Kind;
use opal_sys::RSAMSH_ERR_BUFFER;
use policy::Flow;
use runtime::{Guard, Wait};
use shm::PeerId;

use super::{Pml, State};
use crate::matching::Envelope;
use crate::open_mpi::{COUNTS, Call, Communicator, Pending, RequestHandle, Runtime, block};
use crate::outgoing::{Buffered, OutgoingMessage, Owner};

/// The rest of a send that needs its caller's buffer for longer, and the gate, which keeps its place in the order.
type Unfinished<'a> = (Guard<'a, State>, OutgoingMessage);

/// Whether the MPI call waits for the end of its send.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiting {
    Blocking,
    NonBlocking,
}

fn envelope(call: &Call) -> Envelope {
    Envelope::new(call.communicator.context(), Some(PeerId::OWN), call.tag)
}

impl State {
    #[inline(always)]
    pub(super) fn destination(&self, call: &Call) -> Option<PeerId> {
        self.incoming.routes.get(call.communicator.context())?.peer(call.rank)
    }
}

impl Pml {
    /// The fast path of every send, for a message that is one cache line. Returns whether it has gone.
    #[inline(always)]
    pub fn send_short(&self, call: &Call) -> bool {
        let Some(bytes) = call.in_place().filter(|_| call.kind() != Kind::Synchronous) else {
            return false;
        };
        let Some(mut state) = self.state.try_lock() else { return false };
        let Some(to) = state.destination(call) else { return false };
        let envelope = envelope(call);
        let is_sent = !state.outgoing.has_queued(to)
            && state.outgoing.encoder.send_short(to, envelope, bytes);
        if is_sent {
            COUNTS.raise_alone(Counter::PmlSends);
        }
        is_sent
    }

    /// Sends what can go at once.
    #[inline(always)]
    fn begin(
        &self,
        runtime: &Runtime,
        call: &Call,
        waiting: Waiting,
    ) -> Option<Result<Option<Unfinished<'_>>, c_int>> {
        let mut state = self.state.lock();
        let to = state.destination(call)?;
        if !state.outgoing.encoder.sender.is_attached(to) {
            state = state.unlocked(|| runtime.node.connect(to));
        }
        COUNTS.raise_alone(Counter::PmlSends);
        let (envelope, data) = (envelope(call), call.packer());
        let (len, is_synchronous) = (data.len(), call.kind() == Kind::Synchronous);
        let is_blocking = waiting == Waiting::Blocking;
        let flow = Flow::of_send(len, state.incoming.newest_capacity());
        let mut message = OutgoingMessage {
            to,
            envelope,
            data,
            len,
            flow,
            is_synchronous,
            is_blocking,
            is_begun: false,
        };
        if call.kind() == Kind::Buffered {
            return Some(self.buffer(state, call.communicator, message).map(|()| None));
        }
        if state.outgoing.may_go_zero_copy(runtime.node.arena(), &message) {
            Self::send_zero_copy(runtime, state, call, message);
            return Some(Ok(None));
        }
        Some(Ok((!state.outgoing.try_send(&mut message)).then_some((state, message))))
    }

    /// Does all of a blocking send as a loan.
    #[inline(never)]
    fn send_zero_copy(
        runtime: &Runtime,
        mut state: Guard<'_, State>,
        call: &Call,
        message: OutgoingMessage,
    ) {
        block(call, |pending, request| {
            if let Some(send) = state.outgoing.start_zero_copy(message, pending) {
                let wait = Wait {
                    limit: Some(runtime.settings.patience),
                    ..Self::reason("MPI_Send", request).into()
                };
                state = state.unlocked(|| _ = runtime.wait(wait, || request.is_complete()));
                state.outgoing.recall(send);
            }
            drop(state);
            Self::wait(runtime, "MPI_Send", request);
        });
    }

    /// Sends a message at once, or else from a copy.
    #[cold]
    fn buffer(
        &self,
        mut state: Guard<'_, State>,
        communicator: Communicator,
        mut message: OutgoingMessage,
    ) -> Result<(), c_int> {
        // No piece may go before the copy is made, since that can fail.
        if state.outgoing.try_send_whole(&mut message) {
            return Ok(());
        }
        drop(state);
        let buffered = Buffered::new(communicator, message).ok_or(RSAMSH_ERR_BUFFER)?;
        self.state.lock().outgoing.send_buffered(buffered);
        Ok(())
    }

    /// A blocking send.
    #[inline(always)]
    pub fn send(&self, runtime: &Runtime, call: &Call) -> Option<Result<(), c_int>> {
        Some(self.begin(runtime, call, Waiting::Blocking)?.map(|unfinished| {
            let Some((mut state, message)) = unfinished else { return runtime.keep_moving() };
            block(call, |pending, request| {
                state.outgoing.keep(message, Owner::Request(pending));
                drop(state);
                Self::wait(runtime, "MPI_Send", request);
            });
        }))
    }

    /// A non-blocking send. One that has gone at once gets no request.
    #[inline(always)]
    pub fn start_send(
        &self,
        runtime: &Runtime,
        call: &Call,
    ) -> Option<Result<Option<RequestHandle>, c_int>> {
        Some(self.begin(runtime, call, Waiting::NonBlocking)?.map(|unfinished| {
            let (mut state, message) = unfinished?;
            let pending = state.outgoing.requests.activate(call);
            let handle = pending.handle();
            state.outgoing.keep(message, Owner::Request(pending));
            Some(handle)
        }))
    }

    /// Starts a persistent send, whose destination is ours.
    pub(super) fn restart_send(
        &self,
        runtime: &Runtime,
        call: &Call,
        pending: Pending,
    ) -> Result<(), c_int> {
        let begun = if self.send_short(call) {
            Some(Ok(None))
        } else {
            self.begin(runtime, call, Waiting::NonBlocking)
        };
        match begun.expect("the destination of a persistent send is no longer carried by the PML") {
            Ok(Some((mut state, message))) => {
                state.outgoing.keep(message, Owner::Request(pending));
                Ok(())
            }
            outcome => {
                self.state.lock().outgoing.requests.complete(pending);
                outcome.map(drop)
            }
        }
    }
}
