//! The service thread's loop.
//!
//! A pair is linked once each side has sent one greeting and received one. It does not matter over
//! which socket, so two sides that start at once need no tie-break: they just keep both sockets.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use super::socket::{self, NUDGE, Packet};
use super::{Hook, Local, Order, OrderBook};
use crate::error::{Context, Error};
use crate::layout::Inbox;
use crate::link::Remote;
use crate::os::credentials::{Neighbour, same_user};
use crate::peers::Peers;
use crate::{Event, Link, PeerId, Unreachable};

const LISTENER: u64 = 0;
const ORDERS: u64 = 1;

/// The pause before another try, when the peer's backlog or the user's allowance of descriptors in
/// flight is used up.
const RETRY: Duration = Duration::from_millis(2);
/// How long a hang-up goes unreported. A greeting may yet be read from the pair's other socket, and
/// a launcher that ends the job should get to name the process that failed first.
const GRACE: Duration = Duration::from_millis(250);

struct Connection {
    socket: Arc<OwnedFd>,
    neighbour: Neighbour,
    /// Unknown for an accepted socket until it has greeted.
    peer: Option<PeerId>,
}

struct Handshake {
    inbox: Inbox,
    /// Closed once our greeting has gone.
    inbox_file: Option<OwnedFd>,
    socket: Option<Arc<OwnedFd>>,
    remote: Option<Remote>,
    deadline: Instant,
}

pub struct Service {
    local: Local,
    peers: Arc<Peers>,
    orders: OrderBook,
    hook: Arc<OnceLock<Hook>>,
    epoll: OwnedFd,
    listener: OwnedFd,
    connections: HashMap<u64, Connection>,
    last_key: u64,
    handshakes: HashMap<PeerId, Handshake>,
    /// When to report each peer that hung up without closing in order.
    hung_up: Vec<(Instant, PeerId)>,
    nudged: bool,
}

impl Service {
    pub fn new(
        local: Local,
        peers: Arc<Peers>,
        orders: OrderBook,
        hook: Arc<OnceLock<Hook>>,
    ) -> Result<Self, Error> {
        let listener =
            socket::listen(&local.address.socket_name()).trying_to("listen on a socket")?;
        let epoll = epoll::create(CreateFlags::CLOEXEC).trying_to("make an epoll set")?;
        poll_for(&epoll, &listener, LISTENER)?;
        poll_for(&epoll, &orders.alarm, ORDERS)?;
        let (connections, handshakes, hung_up, nudged) = Default::default();
        let last_key = ORDERS;
        Ok(Self {
            local,
            peers,
            orders,
            hook,
            epoll,
            listener,
            connections,
            last_key,
            handshakes,
            hung_up,
            nudged,
        })
    }

    pub fn run(mut self) {
        if let Err(error) = self.serve() {
            self.peers.report(Event::Broken(error));
        }
    }

    fn serve(&mut self) -> Result<(), Error> {
        let mut ready = Vec::with_capacity(64);
        loop {
            let timeout = self.next_pause().and_then(|pause| pause.try_into().ok());
            match epoll::wait(&self.epoll, spare_capacity(&mut ready), timeout.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).trying_to("wait for peers"),
            }
            for key in ready.drain(..).map(|event| event.data.u64()) {
                match key {
                    LISTENER => self.accept()?,
                    ORDERS => {
                        for order in self.orders.take() {
                            let Order::Connect(peer) = order else { return Ok(()) };
                            self.begin(peer);
                        }
                    }
                    _ => self.read(key)?,
                }
            }
            self.nudged = self.nudged && self.hook.get().is_some_and(|hook| hook());
            self.advance_handshakes();
            let now = Instant::now();
            let due: Vec<_> = self.hung_up.extract_if(.., |(when, _)| *when <= now).collect();
            due.into_iter().for_each(|(_, peer)| self.part(peer, Error::Died));
        }
    }

    /// How long the thread may sleep: for ever unless something is under way.
    fn next_pause(&self) -> Option<Duration> {
        let now = Instant::now();
        let handshakes = self.handshakes.values().map(|handshake| match handshake.inbox_file {
            Some(_) => now + RETRY,
            None => handshake.deadline,
        });
        let times = handshakes.chain(self.hung_up.iter().map(|(when, _)| *when));
        times.chain(self.nudged.then_some(now)).min().map(|when| when.duration_since(now))
    }

    fn accept(&mut self) -> Result<(), Error> {
        match socket::accept(&self.listener) {
            Ok(socket) => self.adopt(socket, None).map(drop),
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(()),
            Err(error) => Err(error).trying_to("accept a peer's connection"),
        }
    }

    /// Starts to listen to a new socket, unless another user is at its far end.
    fn adopt(
        &mut self,
        socket: OwnedFd,
        peer: Option<PeerId>,
    ) -> Result<Option<Arc<OwnedFd>>, Error> {
        let Some(neighbour) = same_user(&socket) else { return Ok(None) };
        self.last_key += 1;
        poll_for(&self.epoll, &socket, self.last_key)?;
        let socket = Arc::new(socket);
        self.connections
            .insert(self.last_key, Connection { socket: socket.clone(), neighbour, peer });
        Ok(Some(socket))
    }

    fn read(&mut self, key: u64) -> Result<(), Error> {
        let Some(connection) = self.connections.get(&key) else { return Ok(()) };
        match socket::receive(&connection.socket) {
            // A reset comes ahead of what the other side sent before it closed.
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNRESET) => {}
            Err(error) => return Err(error).trying_to("receive a peer's shared memory"),
            Ok(packet) if packet.bytes.is_empty() => self.hang_up(key),
            Ok(packet) if packet.bytes == NUDGE && connection.peer.is_some() => self.nudged = true,
            Ok(packet) => {
                if let Err(error) = self.hear_greeting(key, packet)
                    && let Some(peer) = self.close(key)
                {
                    self.part(peer, error);
                }
            }
        }
        Ok(())
    }

    fn hear_greeting(&mut self, key: u64, packet: Packet) -> Result<(), Error> {
        let connection = self.connections.get_mut(&key).expect("the packet came from it");
        let greeting = self.local.check(&connection.socket, &packet.bytes)?;
        let peer = self.peers.insert(&greeting.from);
        if *connection.peer.get_or_insert(peer) != peer || !self.peers.needs_handshake(peer) {
            return Err(Error::Protocol("a greeting out of turn"));
        }
        let socket = Arc::clone(&connection.socket);
        let remote = self.local.map(&greeting, packet, &socket, connection.neighbour)?;
        if let Some(handshake) = self.begin(peer) {
            handshake.socket.get_or_insert(socket);
            handshake.remote = Some(remote);
        }
        Ok(())
    }

    /// The handshake with `peer`, which starts now unless it has done so before.
    fn begin(&mut self, peer: PeerId) -> Option<&mut Handshake> {
        if self.peers.needs_handshake(peer) && !self.handshakes.contains_key(&peer) {
            let settings = &self.local.settings;
            match Inbox::create(settings.ring_slots).trying_to("make shared memory") {
                Ok((inbox, file)) => {
                    let deadline = Instant::now() + settings.connect_timeout;
                    let (inbox_file, socket, remote) = (Some(file), None, None);
                    self.handshakes
                        .insert(peer, Handshake { inbox, inbox_file, socket, remote, deadline });
                }
                Err(error) => self.part(peer, error),
            }
        }
        self.handshakes.get_mut(&peer)
    }

    fn advance_handshakes(&mut self) {
        for (peer, mut handshake) in std::mem::take(&mut self.handshakes) {
            match (self.greet(peer, &mut handshake), handshake) {
                (Err(error), _) => self.part(peer, error),
                (_, Handshake { inbox, inbox_file: None, remote: Some(remote), .. }) => {
                    self.peers.set_linked(peer, Link::new(inbox, remote));
                }
                (_, Handshake { deadline, .. }) if deadline <= Instant::now() => {
                    self.part(peer, Error::TimedOut(self.local.settings.connect_timeout));
                }
                (_, handshake) => drop(self.handshakes.insert(peer, handshake)),
            }
        }
    }

    /// Tries to send our greeting, if it has not gone yet.
    fn greet(&mut self, peer: PeerId, handshake: &mut Handshake) -> Result<(), Error> {
        let Some(inbox_file) = &handshake.inbox_file else { return Ok(()) };
        let address = self.peers.address(peer);
        let socket = match &handshake.socket {
            Some(socket) => socket,
            None => match socket::connect(&address.socket_name()) {
                Ok(socket) => handshake
                    .socket
                    .insert(self.adopt(socket, Some(peer))?.ok_or(Unreachable::User)?),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
                Err(Errno::CONNREFUSED) => return Err(Error::Absent),
                Err(error) => return Err(error).trying_to("connect to it"),
            },
        };
        match self.local.greet(socket, (peer, &address), inbox_file) {
            Ok(()) => handshake.inbox_file = None,
            // The last two mean a hang-up, which reading the socket deals with.
            Err(
                Errno::TOOMANYREFS | Errno::AGAIN | Errno::INTR | Errno::PIPE | Errno::CONNRESET,
            ) => {}
            Err(error) => return Err(error).trying_to("send it our shared memory"),
        }
        Ok(())
    }

    fn hang_up(&mut self, key: u64) {
        let Some(peer) = self.close(key) else { return };
        self.peers.distrust(peer);
        if self.peers.has_closed(peer) {
            self.part(peer, Error::Died);
        } else {
            self.hung_up.push((Instant::now() + GRACE, peer));
        }
    }

    /// Stops listening to a socket, which a link may keep open, and tells whose it was.
    fn close(&mut self, key: u64) -> Option<PeerId> {
        let connection = self.connections.remove(&key)?;
        let _ = epoll::delete(&self.epoll, &connection.socket);
        connection.peer
    }

    /// Gives `peer` up. The `error` is reported unless the peer closed in order.
    fn part(&mut self, peer: PeerId, error: Error) {
        self.handshakes.remove(&peer);
        let theirs =
            self.connections.iter().filter(|(_, connection)| connection.peer == Some(peer));
        for key in theirs.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.close(key);
        }
        self.peers.set_gone(peer, (!self.peers.has_closed(peer)).then_some(error));
    }
}

impl Drop for Service {
    /// Links and forked children may hold the sockets open, so closing them would not be enough.
    fn drop(&mut self) {
        for connection in self.connections.values() {
            let _ = rustix::net::shutdown(&connection.socket, rustix::net::Shutdown::Both);
        }
    }
}

fn poll_for(epoll: &OwnedFd, file: &OwnedFd, key: u64) -> Result<(), Error> {
    epoll::add(epoll, file, EventData::new_u64(key), EventFlags::IN).trying_to("poll a socket")
}
