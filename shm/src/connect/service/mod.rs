//! The service thread's state and its `epoll` loop. The other files of this folder add the handlers for its events.

mod heartbeats;
mod linking;
mod mapping;
mod over_scif;
mod over_unix;
mod parting;
pub(super) mod silent_callers;

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use super::greeting::Local;
use super::handshake::Handshake;
use crate::error::{Context, Error};
use crate::layout::Outbox;
use crate::orders::{Mailbox, Order};
use crate::os::credentials::Credentials;
use crate::os::fork::PrivateFd;
use crate::os::membarrier;
use crate::os::socket::{self, RETRY};
use crate::os::thread::spawn_masked;
use crate::peers::Peers;
use crate::scif::{Device, Stream};
use crate::segments::Fetch;
use crate::{Event, Link, PeerId};
use heartbeats::Heartbeats;

/// The `epoll` keys of the fixed descriptors. Connections get the keys above `ORDERS`, in the order of their arrival.
const LISTENER: u64 = 0;
const SCIF_LISTENER: u64 = 1;
const NUDGES: u64 = 2;
const FETCHES: u64 = 3;
const ORDERS: u64 = 4;

/// How long the report of a hang-up or a refused connect is delayed. A greeting may still arrive on the pair's other
/// connection. Also, the process that failed first should get to print its error, and the launcher to name it.
const GRACE: Duration = Duration::from_millis(250);

/// The longest timeout given to `epoll`, which before Linux 5.11 cannot wait for more than 24 days.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// The Unix socket or the SCIF stream of a connection.
enum Medium {
    Unix(Arc<PrivateFd>, Credentials),
    /// The `Outbox` is the peer's inbox, once it is mapped here, in which `run` marks an orderly close.
    Scif(Stream, Option<Outbox>),
}

impl AsFd for Medium {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Unix(socket, _) => socket.as_fd(),
            Self::Scif(stream, _) => stream.endpoint.as_fd(),
        }
    }
}

struct Connection {
    medium: Medium,
    /// The peer at the other end. For an accepted connection this is `None` until its greeting arrives.
    peer: Option<PeerId>,
}

/// A segment of a peer's arena that the rank has asked for, and that is not mapped yet.
struct PendingMapping {
    link: Arc<Link>,
    /// The segment's index in the peer's arena directory.
    index: usize,
    fetch: Fetch,
}

/// What the service thread runs when a peer nudges it. The hook returns true to be run again.
pub type Hook = Box<dyn Fn() -> bool + Send + Sync>;

/// All that the service thread owns. Other threads reach it only through `Orders`.
pub struct Service {
    local: Local,
    peers: Arc<Peers>,
    orders: Mailbox,
    hook: Arc<OnceLock<Hook>>,
    epoll: PrivateFd,
    listener: PrivateFd,
    /// The datagram socket on which peers wake this thread. Once it is closed, they take this process for dead.
    nudges: PrivateFd,
    heartbeats: Heartbeats,
    device: Option<Device>,
    connections: HashMap<u64, Connection>,
    last_key: u64,
    handshakes: HashMap<PeerId, Handshake>,
    /// The peers that hung up without an orderly close or refused a connect, each with when and what to report.
    hung_up: Vec<(Instant, PeerId, Error)>,
    mappings: Vec<PendingMapping>,
    /// Whether `hook` is due, because a peer has asked for it or its last run returned true.
    nudged: bool,
    next_collapse: Option<Instant>,
}

impl Service {
    pub fn new(
        local: Local,
        device: Option<Device>,
        peers: Arc<Peers>,
        orders: Mailbox,
        hook: Arc<OnceLock<Hook>>,
    ) -> Result<Self, Error> {
        let listener =
            socket::listen(&local.address.socket_name()).trying_to("listen on a socket")?;
        let nudges =
            socket::bind_datagram(&local.address.socket_name()).trying_to("listen on a socket")?;
        let epoll = PrivateFd::open(|| epoll::create(CreateFlags::CLOEXEC))
            .trying_to("make an epoll set")?;
        poll_for(&epoll, &listener, LISTENER)?;
        poll_for(&epoll, &nudges, NUDGES)?;
        poll_for(&epoll, &orders.alarm, ORDERS)?;
        device.iter().try_for_each(|device| poll_for(&epoll, &device.listener, SCIF_LISTENER))?;
        let (connections, handshakes, hung_up, mappings, nudged) = Default::default();
        let last_key = ORDERS;
        Ok(Self {
            heartbeats: Heartbeats::new(local.home.clone()),
            nudges,
            local,
            peers,
            orders,
            hook,
            epoll,
            listener,
            device,
            connections,
            last_key,
            handshakes,
            hung_up,
            mappings,
            nudged,
            next_collapse: None,
        })
    }

    pub fn run(mut self) {
        // Registering takes some 10 ms, for which the first handshake must not wait. Until then a peer's `membarrier` does not
        // reach this process, so that peer may miss a wake-up and sleep on to its timeout.
        let registering = spawn_masked("rsamsh-fences", membarrier::accept_fences)
            .inspect_err(|_| membarrier::accept_fences());
        let outcome = self.serve();
        for connection in self.connections.values().filter(|_| outcome.is_ok()) {
            if let Medium::Scif(_, Some(outbox)) = &connection.medium {
                outbox.bid_farewell();
            }
        }
        if let Err(error) = outcome {
            self.local.journal.report(Event::Broken(error));
        }
        // The thread must be gone before this code is unloaded.
        let _ = registering.map(JoinHandle::join);
    }

    fn serve(&mut self) -> Result<(), Error> {
        let mut ready = Vec::with_capacity(64);
        loop {
            let timeout =
                self.next_pause().and_then(|pause| pause.min(LONGEST_PAUSE).try_into().ok());
            match epoll::wait(&self.epoll, spare_capacity(&mut ready), timeout.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).trying_to("wait for peers"),
            }
            for key in ready.drain(..).map(|event| event.data.u64()) {
                match key {
                    LISTENER => self.accept_unix()?,
                    SCIF_LISTENER => self.accept_scif()?,
                    NUDGES => _ = rustix::io::read(&self.nudges, &mut [0]),
                    FETCHES => {}
                    ORDERS => {
                        for order in self.orders.take() {
                            match order {
                                Order::Connect(peer) => _ = self.begin_handshake(peer),
                                Order::Dialled(peer, outcome) => self.take_dialled(peer, outcome),
                                Order::Map(peer, index) => self.begin_mapping(peer, index),
                                Order::Wake => {}
                                Order::Stop => return Ok(()),
                            }
                        }
                    }
                    _ => self.read(key)?,
                }
            }
            self.nudged |= self.local.home.replace_nudged(false);
            self.nudged = self.nudged && self.hook.get().is_some_and(|hook| hook());
            self.drop_silent_callers()?;
            self.advance_handshakes();
            self.advance_mappings()?;
            self.collapse_pages();
            let now = Instant::now();
            if self.heartbeats.next().is_some_and(|when| when <= now) {
                self.heartbeats.beat(now).into_iter().for_each(|peer| self.note_end(peer));
            }
            let due: Vec<_> = self.hung_up.extract_if(.., |(when, ..)| *when <= now).collect();
            due.into_iter().for_each(|(_, peer, error)| self.remove_peer(peer, error));
        }
    }

    /// Makes at most one huge page of a buffer and one of the arena, since each may take milliseconds.
    fn collapse_pages(&mut self) {
        let has_more = self.local.collapser.step();
        let (has_made, next) = self.local.supply.arena.collapse_touched();
        self.local.journal.counts.add(config::Counter::Collapses, has_made.into());
        self.next_collapse = if has_more { Some(Instant::now()) } else { next };
    }

    /// Returns the time until the next retry, deadline, heartbeat or report, or `None` if only an event can bring work.
    fn next_pause(&self) -> Option<Duration> {
        let now = Instant::now();
        // At the limit of connects in flight there is no need to retry soon, since an answer wakes the thread anyway.
        let may_call = self.calls_left() > 0;
        let next_step = |handshake: &Handshake| match handshake.must_retry() {
            true if may_call || handshake.wire.is_some() => now + RETRY,
            true => now + GRACE,
            false => handshake.deadline,
        };
        let times = self
            .handshakes
            .values()
            .map(next_step)
            .chain(self.heartbeats.next())
            .chain(self.next_mapping_step(now))
            .chain(self.next_collapse)
            .chain(self.hung_up.iter().map(|(when, ..)| *when));
        times.chain(self.nudged.then_some(now)).min().map(|when| when.duration_since(now))
    }

    /// Adds a new connection to the `epoll` set and to `connections`, under the next key.
    fn adopt(&mut self, medium: Medium, peer: Option<PeerId>) -> Result<(), Error> {
        self.last_key += 1;
        poll_for(&self.epoll, &medium, self.last_key)?;
        self.connections.insert(self.last_key, Connection { medium, peer });
        Ok(())
    }

    /// Handles what has arrived on connection `key`. Bad input ends only that connection and its peer, and the result
    /// is an error only if the service thread cannot go on.
    fn read(&mut self, key: u64) -> Result<(), Error> {
        let outcome = match self.connections.get(&key).map(|connection| &connection.medium) {
            Some(Medium::Unix(socket, credentials)) => {
                self.read_unix(key, &Arc::clone(socket), *credentials)?
            }
            Some(Medium::Scif(..)) => self.read_scif(key),
            None => Ok(()),
        };
        if let Err(error) = outcome
            && let Some(peer) = self.close(key)
        {
            self.remove_peer(peer, error);
        }
        Ok(())
    }
}

fn poll_for(epoll: &PrivateFd, file: impl AsFd, key: u64) -> Result<(), Error> {
    epoll::add(epoll, file, EventData::new_u64(key), EventFlags::IN).trying_to("poll a socket")
}
