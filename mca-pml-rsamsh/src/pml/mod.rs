//! The PML as a client of the runtime: its gate, its progress, and its communicators.

mod receive;
mod send;

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use opal::communicator::{Communicator, Side};
use opal::pml::call::References;
use opal::pml::request::{Request, Spare};
use opal::pml::tables::Tables;
use opal::process::{Name, Proc};
use opal_sys::ompi_request_t;
use runtime::{Client, Guard, OptionalLock, PmlUse, Reason, Runtime};
use shm::{Ends, PeerId, PollSet, Receiver, Usage, lock};

use crate::incoming::{Fetch, Incoming};
use crate::matching::Envelope;
use crate::outgoing::Outgoing;
use crate::requests::Requests;
use crate::routes::{Neighbour, Routes};
pub use receive::Found;

/// What the entry points do for the safe code.
#[derive(Clone, Copy)]
pub struct Services {
    pub make_request: fn() -> Spare,
    pub fetch: fn(Fetch),
    pub twin_callback: unsafe extern "C" fn(*mut ompi_request_t) -> c_int,
}

struct State {
    receiver: Receiver,
    incoming: Incoming,
    outgoing: Outgoing,
    /// A twin is being posted, and no message must slip past its receive.
    is_held_off: bool,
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
            State { receiver, incoming: Incoming::new(settings), outgoing, is_held_off: false };
        Self {
            state: OptionalLock::new(*threading, state),
            neighbours: Mutex::default(),
            records_read: 0.into(),
            services,
            tables,
        }
    }

    /// Notes whether we may carry the messages of `proc`.
    pub fn add_process(&self, runtime: &Runtime, proc: Proc) {
        if let Some(peer) = runtime.neighbour(proc).filter(|peer| peer.facts.pml != PmlUse::OFF) {
            assert!(
                peer.id.index() < Envelope::PEERS,
                "a job has fewer than 65535 ranks on a host"
            );
            let neighbour =
                Neighbour { peer: peer.id, has_threads: peer.facts.pml == PmlUse::THREADS };
            lock(&self.neighbours).insert(proc.name(), neighbour);
        }
    }

    /// Gets all that waits for room into the rings, if we carry any of `procs`.
    pub fn remove_processes(&self, runtime: &Runtime, mut procs: impl Iterator<Item = Proc>) {
        if procs.any(|proc| lock(&self.neighbours).contains_key(&proc.name())) {
            runtime.drain(|| self.state.lock().outgoing.has_backlog());
        }
    }

    pub fn add_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        if communicator.has_common_context() {
            let neighbours = lock(&self.neighbours);
            let members =
                |side| communicator.members(side).map(|name| neighbours.get(&name).copied());
            let has_strangers =
                members(Side::Local).chain(members(Side::Remote)).any(|member| member.is_none());
            let routes = Routes::new(
                members(Side::Remote),
                has_strangers,
                runtime.facts().pml == PmlUse::THREADS,
            );
            self.state.lock().incoming.routes.set(communicator.context(), routes);
        }
    }

    /// Drops the messages that have come for it and were never received, since its context will be used again.
    pub fn remove_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        let mut state = self.state.lock();
        (0..runtime.polls_to_drain()).any(|_| state.is_held_off || state.read_messages() == 0);
        let State { incoming, outgoing, .. } = &mut *state;
        incoming.forget_context(outgoing, communicator.context());
        self.leave(state);
    }

    /// That of the MPI `call` that waits for `request`.
    #[inline(always)]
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
    #[inline(always)]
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
    fn leave(&self, state: Guard<'_, State>) {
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
}

impl Client for Pml {
    fn progress(&self, _: &Runtime) -> usize {
        let Some(mut state) = self.state.try_lock().filter(|state| !state.is_held_off) else {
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
        self.leave(state);
        if has_ended {
            events += self.resolve_ended();
        }
        events
    }

    fn prepare_to_sleep(&self) -> bool {
        self.state.try_lock().is_some_and(|mut state| {
            state.receiver.prepare_to_sleep() & state.outgoing.encoder.sender.prepare_to_sleep()
        })
    }

    fn add_to(&self, set: &mut PollSet) -> bool {
        self.state.try_lock().is_some_and(|state| {
            let State { receiver, incoming, outgoing, is_held_off } = &*state;
            !is_held_off
                && !incoming.is_full()
                && !outgoing.has_backlog()
                && !outgoing.encoder.sender.would_prepare()
                && outgoing.requests.ended.is_empty()
                && receiver.add_to(set)
        })
    }

    /// If another thread is inside, there is.
    fn has_unfinished(&self) -> bool {
        self.state
            .try_lock()
            .is_none_or(|state| state.incoming.has_unfinished() || state.outgoing.has_unfinished())
    }

    fn catch_up(&self, runtime: &Runtime) {
        if self.state.peek(|state| state.receiver.has_records()) {
            (0..runtime.polls_to_drain()).any(|_| self.progress(runtime) == 0);
        }
    }

    fn has_queued(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.state.lock().outgoing.has_queued_for(is_member)
    }

    fn forget(&self, peer: PeerId) {
        self.state.lock().outgoing.encoder.sender.forget(peer);
    }
}
