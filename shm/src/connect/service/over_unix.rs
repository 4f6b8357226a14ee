//! The service thread's dealings with peers that share its memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::{Medium, Service};
use crate::connect::handshake::{Handshake, Wire};
use crate::connect::socket;
use crate::error::{Context, Error};
use crate::os::credentials::{Neighbour, same_user};
use crate::os::fork::PrivateFd;
use crate::{Address, Link, PeerId, Unreachable};

/// How many calls may await their answers. Each takes a descriptor, and has two more on their way.
const MOST_CALLS: usize = 16;
/// One to a peer that is this slow, and maybe stopped, no longer counts.
const SLOW_ANSWER: Duration = Duration::from_secs(2);
/// How many connections may be open, for one to be kept only to hear whether the peer gives up its handshake.
const MOST_KEPT: usize = 64;

/// How many more peers may be called now.
pub(super) fn calls_left<'a>(handshakes: impl Iterator<Item = &'a Handshake>) -> usize {
    let now = Instant::now();
    let calls = handshakes.filter_map(|handshake| handshake.called_at);
    MOST_CALLS.saturating_sub(calls.filter(|when| now - *when < SLOW_ANSWER).count())
}

impl Service {
    pub(super) fn accept_unix(&mut self) -> Result<(), Error> {
        match socket::accept(&self.listener) {
            Ok(socket) => same_user(&socket).map_or(Ok(()), |neighbour| {
                self.adopt(Medium::Unix(Arc::new(socket), neighbour), None)
            }),
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(()),
            Err(error) => Err(error).trying_to("accept a peer's connection"),
        }
    }

    /// A connection to `peer`, unless its backlog is full.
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
        let neighbour = same_user(&socket).ok_or(Unreachable::User)?;
        self.adopt(Medium::Unix(Arc::clone(&socket), neighbour), Some(peer))?;
        Ok(Some(Wire::Unix(socket)))
    }

    /// Ends a handshake. The side that does so last hangs up, and heartbeats then stand for the connection.
    pub(super) fn finish_unix(&mut self, peer: PeerId, link: &Link) {
        link.outbox.mark_linked();
        if link.inbox.is_linked() || self.connections.len() > MOST_KEPT {
            self.close_all(peer);
        }
        self.heartbeats.add(peer, link);
    }

    /// The outer error is this process's own, and the inner one ends only this connection.
    pub(super) fn read_unix(
        &mut self,
        key: u64,
        socket: &Arc<PrivateFd>,
        neighbour: Neighbour,
    ) -> Result<Result<(), Error>, Error> {
        match socket::receive(socket) {
            // A reset comes ahead of what the other side sent before it closed.
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNRESET) => {}
            Err(error) => return Err(error).trying_to("receive a peer's shared memory"),
            Ok(packet) if packet.bytes.is_empty() => self.hang_up(key),
            Ok(packet) if self.local.exports.answer(&self.local.address, socket, &packet.bytes) => {
                self.close(key);
            }
            Ok(packet) => {
                return Ok(self.local.check(socket, &packet.bytes).and_then(|greeting| {
                    let from = (&greeting.from, Wire::Unix(Arc::clone(socket)));
                    self.hear_greeting(key, from, |local, orders| {
                        local.map(&greeting, packet, neighbour, orders)
                    })
                }));
            }
        }
        Ok(Ok(()))
    }
}
