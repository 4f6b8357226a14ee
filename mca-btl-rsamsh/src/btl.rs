//! The BTL as a client of the runtime.

use std::sync::OnceLock;
use std::time::Instant;

use config::{Cause, Counter, PREFIX};
use engine::{AddressSpace, Task, Trusted};
use opal::btl::callbacks::{self, ErrorCallback};
use opal::btl::completion::Completion;
use opal::btl::endpoint::BtlEndpoint;
use opal::btl::module::Role;
use opal::output::say;
use opal::process::Proc;
use runtime::{COUNTS, Client, Dispatcher, OneSided, Runtime};
use shm::{Ends, Lane, PeerId, Usage};

use crate::outgoing::Outgoing;

/// The first lane's ring shares a page with the credits.
const FRAGMENTS: Lane = Lane::new(0);
const ONE_SIDED: [Lane; 2] = [Lane::new(1), Lane::new(2)];

pub struct Btl {
    pub outgoing: Outgoing,
    incoming: Dispatcher,
    one_sided: OneSided<Completion<BtlEndpoint>>,
    pub on_error: OnceLock<ErrorCallback>,
}

impl Btl {
    pub fn new(Runtime { node, settings, threading, .. }: &Runtime, memory: AddressSpace) -> Self {
        // A program may send much and then compute, so this lane has the whole quota.
        let Ends { sender, receiver } =
            node.open_lane(Usage::two_way(FRAGMENTS, settings.bulk_quota));
        let mut incoming = Dispatcher::new(*threading, receiver);
        // ULFM and Open MPI's emulation have tags of their own beside ob1's.
        incoming.register(0..=u8::MAX, |message| {
            COUNTS.raise_alone(Counter::Receives);
            callbacks::deliver(message)
        });
        Self {
            outgoing: Outgoing::new(*threading, sender),
            incoming,
            one_sided: OneSided::new(node, settings, *threading, ONE_SIDED, memory),
            on_error: OnceLock::new(),
        }
    }

    /// Starts an operation, unless too many are under way and it is osc/rdma's. That then calls progress and
    /// tries again, so a datatype of a million pieces takes no more memory than one of a thousand.
    #[inline(always)]
    pub fn start(&self, runtime: &Runtime, task: Trusted<Completion<BtlEndpoint>>) -> bool {
        let to = task.token.to;
        let would_retry =
            is_of_a_window(to.role(), task.request().len, runtime.settings.eager_limit);
        self.one_sided.start(&runtime.node, to.peer(), task, would_retry)
    }

    /// Gets what is queued for `peer` into its ring, where it outlives this process.
    pub fn drain(&self, runtime: &Runtime, peer: PeerId) {
        let (began, timeout) = (Instant::now(), runtime.settings.connect_timeout);
        runtime.wait_until(|| !self.outgoing.has_waiting(peer) || began.elapsed() > timeout);
        if self.outgoing.has_waiting(peer) {
            say(format_args!(
                "{} gives up on messages that nobody took within {timeout:?}; receive every message \
                 before finalizing, or raise {PREFIX}connect_timeout",
                Proc::own().name(),
            ));
        }
    }
}

/// Whether an operation is sure to be osc/rdma's. ob1 uses the windows' module only for a rank's own long
/// messages, where btl/self is not loaded.
#[inline(always)]
fn is_of_a_window(role: Role, len: usize, eager_limit: usize) -> bool {
    role == Role::Windows && len <= eager_limit
}

impl Client for Btl {
    fn progress(&self, runtime: &Runtime) -> usize {
        let mut events =
            self.one_sided.progress(&runtime.node, |completion, outcome| match outcome {
                Ok(()) => completion.call(true),
                // osc/rdma ignores a failure status, and would go on with wrong data.
                Err(_) if runtime.has_lost(completion.to.peer()) => {}
                Err(fault) => runtime.lose(completion.to.peer(), Cause::Other.of(fault)),
            });
        events += self.incoming.poll();
        if self.outgoing.is_busy() {
            events += self.outgoing.flush(events == 0, |peer| runtime.has_lost(peer));
        }
        events
    }

    fn is_quiet(&self) -> bool {
        self.incoming.is_quiet() && self.one_sided.is_quiet()
    }

    fn after_pause(&self) {
        self.one_sided.sweep();
    }

    fn forget(&self, peer: PeerId) {
        self.outgoing.forget(peer);
        self.one_sided.forget(peer);
    }

    fn raise(&self, culprit: Option<Proc>) -> bool {
        self.on_error.get().map(|callback| callback.call(culprit)).is_some()
    }
}
