//! The PML's state under its one lock, and its progress. The submodules add the sends, the receives, the handling of
//! communicators, and the runtime's view of the PML.

mod client;
mod members;
mod receive;
mod remote;
mod send;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use opal::process::Name;
use runtime::{Guard, OptionalLock, Reason, Threading};
use rustc_hash::FxHashMap;
use shm::{Ends, PeerId, Receiver, Usage};

use crate::aliases;
use crate::incoming::{Fetch, Incoming};
use crate::matching::Envelope;
use crate::open_mpi::{References, Request, Runtime, Spare, Tables};
use crate::outgoing::Outgoing;
use crate::requests::{Deferred, Requests};
use crate::routes::{Naming, Routes};

/// Operations that need `unsafe` or a C callback. `entry` supplies them, which keeps this module safe.
#[derive(Clone, Copy)]
pub struct Services {
    /// Allocates a request that carries the PML's start, cancel and free functions.
    pub make_request: fn() -> Spare,
    /// Starts the get of a rendezvous, whose end calls [`Pml::note_fetched`].
    pub fetch: fn(Fetch),
}

struct State {
    receiver: Receiver,
    incoming: Incoming,
    outgoing: Outgoing,
}

impl State {
    /// Polls the rings of the PML's lane once, and returns how many records it read.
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
    /// The processes whose messages this PML may carry, from which each new communicator's routes are made.
    neighbours: Mutex<FxHashMap<Name, PeerId>>,
    has_neighbours: AtomicBool,
    /// Set while there may be held or forwarded receives. It is written only under the lock of `state`.
    has_remote: AtomicBool,
    /// The polls since one of those was last added or forwarded. Threads may miscount, which only moves a probe a little.
    vain_polls: AtomicUsize,
    /// How many [`remote::Passage`]s are counted.
    passages: AtomicUsize,
    threading: Threading,
    /// How many records all polls have read. It is written only under the lock of `state`, so a plain store is enough.
    records_read: AtomicUsize,
    /// The context and the rank of the last probe for which [`Self::has_only_rings_to_probe`] held, or 0.
    idle_probe: AtomicU64,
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
        let requests = Requests::new(services.make_request);
        let outgoing = Outgoing::new(sender, settings, requests, node);
        let state = State { receiver, incoming: Incoming::new(settings), outgoing };
        Self {
            state: OptionalLock::new(*threading, state),
            neighbours: Mutex::default(),
            has_neighbours: false.into(),
            has_remote: false.into(),
            vain_polls: 0.into(),
            passages: 0.into(),
            threading: *threading,
            records_read: 0.into(),
            idle_probe: 0.into(),
            services,
            tables,
        }
    }

    /// Routes the communicator with this `index`, whose ranks are `peers`. One with a `name` gets an alias, and `None`
    /// means that there is none left. A context id that does not fit an envelope leaves all ranks to the inner PML.
    pub fn add_routes(
        &self,
        index: u32,
        name: Option<aliases::Name>,
        peers: &[Option<PeerId>],
    ) -> Option<()> {
        let routes = Routes::new(peers.iter().copied(), Naming { context: index, name });
        let incoming = &mut self.state.lock().incoming;
        if let Some(mut routes) = routes.filter(|_| name.is_some() || index < Envelope::FIRST_ALIAS)
        {
            if let Some(name) = name {
                routes.naming.context = incoming.aliases.adopt(name)?;
            }
            incoming.routes.insert(index, routes);
        }
        Some(())
    }

    /// What to report if the MPI function `call` waits long for `request`.
    fn reason(call: &'static str, request: Request<'_>) -> Reason {
        Reason::of_message(call, request.envelope())
    }

    /// Runs progress until `request` is complete. `call` names the MPI function, for the report of a long wait.
    #[inline(always)]
    pub fn wait(&self, runtime: &Runtime, call: &'static str, request: Request<'_>) {
        if self.has_remote.load(Relaxed) {
            return self.wait_beside_remote(runtime, Self::reason(call, request), request);
        }
        runtime.wait_until(Self::reason(call, request), || request.is_complete());
    }

    /// A count that changes whenever a poll reads a record. A probe uses it to skip searching an unchanged queue.
    pub fn records_read(&self) -> usize {
        self.records_read.load(Relaxed)
    }

    /// Runs `free` under the lock, so that it cannot race with the request's completion, and pools the request that it
    /// returns. The references are dropped after the lock, since releasing a communicator calls back into the PML.
    #[inline(always)]
    pub fn recycle(&self, free: impl FnOnce() -> Option<(Spare, References)>) {
        let mut state = self.state.lock();
        if let Some((spare, references)) = free() {
            state.outgoing.requests.spare.push(spare);
            drop(state);
            drop(references);
        }
    }

    /// `MPI_Cancel`: cancels the send or the receive of `request`, unless it has been matched or has begun to go.
    pub fn cancel(&self, request: Request<'_>) {
        let Some(mut state) = self.cancel_remote(self.state.lock(), request) else { return };
        let State { incoming, outgoing, .. } = &mut *state;
        match incoming.unpost(request) {
            Some(receive) => outgoing.requests.cancel(receive.request),
            None => outgoing.cancel(request),
        }
    }

    /// Releases the lock, and starts the gets of the rendezvous that were matched under it.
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

    /// Completes the receive whose get has ended. `key` is the [`Fetch::key`] of that get.
    pub fn note_fetched(&self, key: usize) {
        let State { incoming, outgoing, .. } = &mut *self.state.lock();
        incoming.note_fetched(outgoing, key);
    }

    /// Frees or completes the requests in `Requests::ended`, with the lock released for their callbacks. A callback may
    /// end further requests, so this handles only as many as were queued at its start, and returns that number.
    #[cold]
    fn resolve_ended(&self) -> usize {
        let due = self.state.lock().outgoing.requests.ended.len();
        for _ in 0..due {
            let mut state = self.state.lock();
            let requests = &mut state.outgoing.requests;
            let outcome = match requests.ended.pop_front() {
                Some(Deferred::Callback(ended)) => ended.resolve(),
                Some(Deferred::Completion(request)) => {
                    requests.complete(request);
                    continue;
                }
                Some(Deferred::Release(release)) => {
                    release();
                    continue;
                }
                None => break,
            };
            drop(state);
            match outcome {
                Ok(freed) => self.recycle(|| Some(freed)),
                Err(complete) => complete(),
            }
        }
        due
    }

    #[inline(always)]
    fn read_and_count(&self, state: &mut State) -> usize {
        let records = state.read_messages();
        self.records_read.store(self.records_read().wrapping_add(records), Relaxed);
        records
    }

    /// The deputy's [`Self::poll`]. It does not let the budget grow, since the rank is not stuck, but only away.
    pub fn poll_as_deputy(&self) -> usize {
        let Some(mut state) = self.state.try_lock() else { return 0 };
        let events = self.read_and_count(&mut state) + state.outgoing.flush();
        self.unlock_and_fetch(state);
        events
    }

    /// The PML's progress: reads the rings, sends from the backlogs, and runs the callbacks that are due. Returns the
    /// number of events, which is 0 if another thread holds the lock.
    #[inline(always)]
    pub fn poll(&self) -> usize {
        let Some(mut state) = self.state.try_lock() else {
            return 0;
        };
        let mut events = self.read_and_count(&mut state);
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
