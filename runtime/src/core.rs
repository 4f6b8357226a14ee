//! The runtime, and its progress loop.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use config::{Cause, Counter, Diagnosis, PREFIX, Settings, SingleCopy};
use engine::{AddressSpace, Fault, Trusted};
use opal::hooks::PmlHooks;
use opal::output::{diagnose, explain, say};
use opal::parameters;
use opal::process::{Name, Proc};
use opal::progress::Registration;
use shm::{Cores, Direction, Event, Node, PeerId, PollSet};

use crate::deaths::Deaths;
use crate::facts::Facts;
use crate::gate::{Threading, disturb};
use crate::idle::{Idle, POLLS_AWAKE};
use crate::one_sided::{OneSided, Token};
use crate::peers::{Peer, Peers};
use crate::shortcut::Shortcut;
use crate::statistics::{COUNTS, Statistics};

/// How often a wait polls rsamsh for each time that it runs all of Open MPI's progress.
const POLLS_PER_PROGRESS: u32 = 32;

/// A component, as the runtime sees it. No call comes with a gate or a lock held.
pub trait Client: Send + Sync {
    /// Polls its lanes, and returns how much happened. Its callbacks may run progress again.
    fn progress(&self, runtime: &Runtime) -> usize;

    /// Sees to it that the next message on its lane ends a sleep, and any credit that it waits for. That takes a few
    /// calls, with polls between them. Returns whether it is so.
    fn prepare_to_sleep(&self) -> bool;

    /// Adds the rings that it watches, and returns whether only a message can make work for it. Without threads, that
    /// is taken to hold until a gate is entered.
    fn add_to(&self, set: &mut PollSet) -> bool;

    /// Drops what it holds for a peer that has gone.
    fn forget(&self, peer: PeerId);

    /// Tells Open MPI that `culprit` is lost, or else that this process cannot go on. Returns false if it has
    /// no way to. If no client has, the process aborts.
    fn raise(&self, _culprit: Option<Proc>) -> bool {
        false
    }
}

/// The state that all components share. The fields are dropped in this order.
pub struct Runtime {
    /// Made with the first peer, so that a job that has no use for rsamsh does not poll it.
    registration: OnceLock<Registration>,
    progress: extern "C" fn() -> std::ffi::c_int,
    hooks: OnceLock<PmlHooks>,
    _statistics: Option<Statistics>,
    clients: [OnceLock<Arc<dyn Client>>; config::LANES],
    one_sided: OneSided,
    idle: Idle,
    shortcut: Shortcut,
    /// Counted over all waits, so that short ones too leave time for the rest. Threads may miscount.
    waiting_polls: AtomicU32,
    peers: Peers,
    deaths: Deaths,
    /// Where components open their lanes.
    pub node: Node,
    /// The user's, within what this process can do.
    pub settings: Settings,
    /// For every gate that only the program's threads enter.
    pub threading: Threading,
}

impl Runtime {
    pub(crate) fn open(
        threading: Threading,
        memory: AddressSpace,
        progress: extern "C" fn() -> std::ffi::c_int,
    ) -> Result<Self, Diagnosis> {
        opal::process::note_start();
        let mut settings =
            parameters::read().map_err(|bad| Cause::Other.of(format_args!("{PREFIX}{bad}")))?;
        if shm::is_under_memcheck() {
            // It must see every store to this process, so nobody is asked to write here.
            let may_read = Direction::Read.is_allowed_by(settings.single_copy);
            settings.single_copy = if may_read { SingleCopy::Get } else { SingleCopy::Off };
            (settings.scif_dma, settings.alloc_mem_max) = (SingleCopy::Off, 0);
        }
        let node = Node::open(&settings, config::LANES, Proc::own().name().0, &COUNTS);
        let node = node.map_err(|error| Diagnosis::from(&error))?;
        if let Some(why) = node.scif_error().filter(|_| settings.names_scif_library()) {
            say(format_args!("{} {}", Proc::own().name(), Diagnosis::from(why).sentence(PREFIX)));
        }
        let peers = Peers::new(&settings);
        let cores = Cores::find();
        peers.publish(&node, |facts| facts.cores = cores.hash.to_ne_bytes())?;
        let (registration, hooks, clients, waiting_polls, deaths) = Default::default();
        Ok(Self {
            registration,
            progress,
            hooks,
            _statistics: settings.stats.then(|| Statistics::start(Counter::OF_BTL)),
            clients,
            one_sided: OneSided::new(&node, &settings, threading, memory),
            idle: Idle::new(&settings, threading, cores),
            shortcut: Shortcut::new(threading, node.poll_set(2 * settings.watched_peers)),
            waiting_polls,
            peers,
            deaths,
            node,
            settings,
            threading,
        })
    }

    /// Polls `client` from now until the runtime closes. Each has a lane, so there is room.
    pub fn add_client(&self, client: Arc<dyn Client>) {
        assert!(self.clients.iter().any(|place| place.set(Arc::clone(&client)).is_ok()));
    }

    /// Changes the published facts. That must come before the modex is committed.
    pub fn publish(&self, change: impl FnOnce(&mut Facts)) -> Result<(), Diagnosis> {
        self.peers.publish(&self.node, change)
    }

    /// Those that this process has published.
    pub fn facts(&self) -> Facts {
        self.peers.own_facts()
    }

    /// Those of any process, if it runs this release.
    pub fn facts_of(&self, name: Name) -> Option<Facts> {
        self.peers.facts_of(name)
    }

    /// Must come before the first claim, with all processes of this job and host among `procs`.
    pub fn survey(&self, procs: impl Iterator<Item = Proc> + Clone) {
        self.peers.survey(&self.node, procs.clone());
        self.idle.survey(procs.filter_map(|proc| self.neighbour(proc)).map(|peer| peer.facts));
    }

    /// The peer for `proc`, if rsamsh is to carry its traffic. That process decides alike.
    pub fn claim(&self, proc: Proc) -> Option<Peer> {
        let peer = self.peers.claim(&self.node, proc)?;
        self.registration.get_or_init(|| Registration::new(self.progress));
        Some(peer)
    }

    /// Likewise, if the two are of one job and share memory. Those of other jobs learn too late that they are near.
    pub fn neighbour(&self, proc: Proc) -> Option<Peer> {
        proc.is_neighbour().then(|| self.claim(proc))?.filter(|peer| peer.is_nearby)
    }

    /// The same for one of this job, once MPI has started. It makes no object for a process of another host.
    pub fn known_neighbour(&self, name: Name) -> Option<Peer> {
        self.peers.claimed(name).filter(|peer| peer.is_nearby)
    }

    /// Says that the PML sends all messages to peers through rsamsh, so that a rank may sleep until one comes.
    pub fn carries_messages(&self, hooks: impl FnOnce() -> PmlHooks) {
        self.hooks.get_or_init(hooks);
    }

    #[inline(always)]
    fn clients(&self) -> impl Iterator<Item = &Arc<dyn Client>> {
        self.clients.iter().map_while(OnceLock::get)
    }

    /// Starts a put, a get or an atomic, unless too many are under way and its caller `would_retry`.
    #[inline(always)]
    pub fn start(&self, task: Trusted<Token>, would_retry: bool) -> bool {
        self.one_sided.start(&self.node, task, would_retry)
    }

    /// As [`engine::Origin::post`].
    #[inline(always)]
    pub fn post(&self, to: PeerId, task: &Trusted<()>) -> Option<()> {
        self.one_sided.post(to, task)
    }

    /// As [`engine::Origin::are_posts_served`].
    #[inline(always)]
    pub fn are_posts_served(&self, to: PeerId) -> bool {
        self.one_sided.are_posts_served(to)
    }

    /// What Open MPI's progress calls. Returns how much happened.
    #[inline(always)]
    pub(crate) fn poll(&self) -> usize {
        if self.shortcut.is_open() && !self.node.has_events() && self.idle.count_unless_due() {
            return 0;
        }
        self.poll_in_full()
    }

    #[inline(never)]
    fn poll_in_full(&self) -> usize {
        let fill = |set: &mut PollSet| {
            !self.idle.is_contended()
                && self.one_sided.is_idle()
                && self.clients().all(|client| client.add_to(set))
        };
        // Where Open MPI yields after an empty poll, that would give away a time slice.
        self.shortcut.poll(|| self.progress(), fill).max(self.idle.is_contended().into())
    }

    /// Polls every client, and rests if nothing has happened for long. Returns how much happened.
    #[inline(always)]
    fn progress(&self) -> usize {
        let mut events = self.one_sided.progress(&self.node, |token, outcome| match outcome {
            Ok(()) => token.complete(),
            Err(fault) => self.fail(token, fault),
        });
        for client in self.clients() {
            events += client.progress(self);
        }
        if self.node.has_events() {
            self.handle_events();
        }
        if self.idle.count(events) {
            self.pause();
        }
        disturb();
        events
    }

    /// Makes progress until `is_done`, resting as a blocking call does.
    #[inline(always)]
    pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        PmlHooks::as_wait(|| {
            while !is_done() {
                let polls = self.waiting_polls.load(Relaxed).wrapping_add(1);
                self.waiting_polls.store(polls, Relaxed);
                if polls.is_multiple_of(POLLS_PER_PROGRESS) {
                    opal::progress::run();
                    continue;
                }
                match (self.progress(), self.idle.takes_turns()) {
                    (_, false) => {}
                    (0, true) => self.idle.give_turn(),
                    // A non-blocking collective may now go on, and must not wait for so many turns.
                    (_, true) => self.waiting_polls.store(POLLS_PER_PROGRESS - 1, Relaxed),
                }
            }
        });
        // What was waited for need not have come through a lane.
        self.idle.count(1);
    }

    /// Whether a wait yields at once, since other ranks of the job need this core.
    #[inline(always)]
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.idle.takes_turns_with_ranks()
    }

    /// The start of a wait for something that ends no sleep unless it has been asked to. Returns whether `is_done`,
    /// and else gives up before it would sleep.
    #[inline(always)]
    pub fn wait_awake(&self, mut is_done: impl FnMut() -> bool) -> bool {
        let (mut polls, mut outcome) = (0, false);
        self.idle.count(1);
        self.wait_until(|| {
            (polls, outcome) = (polls + 1, is_done());
            outcome || polls > POLLS_AWAKE
        });
        outcome
    }

    /// Waits for queued messages to get into their rings, where they outlive this process.
    pub fn drain(&self, has_queued: impl Fn() -> bool) {
        let (began, timeout) = (Instant::now(), self.settings.connect_timeout);
        self.wait_until(|| !has_queued() || began.elapsed() > timeout);
        if has_queued() {
            say(format_args!(
                "{} gives up on messages that nobody took within {timeout:?}; receive every message \
                 before finalizing, or raise {PREFIX}connect_timeout",
                Proc::own().name(),
            ));
        }
    }

    /// osc/rdma ignores a failure status, and would go on with wrong data. So the peer is given up.
    #[cold]
    fn fail(&self, token: Token, fault: Fault) {
        if !self.has_lost(token.peer()) {
            self.lose(token.peer(), Cause::Other.of(fault));
        }
        token.fail();
    }

    #[cold]
    fn pause(&self) {
        let may_sleep = || {
            self.hooks.get().is_some_and(PmlHooks::is_waiting)
                && self.peers.are_all()
                && self.clients().fold(self.one_sided.prepare_to_sleep(), |is_ready, client| {
                    client.prepare_to_sleep() && is_ready
                })
        };
        if self.idle.pause(&self.node, may_sleep) {
            self.one_sided.sweep();
        }
    }

    #[cold]
    fn handle_events(&self) {
        for event in self.node.take_events() {
            match event {
                Event::Left(peer) => self.forget(peer),
                Event::Lost(peer, error) => {
                    self.lose(peer, Diagnosis::from(&error));
                    self.forget(peer);
                }
                Event::MappingWanted => self.node.map_wanted(),
                Event::Broken(error) => {
                    say(format_args!(
                        "error: {} {}",
                        Proc::own().name(),
                        diagnose(&(&error).into())
                    ));
                    self.raise(None);
                }
                Event::NoSingleCopy(name, why) => {
                    explain(format_args!(
                        "goes without single copy for {}: {}",
                        Name(name),
                        diagnose(&(&why).into())
                    ));
                }
            }
        }
    }

    fn forget(&self, peer: PeerId) {
        self.clients().for_each(|client| client.forget(peer));
        self.one_sided.forget(peer);
    }

    /// Gives a peer up. That ends the job, unless it was started to outlive a process, or has disconnected
    /// from the peer's.
    pub fn lose(&self, peer: PeerId, why: Diagnosis) {
        self.deaths.note(peer, why);
        self.report(peer);
    }

    /// Whether Open MPI has been told that `peer`, which has gone, is lost. It has then recycled the
    /// requests that waited for that peer, and their callbacks must not run.
    pub fn has_lost(&self, peer: PeerId) -> bool {
        self.handle_events();
        // It may have died while the two jobs were apart, and have been joined again since.
        self.report(peer);
        self.deaths.is_reported(peer)
    }

    fn report(&self, peer: PeerId) {
        let (own, name) = (Proc::own().name(), Name(self.node.label_of(peer)));
        let is_apart =
            |hooks: &PmlHooks| name.job() != own.job() && hooks.is_disconnected_from(name.job());
        if !self.hooks.get().is_some_and(is_apart)
            && let Some(why) = self.deaths.take_unreported(peer)
        {
            say(format_args!("error: {own} lost {name}: {}", diagnose(&why)));
            self.raise(Proc::named(name));
        }
    }

    fn raise(&self, culprit: Option<Proc>) {
        if !self.clients().fold(false, |is_told, client| client.raise(culprit) | is_told) {
            std::process::abort();
        }
    }
}
