//! The PML as a client of the runtime: its gate, its progress, and its communicators.

mod client;
mod members;
mod receive;
mod send;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use opal::pml::request::Status;
use opal::process::Name;
use runtime::{Guard, OptionalLock, Reason};
use shm::{Ends, Receiver, Usage};

use crate::incoming::{Fetch, Incoming};
use crate::open_mpi::{Call, References, Request, Runtime, Spare, Tables, Twin};
use crate::outgoing::Outgoing;
use crate::requests::Requests;
use crate::routes::{Neighbour, Routes};

/// What the entry points do for the safe code.
#[derive(Clone, Copy)]
pub struct Services {
    pub make_request: fn() -> Spare,
    pub fetch: fn(Fetch),
    pub post_twin: fn(&Call, Request<'_>) -> Result<Twin, Status>,
}

struct State {
    receiver: Receiver,
    incoming: Incoming,
    outgoing: Outgoing,
    /// A twin is being posted, and no message must slip past its receive.
    is_posting_twin: bool,
}

impl State {
    /// Polls the lane once, and returns how many records it read.
    #[inline(always)]
    fn read_messages(&mut self) -> usize {
        let Self { receiver, incoming, outgoing, .. } = self;
        receiver.poll_while(
            #[inline(always)]
            |message| incoming.deliver(outgoing, message),
        )
    }
}

pub struct Pml {
    state: OptionalLock<State>,
    neighbours: Mutex<HashMap<Name, Neighbour>>,
    /// It changes under the gate.
    records_read: AtomicUsize,
    services: Services,
    pub tables: Tables,
}

impl Pml {
    pub fn new(
        Runtime { node, settings, threading, .. }: &Runtime,
        tables: Tables,
        services: Services,
    ) -> Self {
        let Ends { sender, receiver } =
            node.open_lane(Usage::two_way(shm::Lane::MESSAGES, settings.bulk_quota));
        let outgoing = Outgoing::new(sender, settings, Requests::new(services.make_request));
        let state =
            State { receiver, incoming: Incoming::new(settings), outgoing, is_posting_twin: false };
        Self {
            state: OptionalLock::new(*threading, state),
            neighbours: Mutex::default(),
            records_read: 0.into(),
            services,
            tables,
        }
    }

    /// Sets which ranks of the communicator with this `context` rsamsh carries.
    pub fn set_routes(&self, context: u16, routes: Option<Routes>) {
        self.state.lock().incoming.routes.set(context, routes);
    }

    /// That of the MPI `call` that waits for `request`.
    fn reason(call: &'static str, request: Request<'_>) -> Reason {
        let (context, rank, tag) = request.envelope();
        Reason::of_message(call, context, rank, tag)
    }

    /// Returns from the MPI `call` once `request` is complete.
    #[inline(always)]
    pub fn wait(runtime: &Runtime, call: &'static str, request: Request<'_>) {
        runtime.wait_until(Self::reason(call, request), || request.is_complete());
    }

    /// A number that changes when a poll reads anything.
    pub fn records_read(&self) -> usize {
        self.records_read.load(Relaxed)
    }

    /// Runs `free`, which no completion may overlap, and recycles what it returns.
    #[inline(always)]
    pub fn recycle(&self, free: impl FnOnce() -> Option<(Spare, References)>) {
        let mut state = self.state.lock();
        if let Some((spare, references)) = free() {
            state.outgoing.requests.spare.push(spare);
            drop(state);
            drop(references);
        }
    }

    /// Cancels a send or a receive, if it is not too late.
    pub fn cancel(&self, request: Request<'_>) {
        let State { incoming, outgoing, .. } = &mut *self.state.lock();
        match incoming.unpost(request) {
            // Where ob1 has matched the twin, that completes the request.
            Some(receive) => {
                if receive.twin.is_none_or(|twin| twin.withdraw()) {
                    outgoing.requests.cancel(receive.request);
                }
            }
            None => outgoing.cancel(request),
        }
    }

    /// Leaves the gate, and starts the gets that are due.
    #[inline(always)]
    fn unlock_and_fetch(&self, state: Guard<'_, State>) {
        if !state.incoming.fetches.is_empty() {
            self.start_fetches(state);
        }
    }

    #[inline(never)]
    fn start_fetches(&self, mut state: Guard<'_, State>) {
        while let Some(fetch) = state.incoming.fetches.pop_front() {
            state = state.unlocked(|| (self.services.fetch)(fetch));
        }
    }

    pub fn note_fetched(&self, key: usize) {
        let State { incoming, outgoing, .. } = &mut *self.state.lock();
        incoming.note_fetched(outgoing, key);
    }

    /// Callbacks start more, so only those that are due now are run.
    #[cold]
    fn resolve_ended(&self) -> usize {
        let due = self.state.lock().outgoing.requests.ended.len();
        for _ in 0..due {
            let mut state = self.state.lock();
            let Some(ended) = state.outgoing.requests.ended.pop_front() else { break };
            let outcome = ended.resolve();
            drop(state);
            match outcome {
                Ok(freed) => self.recycle(|| Some(freed)),
                Err(complete) => complete(),
            }
        }
        due
    }

    /// Reads the lane, sends what the backlogs hold, and runs due callbacks. Returns the number of events.
    #[inline(always)]
    pub fn poll(&self) -> usize {
        let Some(mut state) = self.state.try_lock().filter(|state| !state.is_posting_twin) else {
            return 0;
        };
        let mut events = state.read_messages();
        self.records_read.store(self.records_read().wrapping_add(events), Relaxed);
        let State { incoming, outgoing, .. } = &mut *state;
        if incoming.is_full() {
            incoming.note_poll(outgoing);
        }
        if outgoing.has_backlog() {
            events += outgoing.flush();
        } else if events == 0 && outgoing.encoder.sender.would_prepare() {
            outgoing.encoder.sender.prepare();
        }
        let has_ended = !outgoing.requests.ended.is_empty();
        self.unlock_and_fetch(state);
        if has_ended {
            events += self.resolve_ended();
        }
        events
    }
}
