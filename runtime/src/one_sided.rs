//! Puts, gets and atomics over two lanes: those that this process issues, and those that it serves.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use config::{Counter, Settings};
use engine::{AddressSpace, Fault, Kind, Origin, Request, ShmOutlet, Task, Trusted};
use opal::btl::completion::Completion;
use opal::btl::endpoint::BtlEndpoint;
use opal::hooks::Caller;
use shm::{Lane, Node, PeerId, Receiver};

use crate::lock::{OptionalLock, Threading, disturb};
use crate::serving::Serving;
use crate::statistics::COUNTS;

/// Whom to tell that a one-sided operation has ended. No lock is held during the call, so it may start another
/// operation.
pub enum Token {
    /// ob1 or osc/rdma, through the callback that it gave the BTL.
    Btl(Completion<BtlEndpoint>),
    /// One of rsamsh's components. `done` gets `number`, which the component chose, and whether the operation
    /// succeeded.
    Own { to: PeerId, done: fn(usize, bool), number: usize },
    /// The same, with a `done` that the deputy may call too.
    Internal { to: PeerId, done: fn(usize, bool), number: usize },
}

impl Token {
    #[inline(always)]
    pub(crate) fn peer(&self) -> PeerId {
        match self {
            Self::Btl(completion) => completion.to.peer(),
            Self::Own { to, .. } | Self::Internal { to, .. } => *to,
        }
    }

    #[inline(always)]
    pub(crate) fn complete(self) {
        match self {
            Self::Btl(completion) => completion.call(true),
            Self::Own { done, number, .. } | Self::Internal { done, number, .. } => {
                done(number, true)
            }
        }
    }

    /// Ends an operation whose peer is lost. The BTL's callback is not called, since Open MPI has already recycled its
    /// arguments.
    pub(crate) fn fail(self) {
        if let Self::Own { done, number, .. } | Self::Internal { done, number, .. } = self {
            done(number, false);
        }
    }
}

/// Counts an operation. One of zero bytes is left out, since it is only a flush asking for a reply.
#[inline(always)]
fn count(request: Request) {
    match request.kind {
        _ if request.len == 0 => {}
        Kind::Put => COUNTS.raise_alone(Counter::Puts),
        Kind::Get => COUNTS.raise_alone(Counter::Gets),
        _ => COUNTS.raise_alone(Counter::Atomics),
    }
}

type OwnOrigin = Origin<ShmOutlet, Receiver, Trusted<Token>>;

/// The origin and the target of this process. The flags let an idle poll skip both without taking a lock.
pub struct OneSided {
    origin: OptionalLock<OwnOrigin>,
    /// An operation of this rank's is under way.
    is_busy: AtomicBool,
    is_copying: AtomicBool,
    /// The latest operation is a short one of osc/rdma's, which spins in `opal_progress` until it completes. The next
    /// poll is then sure to follow at once.
    is_spun_on: AtomicBool,
    serving: Arc<Serving>,
}

impl OneSided {
    /// Opens the lanes for requests and replies. With `serve_from_thread`, the service thread answers requests while
    /// the rank computes, and first runs `on_nudge`.
    pub fn new(
        node: &Node,
        settings: &Settings,
        threading: Threading,
        memory: AddressSpace,
        on_nudge: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let [requests, replies] = engine::open_lanes(node, settings, true);
        let serving =
            Arc::new(Serving::new(settings, threading, requests.inlet, replies.outlet, memory));
        if settings.serve_from_thread {
            let serving = Arc::clone(&serving);
            node.on_nudge(move || {
                on_nudge();
                let has_more = serving.serve_from_thread();
                disturb();
                has_more
            });
        }
        let origin =
            OptionalLock::new(threading, Origin::new(settings, requests.outlet, replies.inlet));
        Self {
            origin,
            is_busy: false.into(),
            is_copying: false.into(),
            is_spun_on: false.into(),
            serving,
        }
    }

    /// Starts an operation, after connecting if need be. Returns false if `max_operations` are under way and the caller
    /// `would_retry`.
    #[inline(always)]
    pub fn start(&self, node: &Node, task: Trusted<Token>, would_retry: bool) -> bool {
        let to = task.token.peer();
        let mut origin = self
            .origin
            .lock_prepared(|origin| origin.outlet().is_attached(to), || node.connect(to));
        if would_retry && origin.is_crowded() {
            return false;
        }
        count(task.request());
        origin.start(to, task);
        self.is_spun_on.store(would_retry, Relaxed);
        self.is_busy.store(true, Relaxed);
        true
    }

    #[inline(always)]
    pub fn post(&self, to: PeerId, task: &Trusted<()>) -> Option<()> {
        let mut origin = self.origin.try_lock()?;
        origin.post(to, task).map(|()| count(task.request()))
    }

    #[inline(always)]
    pub fn are_posts_served(&self, to: PeerId) -> bool {
        self.origin.lock().are_posts_served(to)
    }

    /// Reads replies, serves requests, and passes each operation that has ended to `done`, with no lock held. Returns
    /// the number of events.
    #[inline(always)]
    pub fn progress(&self, node: &Node, done: impl FnMut(Token, Result<(), Fault>)) -> usize {
        let ([requests, replies], mut events) = ([Lane::REQUESTS, Lane::REPLIES], 0);
        if self.is_busy.load(Relaxed) || node.is_notified(replies) {
            events += self.advance(done);
        }
        if self.serving.is_busy() || node.is_notified(requests) {
            events += self.serving.progress(events == 0);
        }
        events
    }

    #[inline(never)]
    fn advance(&self, mut done: impl FnMut(Token, Result<(), Fault>)) -> usize {
        let Some(mut origin) = self.origin.try_lock() else { return 0 };
        origin.set_spinning(self.is_spun_on() || Caller::current() != Caller::Test);
        let mut events = origin.progress();
        while let Some((token, outcome)) = origin.take_completion() {
            origin = origin.unlocked(|| done(token, outcome));
            events += 1;
        }
        self.note_state(&origin);
        events
    }

    #[inline(always)]
    fn note_state(&self, origin: &OwnOrigin) {
        self.is_busy.store(!origin.is_idle(), Relaxed);
        self.is_copying.store(origin.is_copying() && !origin.is_idle(), Relaxed);
    }

    /// The deputy's [`Self::progress`]. It ends only the operations with a [`Token::Internal`] that have succeeded.
    pub fn deputize(&self) -> usize {
        let mut events = 0;
        if self.is_busy.load(Relaxed)
            && let Some(mut origin) = self.origin.try_lock()
        {
            origin.set_spinning(false);
            events += origin.progress();
            while let Some(token) =
                origin.take_success(|token| matches!(token, Token::Internal { .. }))
            {
                origin = origin.unlocked(|| token.complete());
                events += 1;
            }
            self.note_state(&origin);
        }
        events + self.serving.progress(events == 0)
    }

    /// Asks to be woken by the next request and by any awaited reply. See
    /// [`Client::prepare_to_sleep`](crate::Client::prepare_to_sleep).
    pub fn prepare_to_sleep(&self) -> bool {
        self.serving.prepare_to_sleep()
            & (!self.is_busy.load(Relaxed) || self.origin.lock().prepare_to_sleep())
    }

    /// Whether an operation of this rank's is under way.
    pub fn has_unfinished(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// Whether osc/rdma is spinning on an operation, so that a poll which looks like a test is still followed by
    /// another at once.
    pub fn is_spun_on(&self) -> bool {
        self.is_spun_on.load(Relaxed) && self.is_busy.load(Relaxed)
    }

    /// Whether more polls will move a transfer on without its target's help, so that a test should keep polling.
    pub fn is_copying(&self) -> bool {
        self.is_copying.load(Relaxed)
    }

    /// Whether neither the origin nor the target has work, so that an idle poll need only look at the doorbell.
    pub fn is_idle(&self) -> bool {
        !self.is_busy.load(Relaxed) && !self.serving.is_busy()
    }

    /// Has the next progress read every ring of requests, since a sender that rings the doorbell without a fence may
    /// have missed it.
    pub fn sweep(&self) {
        self.serving.sweep();
    }

    /// The same for the rings of replies, if any is awaited.
    pub fn sweep_replies(&self) {
        if self.is_busy.load(Relaxed) {
            self.origin.lock().inlet().visit_all();
        }
    }

    /// Fails the operations on a peer that has gone, and drops its requests.
    pub fn forget(&self, peer: PeerId) {
        self.origin.lock().forget(peer);
        self.serving.forget(peer);
    }
}
