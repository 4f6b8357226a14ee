//! The BTL as a client of the runtime.

use std::sync::OnceLock;

use config::Counter;
use opal::btl::callbacks::{self, ErrorCallback};
use opal::process::Proc;
use runtime::{COUNTS, Client, Dispatcher, Runtime};
use shm::{Ends, Lane, PeerId, Usage};

use crate::outgoing::Outgoing;

const FRAGMENTS: Lane = Lane::new(3);

pub struct Btl {
    pub outgoing: Outgoing,
    incoming: Dispatcher,
    pub on_error: OnceLock<ErrorCallback>,
}

impl Btl {
    pub fn new(Runtime { node, settings, threading, .. }: &Runtime) -> Self {
        // A program may send much and then compute, so this lane has the whole quota.
        let Ends { sender, receiver } =
            node.open_lane(Usage::two_way(FRAGMENTS, settings.bulk_quota));
        let incoming = Dispatcher::new(*threading, receiver);
        Self { outgoing: Outgoing::new(*threading, sender), incoming, on_error: OnceLock::new() }
    }
}

impl Client for Btl {
    fn progress(&self, runtime: &Runtime) -> usize {
        let mut events = self.incoming.poll(
            #[inline(always)]
            |message| {
                COUNTS.raise_alone(Counter::Receives);
                callbacks::deliver(message)
            },
        );
        if self.outgoing.is_busy() {
            events += self.outgoing.flush(events == 0, |peer| runtime.has_lost(peer));
        }
        events
    }

    fn is_quiet(&self) -> bool {
        self.incoming.is_quiet()
    }

    fn forget(&self, peer: PeerId) {
        self.outgoing.forget(peer);
    }

    fn raise(&self, culprit: Option<Proc>) -> bool {
        self.on_error.get().map(|callback| callback.call(culprit)).is_some()
    }
}
