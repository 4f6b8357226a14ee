//! The node: one process's end of the transport, from which it opens lanes, adds peers and sleeps.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use config::{Counts, Lane, Settings, SingleCopy, Transport};

use crate::address::{Address, Interconnect};
use crate::arena::Arena;
use crate::collapsing::Collapser;
use crate::connect::{Hook, Local, Service};
use crate::error::{Context, Error, Unreachable};
use crate::id::{NEWS_BIT, PeerId};
use crate::journal::{Event, Journal};
use crate::lane::{Ends, PollSet, Receiver, Sender, Usage};
use crate::layout::{Home, Inbox, Outbox, POLLS, Shape};
use crate::link::{Link, Nearby, Reach};
use crate::orders::Orders;
use crate::os::bytes::Source;
use crate::os::memfd::User;
use crate::os::region::{Region, Words};
use crate::os::scif::Calls;
use crate::os::thread::spawn_masked;
use crate::os::{cache, copier};
use crate::page_kinds::PageKinds;
use crate::peers::Peers;
use crate::refusal::Refusal;
use crate::scif::{self, Device};
use crate::segments::{Exports, Fetch, Segment, SegmentId};
use crate::sync::doorbell::Doorbell;
use crate::sync::presence::Presence;
use crate::sync::waiters::{Seat, Waiters};

/// A process's address, its table of peers, and the service thread that connects to them. Dropping the node tells all
/// peers that it closes in order, so that they report no failure.
pub struct Node {
    address: Address,
    home: Home,
    /// The descriptor of the home's file, which the service thread keeps open.
    home_file: RawFd,
    doorbell: Doorbell<Words>,
    peers: Arc<Peers>,
    journal: Arc<Journal>,
    hook: Arc<OnceLock<Hook>>,
    /// The loaded libscif, or the reason why SCIF is unavailable. It is `None` if the settings do not ask for SCIF.
    scif: Option<Result<Arc<Calls>, Error>>,
    exports: Arc<Exports>,
    arena: Arc<Arena>,
    collapser: Option<Arc<Collapser>>,
    page_kinds: Mutex<PageKinds>,
    settings: Settings,
    service: Option<JoinHandle<()>>,
}

impl Node {
    /// Creates the home segment and starts the service thread. All peers must open their nodes with the same number of
    /// `lanes`. `label` is the caller's name for this process, which peers can read. The node adds its events to
    /// `counts`.
    pub fn open(
        settings: &Settings,
        lanes: usize,
        label: u64,
        counts: &'static Counts,
    ) -> Result<Self, Error> {
        assert!((1..Lane::MOST).contains(&lanes), "a node cannot have {lanes} lanes");
        cache::probe_processor();
        let is_scif_required = settings.transport == Transport::Scif;
        let (device, scif) = match scif::is_scif_wanted(settings).then(|| Device::open(settings)) {
            Some(Ok(device)) => {
                let calls = Arc::clone(&device.calls);
                (Some(device), Some(Ok(calls)))
            }
            Some(Err(error)) if is_scif_required => return Err(error),
            outcome => (None, outcome.and_then(Result::err).map(Err)),
        };
        let port = device.as_ref().map(|device| device.port).unwrap_or_default();
        let address = Address::new(label, lanes)?.with_scif(port, is_scif_required);
        let journal = Arc::new(Journal::new(counts));
        let (orders, mailbox) = Orders::new()?;
        let local = Local::new(address, settings, Arc::clone(&journal), &orders)?;
        let collapser = settings.huge_pages.then(|| Arc::clone(&local.collapser));
        let (home, arena) = (local.home.clone(), Arc::clone(&local.supply.arena));
        let peers = Arc::new(Peers::new(orders, home.doorbell(), Arc::clone(&journal)));
        peers.set_linked(peers.insert(&address), loopback(&home, lanes, settings)?);
        if settings.single_copy != SingleCopy::Off {
            copier::admit_peers();
        }

        let home_file = local.home_file.as_raw_fd();
        let (hook, exports) = (Arc::default(), Arc::clone(&local.exports));
        let service = Service::new(local, device, Arc::clone(&peers), mailbox, Arc::clone(&hook))?;
        let service = Some(spawn_masked("rsamsh", || service.run()).trying_to("start a thread")?);
        let (doorbell, settings) = (home.doorbell(), settings.clone());
        Ok(Self {
            address,
            home,
            home_file,
            doorbell,
            peers,
            journal,
            hook,
            scif,
            exports,
            arena,
            collapser,
            page_kinds: Mutex::default(),
            settings,
            service,
        })
    }

    /// Opens a lane, which may be done once and at any time: messages that peers have already sent on it wait in their
    /// rings. A lane that nobody writes to takes no memory.
    pub fn open_lane(&self, usage: Usage) -> Ends {
        assert!(
            usage.lane.index() < self.address.lanes(),
            "a lane was opened that the node has no memory for"
        );
        let (settings, peers) = (&self.settings, || Arc::clone(&self.peers));
        Ends {
            receiver: Receiver::new(usage, settings.watched_peers, peers()),
            sender: Sender::new(usage, &self.home, peers(), self.journal.counts),
        }
    }

    /// Creates a shared segment of `len` bytes, more than 0, that peers on this host can [attach](Self::attach). Its
    /// pages are reserved now, so that a lack of memory is an error here and not a fault later.
    pub fn create_segment(&self, user: User, len: usize) -> Result<Segment, Error> {
        let segment = self.exports.create(user, len)?;
        segment.reserve(0..len).map(|()| segment)
    }

    /// Maps a segment that `peer` has created. This blocks for up to `connect_timeout`, since the peer's service thread
    /// must send the descriptor.
    pub fn attach(&self, user: User, peer: PeerId, segment: SegmentId) -> Result<Region, Error> {
        let owner = self.peers.address(peer);
        match self.address.interconnect_to(&owner)? {
            Interconnect::Memory => {
                Fetch::new(owner, user, segment).finish(self.settings.connect_timeout)
            }
            Interconnect::Scif => Err(Error::NoSegment),
        }
    }

    /// This process's arena: the allocator of memory that peers can map.
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// What moves the program's buffers to huge pages, unless the setting `huge_pages` is off.
    pub fn collapser(&self) -> Option<Arc<Collapser>> {
        self.collapser.clone()
    }

    /// Whether enough of this process's `bytes` are thought to lie on huge pages for a single copy to be fast.
    pub fn is_on_huge_pages(&self, bytes: Source<'_>) -> bool {
        let (address, len) = (bytes.as_ptr().addr() as u64, bytes.len());
        let huge = crate::lock(&self.page_kinds).huge_stretch("self", address, len);
        policy::counts_as_huge(huge.len() as u64, len as u64)
    }

    /// The link to `peer`, or [`Refusal::Full`] while the handshake runs. The first use of a peer starts the handshake.
    pub fn link(&self, peer: PeerId) -> Result<Arc<Link>, Refusal> {
        self.peers.link(peer)
    }

    /// The address that this process must publish, and that other processes pass to [`Self::add_peer`].
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Gives the process at `address` a [`PeerId`], or says why it cannot be reached. The two connect only on first
    /// use, so an unused peer costs no shared memory.
    pub fn add_peer(&self, address: &Address) -> Result<PeerId, Unreachable> {
        self.add(address, self.address.shares_kernel(address))
    }

    /// Like [`Self::add_peer`], for a peer that is known to be on another host. Only SCIF can reach such a peer, so
    /// this makes a trial connection to find out.
    pub fn add_distant_peer(&self, address: &Address) -> Result<PeerId, Unreachable> {
        self.add(address, false)
    }

    fn add(&self, address: &Address, is_on_host: bool) -> Result<PeerId, Unreachable> {
        match (self.address.interconnect_to(address), &self.scif) {
            (way, _) if is_on_host => way.map(drop),
            (Ok(Interconnect::Scif), Some(Ok(calls))) => {
                scif::probe(calls, self.address, *address, self.settings.connect_timeout)
            }
            _ => Err(Unreachable::Host),
        }?;
        Ok(self.peers.insert(address))
    }

    /// Starts the handshake with `peer`, and waits until it ends or is 50 ms old. A [`Sender`] refuses messages during
    /// the handshake, so call this before the first send to `peer`, with no lock held.
    pub fn connect(&self, peer: PeerId) {
        self.peers.connect(peer);
    }

    /// Why SCIF is unavailable, if the settings asked for it and it could not be opened.
    pub fn scif_error(&self) -> Option<&Error> {
        self.scif.as_ref()?.as_ref().err()
    }

    /// The label that `peer` gave to [`Self::open`]. It identifies a peer that connected without being added here.
    pub fn label_of(&self, peer: PeerId) -> u64 {
        self.peers.address(peer).label()
    }

    /// Whether [`Self::take_events`] has anything to return. This test is cheap enough for every poll.
    pub fn has_events(&self) -> bool {
        self.journal.has_events()
    }

    /// Removes and returns the events since the last call, such as peers that have left or died.
    pub fn take_events(&self) -> Vec<Event> {
        self.journal.take_events()
    }

    /// Whether the doorbell has rung for `lane` since its receiver last took the bits, so that the lane needs a poll.
    pub fn is_notified(&self, lane: Lane) -> bool {
        self.doorbell.is_notified(lane)
    }

    /// An empty [`PollSet`] for this node's doorbell, which can take `rings` rings without allocating.
    pub fn poll_set(&self, rings: usize) -> PollSet {
        PollSet::new(self.doorbell.clone(), rings)
    }

    /// Sleeps until a message comes, a peer calls [`Link::wake`] or `timeout` has passed, and returns false in the last
    /// case. A sender whose ring is watched wakes nobody, so all receivers should [be quiet](Receiver::is_quiet) first.
    pub fn sleep(&self, timeout: Duration) -> bool {
        let is_woken = self.doorbell.sleep(timeout);
        self.doorbell.take(Lane::WAKING);
        is_woken
    }

    /// The processes that wait for a change at `address` in this process's address space. Peers find the same set by
    /// [`Link::waiters`].
    pub fn waiters(&self, address: u64) -> Waiters<Words> {
        self.home.waiters(address)
    }

    /// Adds this process to `waiters`. Returns false if it was not among them yet, and the caller must then check its
    /// condition again before it sleeps.
    pub fn enlist(&self, waiters: &Waiters<Words>) -> bool {
        waiters.enlist(Seat::of(self.address.label()))
    }

    /// Wakes the processes in `waiters`. Call it after changing a word that they may wait for; it costs one load if
    /// nobody waits.
    #[inline(always)]
    pub fn wake(&self, waiters: &Waiters<Words>) {
        if waiters.has_any() {
            self.peers.wake(&waiters.take());
        }
    }

    /// Publishes that this process is waiting on `core`, and returns whether a linked peer last waited there too.
    /// Spinning would then keep that peer from running.
    pub fn shares_core(&self, core: usize) -> bool {
        if self.home.core() != Some(core) {
            self.home.set_core(core);
        }
        let mut is_shared = false;
        self.for_each_link(|_, link| is_shared |= link.home().and_then(Home::core) == Some(core));
        is_shared
    }

    /// Calls `visit` for each other process that is linked. `visit` must not use the node.
    pub fn for_each_link(&self, visit: impl FnMut(PeerId, &Link)) {
        self.peers.for_each_link(visit);
    }

    /// This process's signs of work, and the state of its deputy. Peers find them by [`Link::presence`].
    pub fn presence(&self) -> Presence<Words> {
        self.home.presence()
    }

    /// The descriptor and the offset at which another process can read this one's [count of polls](Presence::polls)
    /// through `/proc`.
    pub fn place_of_polls(&self) -> (RawFd, u64) {
        (self.home_file, POLLS as u64)
    }

    /// A waker by which another thread ends [`Self::sleep`]. Later sleeps also return at once, until the receiver of
    /// `lane` has been polled.
    pub fn waker(&self, lane: Lane) -> Waker {
        Arc::new(DoorbellWaker { doorbell: self.doorbell.clone(), lane }).into()
    }

    /// Registers `hook`, which the service thread calls after a peer's [`Link::nudge`], and again for as long as it
    /// returns true. Later registrations are ignored.
    pub fn on_nudge(&self, hook: impl Fn() -> bool + Send + Sync + 'static) {
        self.hook.get_or_init(|| Box::new(hook));
    }
}

/// The [`Node::waker`] of one lane, which rings the node's own doorbell.
struct DoorbellWaker {
    doorbell: Doorbell<Words>,
    lane: Lane,
}

impl Wake for DoorbellWaker {
    fn wake(self: Arc<Self>) {
        self.doorbell.notify(self.lane, NEWS_BIT);
    }
}

/// The link from a node to itself. One inbox serves as both directions, so the node reads the rings that it writes.
fn loopback(home: &Home, lanes: usize, settings: &Settings) -> Result<Link, Error> {
    let shape = Shape { places: 1, ..Shape::nearby(home.slots, lanes) };
    let (inbox, _) = Inbox::create(shape).trying_to("make shared memory")?;
    Ok(Link::new(
        inbox.clone(),
        Outbox::of(inbox),
        Reach::Memory(Nearby::loopback(home.clone())),
        settings.far_latency,
    ))
}

impl Drop for Node {
    fn drop(&mut self) {
        self.home.mark_closed();
        self.peers.orders().stop();
        if let Some(service) = self.service.take() {
            // The panic hook has already printed any panic of the service thread, so the result adds nothing.
            let _ = service.join();
        }
    }
}
