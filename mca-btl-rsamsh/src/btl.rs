//! The BTL's state, and the [`Client`] interface through which the runtime polls it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use config::Counter;
use opal::btl::callbacks::{self, ErrorCallback};
use opal::process::Proc;
use runtime::{COUNTS, Client, Dispatcher, Runtime};
use shm::{Ends, Lane, PeerId, PollSet, Usage};

use crate::outgoing::Outgoing;

pub struct Btl {
    pub outgoing: Outgoing,
    incoming: Dispatcher,
    /// Set once a fragment has arrived. Until then progress checks only the doorbell, which keeps the BTL cheap where
    /// rsamsh's PML carries all messages.
    is_used: AtomicBool,
    pub on_error: OnceLock<ErrorCallback>,
}

impl Btl {
    pub fn new(Runtime { node, settings, threading, .. }: &Runtime) -> Self {
        // This lane may use the whole `bulk_quota`, since a program may send a lot and then compute without making
        // progress.
        let Ends { sender, receiver } = node.open_lane(Usage {
            is_reentrant: true,
            ..Usage::two_way(Lane::FRAGMENTS, settings.bulk_quota)
        });
        let incoming = Dispatcher::new(*threading, receiver);
        let (is_used, on_error) = Default::default();
        Self { outgoing: Outgoing::new(*threading, sender), incoming, is_used, on_error }
    }

    /// Delivers the fragments that have arrived, sends from the backlog, and returns how many events that made.
    #[inline(never)]
    fn poll(&self, runtime: &Runtime) -> usize {
        let mut events = self.incoming.poll(
            #[inline(always)]
            |message| {
                COUNTS.raise_alone(Counter::Receives);
                callbacks::deliver(message)
            },
        );
        if !self.is_used.load(Relaxed) && !self.incoming.is_unused() {
            self.is_used.store(true, Relaxed);
            runtime::note_unfinished();
        }
        if self.outgoing.is_busy() {
            let is_idle = events == 0;
            events += self.outgoing.flush(is_idle, |peer| runtime.has_lost(peer));
        }
        events
    }
}

impl Client for Btl {
    fn progress(&self, runtime: &Runtime) -> usize {
        let is_due = self.is_used.load(Relaxed)
            || self.outgoing.is_busy()
            || runtime.node.is_notified(Lane::FRAGMENTS);
        if is_due { self.poll(runtime) } else { 0 }
    }

    fn prepare_to_sleep(&self) -> bool {
        self.incoming.prepare_to_sleep() & self.outgoing.prepare_to_sleep()
    }

    fn sweep(&self) {
        self.incoming.visit_all();
    }

    fn add_to(&self, set: &mut PollSet) -> bool {
        !self.outgoing.is_busy() && self.incoming.add_to(set)
    }

    /// ob1 does not tell a BTL when its requests are complete, so a BTL that has ever received always answers true.
    fn has_unfinished(&self) -> bool {
        self.is_used.load(Relaxed) || self.outgoing.is_busy()
    }

    /// Polls until nothing arrives, but for at most about one ring's worth of fragments, since ob1 would queue
    /// unexpected messages without bound.
    fn catch_up(&self, runtime: &Runtime) {
        if self.progress(runtime) > 0 {
            (0..runtime.settings.ring_slots.div_ceil(policy::tuning::RECORDS_PER_VISIT))
                .any(|_| self.progress(runtime) == 0);
        }
    }

    fn has_queued(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.outgoing.is_busy() && self.outgoing.has_waiting_for(is_member)
    }

    fn forget(&self, peer: PeerId) {
        self.outgoing.forget(peer);
    }

    fn raise(&self, culprit: Option<Proc>) -> bool {
        self.on_error.get().map(|callback| callback.call(culprit)).is_some()
    }
}
