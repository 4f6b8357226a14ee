//! The service thread's handlers for SCIF connections: accepting, dialling and reading.

use std::sync::Arc;

use super::{Medium, Service};
use crate::connect::greeting::Remote;
use crate::connect::handshake::Wire;
use crate::error::{Context, Error};
use crate::layout::{Outbox, Shape};
use crate::os::scif::ScifEndpoint;
use crate::scif::{self, Device, Received, Signal, Stream};
use crate::{Address, PeerId};

impl Service {
    fn device(&self) -> &Device {
        self.device.as_ref().expect("a SCIF connection was attempted without a SCIF device")
    }

    pub(super) fn accept_scif(&mut self) -> Result<(), Error> {
        match Stream::accept(&self.device().listener, &self.local.address) {
            Ok(stream) => self.adopt(Medium::Scif(stream, None), None),
            Err(error)
                if matches!(error.raw_os_error(), None | Some(libc::EAGAIN | libc::ECONNRESET)) =>
            {
                Ok(())
            }
            Err(error) => Err(error).trying_to("accept a peer's SCIF connection"),
        }
    }

    pub(super) fn call_scif(&self, peer: PeerId, address: Address) -> Result<(), Error> {
        let (orders, timeout) = (self.peers.orders().clone(), self.local.settings.connect_timeout);
        scif::dial(&self.device().calls, address, timeout, move |outcome| {
            orders.dialled(peer, outcome)
        })
    }

    /// Gives the connection that a dialling thread made to the handshake with `peer`. The outcome is dropped if that
    /// handshake has ended, or the peer has connected to us meanwhile.
    pub(super) fn take_dialled(&mut self, peer: PeerId, outcome: Result<ScifEndpoint, Error>) {
        if self.handshakes.get(&peer).is_none_or(|handshake| handshake.wire.is_some()) {
            return;
        }
        let adopted = outcome.map(Stream::new).and_then(|stream| {
            let wire = Wire::Scif(Arc::clone(&stream.endpoint));
            self.adopt(Medium::Scif(stream, None), Some(peer)).map(|()| wire)
        });
        match adopted {
            Ok(wire) => {
                _ = self.handshakes.entry(peer).and_modify(|handshake| handshake.wire = Some(wire))
            }
            Err(error) => self.remove_peer(peer, error),
        }
    }

    /// Handles what has arrived on SCIF connection `key`. An error ends that connection, and not the service thread.
    pub(super) fn read_scif(&mut self, key: u64) -> Result<(), Error> {
        let Some(super::Connection { medium: Medium::Scif(stream, _), peer }) =
            self.connections.get_mut(&key)
        else {
            return Ok(());
        };
        let endpoint = Arc::clone(&stream.endpoint);
        match (stream.receive(&self.local.address)?, *peer) {
            (Received::HangUp, _) => self.hang_up(key),
            // A greeting with no slots is a probe, whose sender hangs up once it has the answer.
            (Received::Greeting(greeting), None) if greeting.slots == 0 => {
                endpoint.send_all(&[Signal::Ready as u8]).trying_to("answer a probe")?;
            }
            (Received::Greeting(greeting), _) => {
                self.accept_greeting(
                    key,
                    &greeting.from,
                    Wire::Scif(Arc::clone(&endpoint)),
                    |local, _| {
                        let shape = Shape {
                            pool_len: greeting.pool_len,
                            ..Shape::across(greeting.slots, local.address.lanes(), 0)
                        };
                        let len = shape.len().ok_or(Error::Protocol("a malformed greeting"))?;
                        let region = scif::retry_while_busy(|| endpoint.map(greeting.offset, len))
                            .trying_to("map its memory over SCIF")?;
                        let outbox = Outbox::new(region, shape, 0, true)
                            .expect("a SCIF inbox was mapped with the wrong length");
                        Ok((outbox, Remote::Across(endpoint)))
                    },
                )?;
            }
            (Received::Signals { is_ready, has_notified, has_nudged }, Some(peer)) => {
                self.handshakes.entry(peer).and_modify(|handshake| handshake.is_mapped |= is_ready);
                if has_notified {
                    self.peers.notify_for(peer);
                }
                self.nudged |= has_nudged;
            }
            (Received::Nothing | Received::Signals { .. }, _) => {}
        }
        Ok(())
    }
}
