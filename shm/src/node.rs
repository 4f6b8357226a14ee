//! A process's presence among its peers.

use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use config::{Counts, Settings, SingleCopy, Transport};
use crossbeam_channel::unbounded;

use crate::address::Way;
use crate::connect::{Hook, Local, Orders, Service};
use crate::error::Context;
use crate::journal::{Event, Journal};
use crate::layout::{Home, Inbox, Outbox};
use crate::link::{Nearby, Reach};
use crate::os::region::Words;
use crate::os::scif::Calls;
use crate::os::thread::spawn_deaf;
use crate::os::{cache, copier};
use crate::peers::{NEWS_BIT, Peers};
use crate::scif::{self, Device};
use crate::sync::doorbell::Doorbell;
use crate::{Address, Ends, Error, Lane, Link, PeerId, Receiver, Sender, Unreachable};

/// The ends of a node's three lanes.
pub struct Lanes {
    /// Two-sided messages.
    pub messages: Ends,
    /// One-sided requests.
    pub requests: Ends,
    /// Their replies.
    pub replies: Ends,
}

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
    connect_timeout: Duration,
    service: Option<JoinHandle<()>>,
}

impl Node {
    /// Opens a node. `label` is the caller's own name for this process, which peers can read.
    /// The node adds its own part to `counts`.
    pub fn open(
        settings: &Settings,
        label: u64,
        counts: &'static Counts,
    ) -> Result<(Self, Lanes), Error> {
        cache::probe_processor();
        let insists = settings.transport == Transport::Scif;
        let (device, scif) =
            match (settings.transport != Transport::Shm).then(|| Device::open(settings)) {
                Some(Ok(device)) => {
                    let calls = Arc::clone(&device.calls);
                    (Some(device), Some(Ok(calls)))
                }
                Some(Err(error)) if insists => return Err(error),
                outcome => (None, outcome.and_then(Result::err).map(Err)),
            };
        let port = device.as_ref().map(|device| device.port).unwrap_or_default();
        let address = Address::new(label)?.with_scif(port, insists);
        let (home, home_file) = Home::create(settings.bulk_size).trying_to("make shared memory")?;
        let (orders, order_book) = Orders::new()?;
        let news = Lane::ALL.map(|_| unbounded());
        let heralds = news.each_ref().map(|(herald, _)| herald.clone());
        let journal = Arc::new(Journal::new(counts));
        let peers = Arc::new(Peers::new(orders, home.doorbell(), heralds, Arc::clone(&journal)));
        peers.set_linked(peers.insert(&address), loopback(settings, &home)?);
        if settings.single_copy != SingleCopy::Off {
            copier::admit_peers();
        }

        let hook = Arc::default();
        let local =
            Local { address, home_file, settings: settings.clone(), journal: journal.clone() };
        let service =
            Service::new(local, device, Arc::clone(&peers), order_book, Arc::clone(&hook))?;
        let service = spawn_deaf("rsamsh", || service.run()).trying_to("start a thread")?;

        let [messages, requests, replies] = Lane::ALL.map(|lane| Ends {
            sender: Sender::new(lane, settings, home.pool(lane), Arc::clone(&peers), counts),
            receiver: Receiver::new(
                lane,
                settings,
                home.doorbell(),
                Arc::clone(&peers),
                news[lane as usize].1.clone(),
            ),
        });
        let (doorbell, service) = (home.doorbell(), Some(service));
        let connect_timeout = settings.connect_timeout;
        let node =
            Self { address, home, doorbell, peers, journal, hook, scif, connect_timeout, service };
        Ok((node, Lanes { messages, requests, replies }))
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
        match (self.address.way_to(address), &self.scif) {
            (way, _) if is_on_host => way.map(drop),
            (Ok(Way::Scif), Some(Ok(calls))) => {
                scif::probe(calls, self.address, *address, self.connect_timeout)
            }
            _ => Err(Unreachable::Host),
        }?;
        Ok(self.peers.insert(address))
    }

    /// Why it has no SCIF, unless it has, or the settings rule that out.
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

    /// Whether anyone has rung for `lane` since its receiver last looked.
    #[inline(always)]
    pub fn is_rung(&self, lane: Lane) -> bool {
        self.doorbell.is_rung(lane)
    }

    /// Sleeps until a message comes or `timeout` has passed. Only senders that no receiver watches
    /// wake the sleeper: see [`Receiver::is_quiet`].
    pub fn sleep(&self, timeout: Duration) {
        self.doorbell.sleep(timeout);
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
        self.0.ring(self.1, NEWS_BIT);
    }
}

/// A link whose two inboxes are one.
fn loopback(settings: &Settings, home: &Home) -> Result<Link, Error> {
    let (inbox, _) = Inbox::create(settings.ring_slots, 0).trying_to("make shared memory")?;
    let outbox =
        Outbox::nearby(inbox.region().clone(), settings.ring_slots).expect("it is an inbox");
    let nearby = Nearby {
        home: home.clone(),
        doorbell: home.doorbell(),
        bell_bit: PeerId::OWN.bell_bit(),
        copier: None,
        is_senior: false,
        socket: None,
    };
    Ok(Link::new(inbox, outbox, Reach::Memory(nearby)))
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
