//! The runtime's state, how it is opened, and what it asks of the components that join it.

use std::sync::{Arc, Once, OnceLock};

use config::{Cause, Counter, Diagnosis, PREFIX, Settings, SingleCopy};
use engine::{AddressSpace, Trusted};
use opal::btl::module::{Role, has_stock_btl, top_exclusivity};
use opal::communicator::Communicator;
use opal::hooks::PmlHooks;
use opal::output::say;
use opal::parameters;
use opal::process::{Name, Proc};
use opal::progress::Registration;
use opal::selection::Inner;
use shm::{Cores, Direction, Node, PeerId, PollSet, Presence, Words};

use crate::absences::Absences;
use crate::deputy_thread::Deputy;
use crate::facts::{Facts, Rival};
use crate::idle::Idle;
use crate::lock::{OptionalLock, Threading};
use crate::losses::Losses;
use crate::notes::Notes;
use crate::one_sided::{OneSided, Token};
use crate::pace::{Pace, note_unfinished};
use crate::peers::{Peer, Peers};
use crate::profiling::Profiling;
use crate::shortcut::Shortcut;
use crate::statistics::{COUNTS, Statistics};

/// How much a component has left that its deputy could move on, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfinished {
    /// No operation is under way.
    Nothing,
    /// Operations are under way, and the peers at their other ends know that they wait for this rank.
    Work,
    /// Messages have yet to go, so that their receivers cannot know whom they wait for.
    Backlog,
}

/// A component that has work to poll for, as the runtime sees it. The runtime holds no lock while it calls one, so a component
/// may call back.
pub trait Client: Send + Sync {
    /// Polls the component's lane, and returns the number of events, which is 0 if it was idle. Its callbacks may run
    /// progress again.
    fn progress(&self, runtime: &Runtime) -> usize;

    /// Asks the peers to wake this rank for the next message on the lane, and for any credit that it awaits. That takes
    /// a few calls, with polls between them. Returns true once the rank may sleep.
    fn prepare_to_sleep(&self) -> bool;

    /// Has the next [`Self::progress`] read every ring of the component's lane, since a sender that rings the doorbell
    /// without a fence may have missed it.
    fn sweep(&self) {}

    /// Adds the rings that the component polls to `set`, so that an idle poll can look at those words alone. Returns
    /// true if only a message can give the component work. Without threads, that holds until an `OptionalLock` is next
    /// locked.
    fn add_to(&self, set: &mut PollSet) -> bool;

    /// Whether a send, receive or other operation that this rank has started may need more polls to end. See
    /// [`note_unfinished`].
    fn has_unfinished(&self) -> bool;

    /// The deputy's poll, while the rank is outside MPI or in a call that does not poll. It must not call Open MPI or
    /// the program, which includes completing a request and counting references, and leaves that to the rank's next
    /// [`Self::progress`]. Returns the number of events.
    fn deputize(&self, _: &Runtime) -> usize {
        0
    }

    /// What [`Self::deputize`] could still move on. Whoever starts such work calls [`Runtime::note_started`].
    fn left_for_deputy(&self) -> Unfinished {
        Unfinished::Nothing
    }

    /// Adds the peers that must act for an operation of this rank's to go on. The deputies of those that are outside
    /// MPI are called. Naming one connects to it.
    fn name_awaited(&self, _peers: &mut Vec<PeerId>) {}

    /// Adds what the component has under way, and its unexpected messages, to the note on a long wait. Returns false if
    /// another thread is in the way.
    fn describe(&self, _: &mut status::Stall) -> bool {
        true
    }

    /// Whether the component carries the messages to and from `rank`, on the communicator with this `context`.
    fn carries(&self, _context: u32, _rank: i32) -> bool {
        false
    }

    /// Whether the component is amid long data that moves only while both ends poll, and the other end has just done so.
    /// A test then keeps polling.
    fn is_streaming(&self) -> bool {
        false
    }

    /// Whether the component is exchanging messages that the program has not asked for, and so will not wait for.
    fn has_background_work(&self) -> bool {
        false
    }

    /// Whether the component's only unfinished work is a collective that all other ranks of this core have reached.
    fn is_last_on_core(&self) -> bool {
        false
    }

    /// Whether the backlog still holds a message for any peer for which `is_member` holds. A barrier waits for those to
    /// go.
    fn has_queued(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool;

    /// Delivers all messages that are in the component's rings now, so that what was sent before a barrier has arrived
    /// after it.
    fn catch_up(&self, runtime: &Runtime);

    /// Frees the component's buffers and backlog for a peer that has left or died.
    fn forget(&self, peer: PeerId);

    /// Tells Open MPI that the process `culprit` is lost, or with `None` that this process cannot go on. Returns false
    /// if this component has no error callback. If no client has one, the job is aborted.
    fn raise(&self, _culprit: Option<Proc>) -> bool {
        false
    }
}

/// The state that all components of a process share. The fields are dropped in this order, so progress is unregistered
/// first and the node closes last.
pub struct Runtime {
    /// Our entry in `opal_progress`. It is made with the first peer, so that a job that has no use for rsamsh does not
    /// poll it.
    registration: OnceLock<Registration>,
    progress: extern "C" fn() -> std::ffi::c_int,
    pub(crate) profiling: Option<Profiling>,
    pub(crate) hooks: OnceLock<PmlHooks>,
    _statistics: Option<Statistics>,
    clients: [OnceLock<Arc<dyn Client>>; config::LANES + 2],
    pub(crate) one_sided: OneSided,
    pub(crate) deputy: Arc<Deputy>,
    pub(crate) presence: Presence<Words>,
    pub(crate) absences: OptionalLock<Absences>,
    pub(crate) idle: Idle,
    pub(crate) shortcut: Shortcut,
    pub(crate) pace: Pace,
    pub(crate) peers: Peers,
    pub(crate) losses: Losses,
    pub(crate) notes: Notes,
    /// This process's end of the transport, on which components open their lanes.
    pub node: Node,
    /// The user's parameters, less what a memory checker in this process rules out.
    pub settings: Settings,
    /// Whether the program has several threads in MPI, for each lock that only those threads take.
    pub threading: Threading,
}

impl Runtime {
    /// Reads the parameters, opens the node, and publishes its address in the modex. `progress` is the function to
    /// register with `opal_progress`, and `deputy_main` that of the deputy's thread.
    pub(crate) fn open(
        threading: Threading,
        memory: AddressSpace,
        progress: extern "C" fn() -> std::ffi::c_int,
        deputy_main: fn(),
    ) -> Result<Self, Diagnosis> {
        opal::process::note_start();
        if Proc::own().name().rank() == 0 {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| parameters::misspellings().into_iter().for_each(say));
        }
        let mut settings =
            parameters::read().map_err(|bad| Cause::Other.of(format_args!("{PREFIX}{bad}")))?;
        if shm::is_under_memcheck() {
            // Valgrind must see every store to this process, so no peer may write here, by the kernel or through a
            // mapping.
            let may_read = Direction::Read.is_allowed_by(settings.single_copy);
            settings.single_copy = if may_read { SingleCopy::Get } else { SingleCopy::Off };
            (settings.scif_dma, settings.alloc_mem_max) = (SingleCopy::Off, 0);
        }
        if shm::find_sanitizer() {
            // AddressSanitizer guards the ends of `malloc`'s blocks but not the arena's, so `MPI_Alloc_mem` is left to
            // `malloc`.
            settings.alloc_mem_max = 0;
        }
        note_unfinished();
        let node = Node::open(&settings, config::LANES, Proc::own().name().0, &COUNTS);
        let node = node.map_err(|error| Diagnosis::from(&error))?;
        if let Some(why) = node.scif_error().filter(|_| settings.names_scif_library()) {
            say(format_args!("{} {}", Proc::own().name(), Diagnosis::from(why).sentence(PREFIX)));
        }
        let peers = Peers::new(&settings);
        let (cores, notes) = (Cores::find(), Notes::new(&node));
        // A program that has OPAL without MPI makes no calls to profile.
        let is_profiled = settings.profile.is_some() && opal::lifecycle::has_libmpi();
        peers.publish(&node, |facts| {
            facts.has_profile = is_profiled.into();
            let place = notes.place().map(|it| [it.process.0, it.descriptor as u32]);
            facts.status_file = place.unwrap_or_default().map(u32::to_ne_bytes);
            facts.cores = cores.hash.to_ne_bytes();
            // The BTL and the part component may start only after the modex, which is too late for them to publish.
            facts.rival = Rival::new(top_exclusivity(), Role::Messages.exclusivity());
            facts.has_stock_btl = has_stock_btl().into();
            facts.has_partitions = opal::partitioned::is_offered().into();
        })?;
        let (registration, hooks, clients, pace, losses) = Default::default();
        let deputy = Arc::new(Deputy::new(&settings, node.presence(), deputy_main));
        let called = Arc::clone(&deputy);
        let on_nudge = move || called.start_if_called();
        Ok(Self {
            registration,
            progress,
            profiling: is_profiled.then(Profiling::start),
            hooks,
            _statistics: settings.stats.then(|| Statistics::start(Counter::OF_BTL)),
            clients,
            one_sided: OneSided::new(&node, &settings, threading, memory, on_nudge),
            deputy,
            presence: node.presence(),
            absences: OptionalLock::new(threading, Absences::default()),
            idle: Idle::new(&settings, threading, cores),
            shortcut: Shortcut::new(threading, node.poll_set(2 * settings.watched_peers)),
            pace,
            peers,
            losses,
            notes,
            node,
            settings,
            threading,
        })
    }

    /// Polls `client` from now until the runtime closes. There is a place for each lane, and one each for the coll and
    /// the part component, which have none.
    pub fn add_client(&self, client: Arc<dyn Client>) {
        let is_added = self.clients.iter().any(|place| place.set(Arc::clone(&client)).is_ok());
        assert!(is_added, "more components have joined rsamsh's runtime than it has places for");
    }

    /// Changes the [`Facts`] that this process publishes. Call it before Open MPI commits the modex, or peers will not
    /// see the change.
    pub fn publish(&self, change: impl FnOnce(&mut Facts)) -> Result<(), Diagnosis> {
        self.peers.publish(&self.node, change)
    }

    /// The facts that this process has published about itself.
    pub fn facts(&self) -> Facts {
        self.peers.own_facts()
    }

    /// The facts that the process `name` has published, or `None` if it does not run this version of rsamsh.
    pub fn facts_of(&self, name: Name) -> Option<Facts> {
        self.peers.facts_of(name)
    }

    /// Finds out whether rsamsh can serve this host, and whether the host's ranks outnumber its cores. It must come
    /// before the first [`Self::claim`], and `procs` must include all processes of this job on this host.
    pub fn survey(&self, procs: impl Iterator<Item = Proc> + Clone) {
        self.peers.survey(&self.node, procs.clone());
        let on_host = procs.filter(|proc| proc.is_neighbour());
        self.idle
            .survey(on_host.clone().filter_map(|it| self.neighbour(it)).map(|peer| peer.facts));
        self.notes.survey(on_host.map(|proc| (proc.name(), self.neighbour(proc).is_some())));
    }

    /// The peer for `proc`, if rsamsh is to carry its traffic. The decision rests on published facts, so `proc` makes
    /// the same one about us.
    pub fn claim(&self, proc: Proc) -> Option<Peer> {
        let peer = self.peers.claim(&self.node, proc)?;
        self.join_progress();
        Some(peer)
    }

    /// Has `opal_progress` poll the clients from now on.
    pub fn join_progress(&self) {
        self.registration.get_or_init(|| Registration::new(self.progress));
    }

    /// Like [`Self::claim`], but only for a process of this job that shares memory with ours. A process of another job
    /// learns too late that it is on our host.
    pub fn neighbour(&self, proc: Proc) -> Option<Peer> {
        proc.is_neighbour().then(|| self.claim(proc))?.filter(|peer| peer.is_nearby)
    }

    /// Like [`Self::neighbour`], once `MPI_Init` has claimed them all. It takes a name, so Open MPI need not make a
    /// process object for a rank on another host.
    pub fn known_neighbour(&self, name: Name) -> Option<Peer> {
        self.peers.claimed(name).filter(|peer| peer.is_nearby)
    }

    /// Tells the runtime that all messages to peers go through rsamsh, so that a rank may sleep until one comes.
    /// `hooks` is called once, to wrap the PML's blocking calls.
    pub fn carries_messages(&self, hooks: impl FnOnce() -> PmlHooks) {
        self.hooks.get_or_init(hooks);
    }

    /// Keeps this rank from sleeping, since some of its traffic goes through a transport that would not wake it.
    pub fn note_other_transport(&self) {
        self.peers.note_other_transport();
    }

    /// Whether some of this rank's traffic may go through another transport than rsamsh.
    pub fn has_other_transport(&self) -> bool {
        !self.peers.are_all()
    }

    /// Fails with `cause` if the user has kept rsamsh's PML out of a job that uses no BTL, or it has stood aside. The
    /// other components then stay out too.
    pub fn check_admitted(&self, cause: Cause) -> Result<(), Diagnosis> {
        let is_admitted = !Inner::bypasses_btls() || self.facts().has_pml != 0;
        is_admitted
            .then_some(())
            .ok_or_else(|| cause.of("above ucx and cm it needs rsamsh's own PML"))
    }

    pub(crate) fn clients(&self) -> impl Iterator<Item = &Arc<dyn Client>> {
        self.clients.iter().map_while(OnceLock::get)
    }

    /// Whether rsamsh's own PML, and not the inner one, carries the messages to and from `rank` of `communicator`.
    pub fn carries(&self, communicator: Communicator, rank: i32) -> bool {
        self.clients().any(|client| client.carries(communicator.context(), rank))
    }

    /// Starts a put, a get or an atomic. Returns false, with nothing started, if `max_operations` are under way and the
    /// caller `would_retry`.
    #[inline(always)]
    pub fn start(&self, task: Trusted<Token>, would_retry: bool) -> bool {
        let is_started = self.one_sided.start(&self.node, task, would_retry);
        note_unfinished();
        is_started
    }

    /// Sends a short put or accumulate that gets no reply, which halves its messages. Returns `None` if it cannot go at
    /// once. See [`engine::Origin::post`].
    #[inline(always)]
    pub fn post(&self, to: PeerId, task: &Trusted<()>) -> Option<()> {
        self.one_sided.post(to, task)
    }

    /// Whether everything that was [posted](Self::post) to `to` has taken effect there, which a flush waits for.
    #[inline(always)]
    pub fn are_posts_served(&self, to: PeerId) -> bool {
        self.one_sided.are_posts_served(to)
    }
}
