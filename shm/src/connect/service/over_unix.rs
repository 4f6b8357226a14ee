//! The service thread's dealings with peers that share its memory.

use std::sync::Arc;

use rustix::io::Errno;

use super::{Medium, Service};
use crate::connect::handshake::Wire;
use crate::connect::socket::{self, NUDGE};
use crate::error::{Context, Error};
use crate::os::credentials::{Neighbour, same_user};
use crate::os::fork::PrivateFd;
use crate::{Address, PeerId, Unreachable};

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
            Ok(packet) if packet.bytes == NUDGE && self.connections[&key].peer.is_some() => {
                self.nudged = true
            }
            Ok(packet) if self.local.exports.answer(&self.local.address, socket, &packet.bytes) => {
                self.close(key);
            }
            Ok(packet) => {
                return Ok(self.local.check(socket, &packet.bytes).and_then(|greeting| {
                    let from = (&greeting.from, Wire::Unix(Arc::clone(socket)));
                    self.hear_greeting(key, from, |local| {
                        local.map(&greeting, packet, socket, neighbour)
                    })
                }));
            }
        }
        Ok(Ok(()))
    }
}
