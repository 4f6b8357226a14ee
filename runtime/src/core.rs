//! The runtime, and its progress loop.

use std::sync::{Arc, OnceLock};

use config::{Cause, Counter, Diagnosis, PREFIX, Settings, SingleCopy};
use opal::hooks::PmlHooks;
use opal::output::{diagnose, explain, say};
use opal::parameters;
use opal::process::{Name, Proc};
use opal::progress::Registration;
use shm::{Direction, Event, Node, PeerId};

use crate::deaths::Deaths;
use crate::facts::Facts;
use crate::gate::Threading;
use crate::idle::Idle;
use crate::peers::Peers;
use crate::statistics::{COUNTS, Statistics};

/// A component, as the runtime sees it. No call comes with a gate or a lock held.
pub trait Client: Send + Sync {
    /// Polls its lanes, and returns how much happened. Its callbacks may run progress again.
    fn progress(&self, runtime: &Runtime) -> usize;

    /// Whether the next message on any of its lanes will end a sleep.
    fn is_quiet(&self) -> bool;

    /// Says that the rank has just yielded or slept, so that a closer look costs nothing.
    fn after_pause(&self);

    /// Drops what it holds for a peer that has gone.
    fn forget(&self, peer: PeerId);

    /// Tells Open MPI that `culprit` is lost, or else that this process cannot go on. Returns false if it has
    /// no way to. If no client has, the process aborts.
    fn raise(&self, culprit: Option<Proc>) -> bool;
}

/// The state that all components share. The fields are dropped in this order.
pub struct Runtime {
    /// Made with the first peer, so that a job that has no use for rsamsh does not poll it.
    registration: OnceLock<Registration>,
    progress: extern "C" fn() -> std::ffi::c_int,
    hooks: OnceLock<PmlHooks>,
    _statistics: Option<Statistics>,
    clients: [OnceLock<Arc<dyn Client>>; config::LANES],
    idle: Idle,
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
        progress: extern "C" fn() -> std::ffi::c_int,
    ) -> Result<Self, Diagnosis> {
        let mut settings =
            parameters::read().map_err(|bad| Cause::Other.of(format_args!("{PREFIX}{bad}")))?;
        if shm::is_under_memcheck() {
            // It must see every store to this process, so nobody is asked to write here.
            let may_read = Direction::Read.is_allowed_by(settings.single_copy);
            settings.single_copy = if may_read { SingleCopy::Get } else { SingleCopy::Off };
            settings.scif_dma = SingleCopy::Off;
        }
        let node = Node::open(&settings, config::LANES, Proc::own().name().0, &COUNTS);
        let node = node.map_err(|error| Diagnosis::from(&error))?;
        if let Some(why) = node.scif_error().filter(|_| settings.names_scif_library()) {
            say(format_args!("{} {}", Proc::own().name(), Diagnosis::from(why).sentence(PREFIX)));
        }
        let peers = Peers::new(&settings);
        peers.publish(&node, |_| ())?;
        let (registration, hooks, clients, deaths) = Default::default();
        Ok(Self {
            registration,
            progress,
            hooks,
            _statistics: settings.stats.then(|| Statistics::start(Counter::OF_BTL)),
            clients,
            idle: Idle::new(&settings, threading),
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

    /// The peer for `proc`, if rsamsh is to carry its traffic. That process decides alike.
    pub fn claim(&self, proc: Proc) -> Option<PeerId> {
        let peer = self.peers.claim(&self.node, proc)?;
        self.registration.get_or_init(|| Registration::new(self.progress));
        Some(peer)
    }

    /// Says that the PML sends all messages to peers through rsamsh, so that a rank may sleep until one comes.
    pub fn carries_messages(&self, hooks: impl FnOnce() -> PmlHooks) {
        self.hooks.get_or_init(hooks);
    }

    #[inline(always)]
    fn clients(&self) -> impl Iterator<Item = &Arc<dyn Client>> {
        self.clients.iter().map_while(OnceLock::get)
    }

    /// Polls every client, and rests if nothing has happened for long. Returns how much happened.
    #[inline(always)]
    pub fn progress(&self) -> usize {
        let events = self.clients().map(|client| client.progress(self)).sum();
        if self.node.has_events() {
            self.handle_events();
        }
        if self.idle.count(events) {
            self.pause();
        }
        events
    }

    /// Makes progress until `is_done`, resting as a blocking call does.
    pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        let mut wait = || {
            while !is_done() {
                self.progress();
            }
        };
        match self.hooks.get() {
            Some(hooks) => hooks.as_wait(wait),
            None => wait(),
        }
    }

    #[cold]
    fn pause(&self) {
        let may_sleep = || {
            self.hooks.get().is_some_and(PmlHooks::is_waiting)
                && self.peers.are_all()
                && self.clients().all(|client| client.is_quiet())
        };
        if self.idle.pause(&self.node, may_sleep) {
            self.clients().for_each(|client| client.after_pause());
        }
    }

    #[cold]
    fn handle_events(&self) {
        for event in self.node.take_events() {
            match event {
                Event::Left(peer) => self.clients().for_each(|client| client.forget(peer)),
                Event::Lost(peer, error) => {
                    self.lose(peer, Diagnosis::from(&error));
                    self.clients().for_each(|client| client.forget(peer));
                }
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
