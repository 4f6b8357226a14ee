//! The sends. They return `None` if the inner PML carries the destination, and the caller then passes the call on. An
//! `Err` holds an MPI error code.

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
use crate::routes::{Naming, Routes};

/// A send that could not finish at once, with the lock still held, so that no other thread's send can come between its
/// pieces or overtake it.
type Unfinished<'a> = (Guard<'a, State>, OutgoingMessage);

/// Whether the MPI call waits for the end of its send.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiting {
    Blocking,
    NonBlocking,
}

/// The envelope of a send. Its source is a placeholder, which the receiver replaces with its own id for this process.
#[inline(always)]
fn envelope(routes: &Routes, call: &Call) -> Envelope {
    Envelope::new(routes.naming.context, Some(PeerId::OWN), call.tag)
}

impl State {
    /// The routes of `call` and the peer that it sends to, or `None` if the inner PML carries that rank.
    #[inline(always)]
    pub(super) fn destination(&self, call: &Call) -> Option<(&Routes, PeerId)> {
        let routes = self.incoming.routes.get(call.communicator.context())?;
        Some((routes, routes.peer(call.rank)?))
    }

    /// Tells `to` the alias of the communicator with this `index`, unless it knows that.
    #[cold]
    fn introduce(&mut self, index: u32, to: PeerId) {
        if let Some(routes) = self.incoming.routes.get_mut(index)
            && let Naming { context, name: Some(name) } = routes.naming
            && routes.introduced.insert(to)
        {
            self.outgoing.send_buffered(Buffered::introduction(to, context, name));
        }
    }
}

impl Pml {
    /// The fast path that every send tries first, for contiguous data that fits a few slots. Returns whether the message
    /// has gone. If it has not, nothing has changed.
    #[inline(always)]
    pub fn send_short(&self, call: &Call) -> bool {
        let Some(bytes) = call.in_place().filter(|_| call.kind() != Kind::Synchronous) else {
            return false;
        };
        let Some(mut state) = self.state.try_lock() else { return false };
        let Some((routes, to)) = state.destination(call) else { return false };
        let envelope = envelope(routes, call);
        let is_sent = routes.is_known_to(to)
            && !state.outgoing.has_queued(to)
            && state.outgoing.encoder.send_short(to, envelope, bytes);
        if is_sent {
            COUNTS.raise_alone(Counter::PmlSends);
        }
        is_sent
    }

    /// The start of every send that missed the fast path. It finishes a buffered or zero-copy send, and an eager send
    /// for which the ring has room. Any other send comes back as [`Unfinished`].
    #[inline(always)]
    fn begin(
        &self,
        runtime: &Runtime,
        call: &Call,
        waiting: Waiting,
    ) -> Option<Result<Option<Unfinished<'_>>, c_int>> {
        let mut state = self.state.lock();
        let (routes, to) = state.destination(call)?;
        let (envelope, is_known) = (envelope(routes, call), routes.is_known_to(to));
        if !state.outgoing.encoder.sender.is_attached(to) {
            state = state.unlocked(|| runtime.node.connect(to));
        }
        if !is_known {
            state.introduce(call.communicator.context(), to);
        }
        COUNTS.raise_alone(Counter::PmlSends);
        let data = call.packer();
        let mut message = OutgoingMessage {
            flow: Flow::between(data.len(), state.incoming.newest_capacity()),
            is_synchronous: call.kind() == Kind::Synchronous,
            is_blocking: waiting == Waiting::Blocking,
            ..OutgoingMessage::new(to, envelope, data)
        };
        if call.kind() == Kind::Buffered {
            return Some(self.buffer(state, call.communicator, message).map(|()| None));
        }
        message.is_early = state.outgoing.may_go_early(&runtime.node, &message);
        if state.outgoing.may_go_zero_copy(runtime.node.arena(), &message) {
            self.send_zero_copy(runtime, state, call, message);
            return Some(Ok(None));
        }
        Some(Ok((!state.outgoing.try_send(&mut message)).then_some((state, message))))
    }

    /// A whole blocking zero-copy send. If the receiver has not begun to copy the data after the parameter `patience`,
    /// the send is recalled and goes eagerly.
    #[inline(never)]
    fn send_zero_copy(
        &self,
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
            self.wait(runtime, "MPI_Send", request);
        });
    }

    /// `MPI_Bsend`: sends the message at once if it can go as one record, and otherwise from a copy. It fails with
    /// `MPI_ERR_BUFFER` if the attached buffer has no room for the copy.
    #[cold]
    fn buffer(
        &self,
        mut state: Guard<'_, State>,
        communicator: Communicator,
        mut message: OutgoingMessage,
    ) -> Result<(), c_int> {
        // Making the copy can fail, and a message cannot be taken back once a piece has gone. So it is all or nothing.
        if state.outgoing.try_send_whole(&mut message) {
            return Ok(());
        }
        drop(state);
        let buffered = Buffered::new(communicator, message).ok_or(RSAMSH_ERR_BUFFER)?;
        self.state.lock().outgoing.send_buffered(buffered);
        Ok(())
    }

    /// `MPI_Send` and its other modes: returns once the program may reuse the buffer.
    #[inline(always)]
    pub fn send(&self, runtime: &Runtime, call: &Call) -> Option<Result<(), c_int>> {
        Some(self.begin(runtime, call, Waiting::Blocking)?.map(|unfinished| {
            let Some((mut state, message)) = unfinished else { return runtime.keep_own_moving() };
            block(call, |pending, request| {
                state.outgoing.keep(message, Owner::Request(pending));
                drop(state);
                self.wait(runtime, "MPI_Send", request);
            });
        }))
    }

    /// `MPI_Isend` and its other modes. A send that has finished at once needs no request, and gives `Ok(None)`.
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

    /// `MPI_Start` for a persistent send. Its request completes at once if the send does, or fails.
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
