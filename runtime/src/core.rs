//! The runtime, its peers and its clients.

use std::sync::{Arc, OnceLock};

use config::{Cause, Counter, Diagnosis, PREFIX, Settings, SingleCopy};
use engine::{AddressSpace, Trusted};
use opal::hooks::PmlHooks;
use opal::output::say;
use opal::parameters;
use opal::process::{Name, Proc};
use opal::progress::Registration;
use shm::{Cores, Direction, Node, PeerId, PollSet};

use crate::deaths::Deaths;
use crate::facts::Facts;
use crate::idle::Idle;
use crate::lock::Threading;
use crate::one_sided::{OneSided, Token};
use crate::peers::{Peer, Peers};
use crate::progress::{Pace, note_unfinished};
use crate::shortcut::Shortcut;
use crate::statistics::{COUNTS, Statistics};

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

    /// Whether something that this rank has started may need more polls. See [`note_unfinished`].
    fn has_unfinished(&self) -> bool;

    /// Whether a message or a notice for one of these peers has yet to get into its ring.
    fn has_queued(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool;

    /// Reads what its rings hold now.
    fn catch_up(&self, runtime: &Runtime);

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
    pub(crate) hooks: OnceLock<PmlHooks>,
    _statistics: Option<Statistics>,
    clients: [OnceLock<Arc<dyn Client>>; config::LANES],
    pub(crate) one_sided: OneSided,
    pub(crate) idle: Idle,
    pub(crate) shortcut: Shortcut,
    pub(crate) pace: Pace,
    pub(crate) peers: Peers,
    pub(crate) deaths: Deaths,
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
        if shm::find_sanitizer() {
            // It guards the ends of `malloc`'s blocks, and not those of the arena's.
            settings.alloc_mem_max = 0;
        }
        note_unfinished();
        let node = Node::open(&settings, config::LANES, Proc::own().name().0, &COUNTS);
        let node = node.map_err(|error| Diagnosis::from(&error))?;
        if let Some(why) = node.scif_error().filter(|_| settings.names_scif_library()) {
            say(format_args!("{} {}", Proc::own().name(), Diagnosis::from(why).sentence(PREFIX)));
        }
        let peers = Peers::new(&settings);
        let cores = Cores::find();
        peers.publish(&node, |facts| facts.cores = cores.hash.to_ne_bytes())?;
        let (registration, hooks, clients, pace, deaths) = Default::default();
        Ok(Self {
            registration,
            progress,
            hooks,
            _statistics: settings.stats.then(|| Statistics::start(Counter::OF_BTL)),
            clients,
            one_sided: OneSided::new(&node, &settings, threading, memory),
            idle: Idle::new(&settings, threading, cores),
            shortcut: Shortcut::new(threading, node.poll_set(2 * settings.watched_peers)),
            pace,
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
    pub(crate) fn clients(&self) -> impl Iterator<Item = &Arc<dyn Client>> {
        self.clients.iter().map_while(OnceLock::get)
    }

    /// Starts a put, a get or an atomic, unless too many are under way and its caller `would_retry`.
    #[inline(always)]
    pub fn start(&self, task: Trusted<Token>, would_retry: bool) -> bool {
        let is_started = self.one_sided.start(&self.node, task, would_retry);
        note_unfinished();
        is_started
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
}
