//! The service thread's steps in making a link, over either interconnect: starting and advancing the handshakes.

use std::time::Instant;

use super::{GRACE, Medium, Service};
use crate::address::{Address, Interconnect};
use crate::connect::greeting::{Local, Remote};
use crate::connect::handshake::{Handshake, Wire};
use crate::error::Error;
use crate::id::PeerId;
use crate::layout::Outbox;
use crate::orders::MapOrders;

impl Service {
    /// Records a greeting from `from`, whose token the caller has checked, in that peer's handshake. `map` maps the
    /// peer's memory, and is called only if the greeting is expected and came over the right interconnect.
    pub(super) fn accept_greeting(
        &mut self,
        key: u64,
        from: &Address,
        wire: Wire,
        map: impl FnOnce(&Local, MapOrders) -> Result<(Outbox, Remote), Error>,
    ) -> Result<(), Error> {
        let connection =
            self.connections.get_mut(&key).expect("a greeting came over an unknown connection");
        let (peer, interconnect) =
            (self.peers.insert(from), self.local.address.interconnect_to(from)?);
        if *connection.peer.get_or_insert(peer) != peer
            || !self.peers.needs_handshake(peer)
            || self.peers.address(peer) != *from
            || (interconnect == Interconnect::Scif) != matches!(wire, Wire::Scif(_))
        {
            return Err(Error::Protocol("a greeting out of turn"));
        }
        let (outbox, remote) = map(&self.local, MapOrders::new(self.peers.orders().clone(), peer))?;
        if let Medium::Scif(_, mapped) = &mut connection.medium {
            *mapped = Some(outbox.clone());
        }
        if let Some(handshake) = self.begin_handshake(peer) {
            handshake.wire.get_or_insert(wire);
            handshake.received = Some((outbox, remote));
        }
        Ok(())
    }

    /// Returns the handshake with `peer`, and starts it if needed. Returns `None` if the peer is linked or gone.
    pub(super) fn begin_handshake(&mut self, peer: PeerId) -> Option<&mut Handshake> {
        if self.peers.needs_handshake(peer) && !self.handshakes.contains_key(&peer) {
            let interconnect = self.local.address.interconnect_to(&self.peers.address(peer));
            match interconnect
                .map_err(Error::from)
                .and_then(|interconnect| Handshake::new(&mut self.local, interconnect))
            {
                Ok(handshake) => drop(self.handshakes.insert(peer, handshake)),
                Err(error) => self.remove_peer(peer, error),
            }
        }
        self.handshakes.get_mut(&peer)
    }

    /// Takes each handshake as far as it can go without blocking: connect, send, and then make the link or time out.
    pub(super) fn advance_handshakes(&mut self) {
        let mut calls_left = self.calls_left();
        for (peer, mut handshake) in std::mem::take(&mut self.handshakes) {
            let address = self.peers.address(peer);
            let called = match handshake.interconnect {
                _ if handshake.wire.is_some() || handshake.is_dialling => Ok(()),
                Interconnect::Memory if calls_left == 0 => Ok(()),
                Interconnect::Memory => {
                    (calls_left, handshake.called_at) = (calls_left - 1, Some(Instant::now()));
                    self.call_unix(peer, &address).map(|wire| handshake.wire = wire)
                }
                Interconnect::Scif => {
                    self.call_scif(peer, address).map(|()| handshake.is_dialling = true)
                }
            };
            match called.and_then(|()| handshake.send_due(&self.local, peer, &address)) {
                Err(error @ Error::Absent) => {
                    self.hung_up.push((Instant::now() + GRACE, peer, error))
                }
                Err(error) => self.remove_peer(peer, error),
                Ok(()) if handshake.is_complete() => {
                    let link = handshake.into_link(&self.local);
                    if link.home().is_some() {
                        self.finish_unix(peer, &link);
                    }
                    self.peers.set_linked(peer, link)
                }
                Ok(()) if handshake.deadline <= Instant::now() => {
                    self.remove_peer(peer, Error::TimedOut(self.local.settings.connect_timeout));
                }
                Ok(()) => drop(self.handshakes.insert(peer, handshake)),
            }
        }
    }
}
