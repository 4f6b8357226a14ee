//! A process's presence among its peers.

use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use config::{Counts, Lane, Settings, SingleCopy, Transport};

use crate::address::{Address, Interconnect};
use crate::arena::Arena;
use crate::connect::{Hook, Local, Service};
use crate::error::{Context, Error, Unreachable};
use crate::id::{NEWS_BIT, PeerId};
use crate::journal::{Event, Journal};
use crate::lane::{Ends, PollSet, Receiver, Sender, Usage};
use crate::layout::{Home, Inbox, Outbox, Shape};
use crate::link::{Link, Nearby, Reach};
use crate::orders::Orders;
use crate::os::memfd::User;
use crate::os::region::{Region, Words};
use crate::os::scif::Calls;
use crate::os::thread::spawn_masked;
use crate::os::{cache, copier};
use crate::peers::Peers;
use crate::refusal::Refusal;
use crate::scif::{self, Device};
use crate::segments::{Exports, Fetch, Segment, SegmentId};
use crate::sync::doorbell::Doorbell;
use crate::sync::waiters::{Seat, Waiters};

/// An address, a table of peers and the service thread that connects them. Dropping the node
/// disconnects from all peers in order.
pub struct Node {
    address: Address,
    home: Home,
    doorbell: Doorbell<Words>,
    peers: Arc<Peers>,
    journal: Arc<Journal>,
    hook: Arc<OnceLock<Hook>>,
    /// libscif, or why there is none, unless it was not looked for.
    scif: Option<Result<Arc<Calls>, Error>>,
    exports: Arc<Exports>,
    arena: Arena,
    settings: Settings,
    service: Option<JoinHandle<()>>,
}

impl Node {
    /// Opens a node that has room for this many `lanes`, as all its peers must. `label` is the caller's own
    /// name for this process, which peers can read. The node adds its own part to `counts`.
    pub fn open(
        settings: &Settings,
        lanes: usize,
        label: u64,
        counts: &'static Counts,
    ) -> Result<Self, Error> {
        assert!((1..Lane::MOST).contains(&lanes));
        cache::probe_processor();
        let insists = settings.transport == Transport::Scif;
        let (device, scif) = match scif::is_scif_wanted(settings).then(|| Device::open(settings)) {
            Some(Ok(device)) => {
                let calls = Arc::clone(&device.calls);
                (Some(device), Some(Ok(calls)))
            }
            Some(Err(error)) if insists => return Err(error),
            outcome => (None, outcome.and_then(Result::err).map(Err)),
        };
        let port = device.as_ref().map(|device| device.port).unwrap_or_default();
        let address = Address::new(label, lanes)?.with_scif(port, insists);
        let journal = Arc::new(Journal::new(counts));
        let local = Local::new(address, settings, Arc::clone(&journal))?;
        let home = local.home.clone();
        let (orders, mailbox) = Orders::new()?;
        let peers = Arc::new(Peers::new(orders, home.doorbell(), Arc::clone(&journal)));
        peers.set_linked(peers.insert(&address), loopback(&home, lanes, settings)?);
        if settings.single_copy != SingleCopy::Off {
            copier::admit_peers();
        }

        let (hook, exports) = (Arc::default(), Arc::clone(&local.exports));
        let service = Service::new(local, device, Arc::clone(&peers), mailbox, Arc::clone(&hook))?;
        let service = Some(spawn_masked("rsamsh", || service.run()).trying_to("start a thread")?);
        let (doorbell, settings) = (home.doorbell(), settings.clone());
        let arena = Arena::new(home.directory(), Arc::clone(&exports), settings.arena_kept);
        Ok(Self {
            address,
            home,
            doorbell,
            peers,
            journal,
            hook,
            scif,
            exports,
            arena,
            settings,
            service,
        })
    }

    /// Gives a lane to its one user, at any time. What peers have sent on it before is not lost. A lane
    /// that nobody writes to takes no memory.
    pub fn open_lane(&self, usage: Usage) -> Ends {
        assert!(usage.lane.index() < self.address.lanes(), "the node has room for the lane");
        let (settings, peers) = (&self.settings, || Arc::clone(&self.peers));
        Ends {
            receiver: Receiver::new(usage, settings.watched_peers, peers()),
            sender: Sender::new(usage, &self.home, peers(), self.journal.counts),
        }
    }

    /// Makes a segment of `len` bytes, more than 0, that peers on this host can attach.
    pub fn create_segment(&self, user: User, len: usize) -> Result<Segment, Error> {
        let segment = self.exports.create(user, len)?;
        segment.reserve(0..len).map(|()| segment)
    }

    /// Maps one of the segments of `peer`. This waits for that process's service thread.
    pub fn attach(&self, user: User, peer: PeerId, segment: SegmentId) -> Result<Region, Error> {
        let owner = self.peers.address(peer);
        match self.address.interconnect_to(&owner)? {
            Interconnect::Memory => {
                Fetch::new(owner, user, segment).finish(self.settings.connect_timeout)
            }
            Interconnect::Scif => Err(Error::NoSegment),
        }
    }

    /// Its own memory that peers can map.
    #[inline(always)]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// The link to `peer`, once there is one. The first use of a peer starts the handshake.
    pub fn link(&self, peer: PeerId) -> Result<Arc<Link>, Refusal> {
        self.peers.link(peer)
    }

    /// What to publish.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Numbers the peer at `address`, if the two can talk. They connect on first use.
    pub fn add_peer(&self, address: &Address) -> Result<PeerId, Unreachable> {
        self.add(address, self.address.shares_kernel(address))
    }

    /// As [`Self::add_peer`], for a peer that is known to be on another host. Only SCIF can reach that, and
    /// one connect shows whether it does.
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

    /// Starts the handshake with `peer`, and waits for it until 50 ms after its start. A sender never waits,
    /// so call this, with no lock held, before one is first used for that peer.
    pub fn connect(&self, peer: PeerId) {
        self.peers.connect(peer);
    }

    /// Why it has no SCIF, if it looked for that.
    pub fn scif_error(&self) -> Option<&Error> {
        self.scif.as_ref()?.as_ref().err()
    }

    /// The label in the address of `peer`, which may have connected without being added.
    pub fn label_of(&self, peer: PeerId) -> u64 {
        self.peers.address(peer).label()
    }

    /// Whether [`Self::take_events`] is worth calling.
    #[inline(always)]
    pub fn has_events(&self) -> bool {
        self.journal.has_events()
    }

    /// What has happened since the last call.
    pub fn take_events(&self) -> Vec<Event> {
        self.journal.take_events()
    }

    /// Whether anyone has used the doorbell for `lane` since its receiver last looked.
    #[inline(always)]
    pub fn is_notified(&self, lane: Lane) -> bool {
        self.doorbell.is_notified(lane)
    }

    /// An empty one, with room for so many rings.
    pub fn poll_set(&self, rings: usize) -> PollSet {
        PollSet::new(self.doorbell.clone(), rings)
    }

    /// Sleeps until a message comes, a peer wakes it or `timeout` has passed, and returns false in the last case. Only
    /// senders that no receiver watches wake the sleeper: see [`Receiver::is_quiet`].
    pub fn sleep(&self, timeout: Duration) -> bool {
        let is_woken = self.doorbell.sleep(timeout);
        self.doorbell.take(Lane::WAKING);
        is_woken
    }

    /// Those who wait for a change of the words at this address of its own.
    pub fn waiters(&self, address: u64) -> Waiters<Words> {
        self.home.waiters(address)
    }

    /// As [`Waiters::enlist`], for this process.
    pub fn enlist(&self, waiters: &Waiters<Words>) -> bool {
        waiters.enlist(Seat::of(self.address.label()))
    }

    /// Wakes those who wait for words that the caller has just changed.
    #[inline(always)]
    pub fn wake(&self, waiters: &Waiters<Words>) {
        if waiters.has_any() {
            self.peers.wake(&waiters.take());
        }
    }

    /// Notes that this process polls in vain on `core`, and returns whether a peer last did so there too.
    pub fn shares_core(&self, core: usize) -> bool {
        if self.home.core() != Some(core) {
            self.home.set_core(core);
        }
        self.peers.has_any_on(core)
    }

    /// Ends a sleep, or prevents one until the receiver of `lane` has been polled.
    pub fn waker(&self, lane: Lane) -> Waker {
        Arc::new(Alarm(self.doorbell.clone(), lane)).into()
    }

    /// Has the service thread call `hook` after a [`Link::nudge`], and again for as long as it
    /// returns true. Only the first hook counts.
    pub fn on_nudge(&self, hook: impl Fn() -> bool + Send + Sync + 'static) {
        self.hook.get_or_init(|| Box::new(hook));
    }
}

struct Alarm(Doorbell<Words>, Lane);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify(self.1, NEWS_BIT);
    }
}

/// A link whose two inboxes are one.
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
            // A panic there has been printed already.
            let _ = service.join();
        }
    }
}
