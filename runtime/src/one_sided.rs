//! Puts, gets and atomics over two lanes: those that this process issues, and those that it serves.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use config::{Counter, Settings};
use engine::{AddressSpace, Fault, Kind, Origin, ShmOutlet, Task, Trusted};
use shm::{Lane, Node, PeerId, Receiver};

use crate::gate::{Gate, Threading};
use crate::serving::Serving;
use crate::statistics::COUNTS;

/// `T` is what comes back when an operation has completed.
pub struct OneSided<T> {
    origin: Gate<Origin<ShmOutlet, Receiver, Trusted<T>>>,
    is_busy: AtomicBool,
    serving: Arc<Serving>,
    /// For requests and for replies.
    lanes: [Lane; 2],
}

impl<T> OneSided<T> {
    /// Opens the lanes, and has the service thread serve them if the settings allow that.
    pub fn new(
        node: &Node,
        settings: &Settings,
        threading: Threading,
        lanes: [Lane; 2],
        memory: AddressSpace,
    ) -> Self {
        let [requests, replies] = engine::open_lanes(node, settings, lanes, true);
        let serving =
            Arc::new(Serving::new(settings, threading, requests.inlet, replies.outlet, memory));
        if settings.serve_from_thread {
            let serving = Arc::clone(&serving);
            node.on_nudge(move || serving.serve_from_thread());
        }
        let origin = Gate::new(threading, Origin::new(settings, requests.outlet, replies.inlet));
        Self { origin, is_busy: AtomicBool::new(false), serving, lanes }
    }

    /// Starts an operation, unless too many are under way and its caller `would_retry`.
    #[inline(always)]
    pub fn start(&self, node: &Node, to: PeerId, task: Trusted<T>, would_retry: bool) -> bool {
        let mut origin = self
            .origin
            .enter_prepared(|origin| origin.outlet().is_attached(to), || node.connect(to));
        if would_retry && origin.is_crowded() {
            return false;
        }
        COUNTS.raise_alone(match task.request().kind {
            Kind::Put => Counter::Puts,
            Kind::Get => Counter::Gets,
            _ => Counter::Atomics,
        });
        origin.start(to, task);
        self.is_busy.store(true, Relaxed);
        true
    }

    /// Hands the operations that have ended to `done`, with no gate held. Returns how much happened.
    #[inline(always)]
    pub fn progress(&self, node: &Node, done: impl FnMut(T, Result<(), Fault>)) -> usize {
        let ([requests, replies], mut events) = (self.lanes, 0);
        if self.is_busy.load(Relaxed) || node.is_notified(replies) {
            events += self.advance(done);
        }
        if self.serving.is_busy() || node.is_notified(requests) {
            events += self.serving.progress(events == 0);
        }
        events
    }

    #[inline(never)]
    fn advance(&self, mut done: impl FnMut(T, Result<(), Fault>)) -> usize {
        let Some(mut origin) = self.origin.try_enter() else { return 0 };
        let mut events = origin.progress();
        while let Some((token, outcome)) = origin.take_completion() {
            drop(origin);
            done(token, outcome);
            events += 1;
            origin = self.origin.enter();
        }
        self.is_busy.store(!origin.is_idle(), Relaxed);
        events
    }

    /// Whether the next request, and any reply that is awaited, will end a sleep.
    pub fn is_quiet(&self) -> bool {
        !self.serving.is_busy()
            && (!self.is_busy.load(Relaxed) || self.origin.enter().inlet().is_quiet())
    }

    /// Has the next progress look for a request that slipped in unannounced.
    pub fn sweep(&self) {
        self.serving.sweep();
    }

    /// Fails the operations on a peer that has gone, and drops its requests.
    pub fn forget(&self, peer: PeerId) {
        self.origin.enter().forget(peer);
        self.serving.forget(peer);
    }
}
