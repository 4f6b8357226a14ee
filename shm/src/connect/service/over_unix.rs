//! The service thread's handlers for Unix sockets, over which peers in shared memory connect.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::{Medium, Service};
use crate::connect::handshake::Wire;
use crate::error::{Context, Error};
use crate::os::credentials::{Credentials, same_user};
use crate::os::fork::PrivateFd;
use crate::os::socket;
use crate::{Address, Link, PeerId, Unreachable};

/// The most connects that may await their answers. Each holds one descriptor, and has two more in flight.
const MOST_CALLS: usize = 16;
/// A connect that is unanswered for this long stops counting against `MOST_CALLS`, since its peer may be stopped.
const SLOW_ANSWER: Duration = Duration::from_secs(2);
/// With more connections open than this, a finished handshake closes its own at once. With fewer, it stays open until
/// the peer has finished too, so that a peer which gives up is noticed.
const MOST_KEPT: usize = 64;

impl Service {
    /// Returns how many more peers may be connected to before `MOST_CALLS` is reached.
    pub(super) fn calls_left(&self) -> usize {
        let now = Instant::now();
        let calls = self.handshakes.values().filter_map(|handshake| handshake.called_at);
        MOST_CALLS.saturating_sub(calls.filter(|when| now - *when < SLOW_ANSWER).count())
    }

    pub(super) fn accept_unix(&mut self) -> Result<(), Error> {
        match socket::accept(&self.listener) {
            Ok(socket) => same_user(&socket).map_or(Ok(()), |credentials| {
                self.adopt(Medium::Unix(Arc::new(socket), credentials), None)
            }),
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(()),
            Err(error) => Err(error).trying_to("accept a peer's connection"),
        }
    }

    /// Connects to the socket of `peer`. Returns `None` if its listen queue is full, so that the caller tries again.
    pub(super) fn call_unix(
        &mut self,
        peer: PeerId,
        address: &Address,
    ) -> Result<Option<Wire>, Error> {
        let socket = match socket::connect(&address.socket_name()) {
            Ok(socket) => Arc::new(socket),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            Err(Errno::CONNREFUSED) => return Err(Error::Absent),
            Err(error) => return Err(error).trying_to("connect to it"),
        };
        let credentials = same_user(&socket).ok_or(Unreachable::User)?;
        self.adopt(Medium::Unix(Arc::clone(&socket), credentials), Some(peer))?;
        Ok(Some(Wire::Unix(socket)))
    }

    /// Marks our side of the handshake as finished. The side that finishes last hangs up, and from then on heartbeats
    /// show that the peer lives, so a link holds no descriptor.
    pub(super) fn finish_unix(&mut self, peer: PeerId, link: &Link) {
        link.outbox.mark_linked();
        if link.inbox.is_linked() || self.connections.len() > MOST_KEPT {
            self.close_all(peer);
        }
        self.heartbeats.add(peer, link);
    }

    /// Handles one packet on connection `key`: a hang-up, a request for a segment or a greeting. The outer error stops
    /// the service thread, and the inner one ends only this connection.
    pub(super) fn read_unix(
        &mut self,
        key: u64,
        socket: &Arc<PrivateFd>,
        credentials: Credentials,
    ) -> Result<Result<(), Error>, Error> {
        match socket::receive(socket) {
            // A reset is reported ahead of the packets that the other side sent before it closed, so read on.
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNRESET) => {}
            Err(error) => return Err(error).trying_to("receive a peer's shared memory"),
            Ok(packet) if packet.bytes.is_empty() => self.hang_up(key),
            Ok(packet) if self.local.exports.answer(&self.local.address, socket, &packet.bytes) => {
                self.close(key);
            }
            Ok(packet) => {
                return Ok(self.local.check(socket, &packet.bytes).and_then(|greeting| {
                    let wire = Wire::Unix(Arc::clone(socket));
                    self.accept_greeting(key, &greeting.from, wire, |local, orders| {
                        local.map(&greeting, packet, credentials, orders)
                    })
                }));
            }
        }
        Ok(Ok(()))
    }
}
