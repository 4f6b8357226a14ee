//! The state of one pair's handshake, from the first use of a peer until the two have a link.
//!
//! Each side sends one greeting and receives one, over any connection between them. So two sides that connect at the
//! same time need no tie-break, and just use both connections. Over SCIF, each side then confirms that it has mapped
//! the other's inbox, since that is possible only while the other process lives.

use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::greeting::{Local, Remote};
use crate::address::Interconnect;
use crate::error::{Context, Error};
use crate::layout::{Inbox, Outbox, Shape};
use crate::link::Reach;
use crate::os::fork::PrivateFd;
use crate::os::scif::{ScifEndpoint, Window};
use crate::scif::{self, Bridge, Signal};
use crate::{Address, Dma, Link, Migratory, PeerId};

/// The connection over which a handshake sends.
pub enum Wire {
    Unix(Arc<PrivateFd>),
    Scif(Arc<ScifEndpoint>),
}

pub struct Handshake {
    pub interconnect: Interconnect,
    pub wire: Option<Wire>,
    /// Whether a thread has been started to connect over SCIF.
    pub is_dialling: bool,
    /// What was mapped from the peer's greeting, once that has arrived.
    pub received: Option<(Outbox, Remote)>,
    /// Whether the peer has mapped our inbox. In shared memory this starts as true, since a descriptor that has been
    /// sent stays usable.
    pub is_mapped: bool,
    pub deadline: Instant,
    /// When this side connected to the peer's Unix socket, which `calls_left` uses to limit the connects in flight.
    pub called_at: Option<Instant>,
    pub inbox: Inbox,
    /// The descriptor of the inbox's segment. It is `None` once our greeting has been sent.
    inbox_file: Option<Arc<PrivateFd>>,
    window: Option<Window>,
    has_said_ready: bool,
}

impl Handshake {
    pub fn new(local: &mut Local, interconnect: Interconnect) -> Result<Self, Error> {
        let (inbox, file) = local.inbox(interconnect)?;
        let (wire, is_dialling, received, window, has_said_ready) = Default::default();
        Ok(Self {
            interconnect,
            wire,
            is_dialling,
            received,
            is_mapped: interconnect == Interconnect::Memory,
            deadline: Instant::now() + local.settings.connect_timeout,
            called_at: None,
            inbox,
            inbox_file: Some(file),
            window,
            has_said_ready,
        })
    }

    /// Whether the greeting is unsent and no dialling thread will report back, so that only a timed retry can send it.
    pub fn must_retry(&self) -> bool {
        self.inbox_file.is_some() && !self.is_dialling
    }

    /// Whether the handshake can start again on a new connection after a hang-up. It cannot once our greeting has gone,
    /// or the peer's inbox is mapped through the old SCIF connection.
    pub fn can_call_again(&self) -> bool {
        self.inbox_file.is_some()
            && (self.received.is_none() || self.interconnect == Interconnect::Memory)
    }

    /// Sends our greeting, and over SCIF then `Signal::Ready`, as far as they are due and a connection exists.
    pub fn send_due(
        &mut self,
        local: &Local,
        peer: PeerId,
        address: &Address,
    ) -> Result<(), Error> {
        match (&self.wire, &self.inbox_file) {
            (Some(Wire::Unix(socket)), Some(file)) => {
                match local.greet(socket, peer, address, &self.inbox, file) {
                    Ok(()) => self.inbox_file = None,
                    // The first three errors are temporary. `PIPE` and `CONNRESET` mean a hang-up, which the service
                    // thread handles when it reads the socket.
                    Err(
                        Errno::TOOMANYREFS
                        | Errno::AGAIN
                        | Errno::INTR
                        | Errno::PIPE
                        | Errno::CONNRESET,
                    ) => {}
                    Err(error) => return Err(error).trying_to("send it our shared memory"),
                }
            }
            (Some(Wire::Scif(endpoint)), Some(_)) => {
                let window = scif::retry_while_busy(|| endpoint.share(self.inbox.region()))
                    .map_err(Error::Unregistered)?;
                let Shape { slots, pool_len, .. } = self.inbox.shape;
                let greeting = scif::Greeting {
                    from: local.address,
                    token: address.token,
                    offset: window.offset(),
                    slots,
                    pool_len,
                };
                endpoint.send_all(greeting.as_bytes()).trying_to("greet it over SCIF")?;
                (self.window, self.inbox_file) = (Some(window), None);
            }
            _ => {}
        }
        if let (Some(window), Some(_), false) = (&self.window, &self.received, self.has_said_ready)
        {
            window.endpoint().send_all(&[Signal::Ready as u8]).trying_to("greet it over SCIF")?;
            self.has_said_ready = true;
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.inbox_file.is_none() && self.received.is_some() && self.is_mapped
    }

    pub fn into_link(self, local: &Local) -> Link {
        let (outbox, remote) =
            self.received.expect("a link was made before the peer's greeting arrived");
        let reach = match remote {
            Remote::Nearby(mut nearby) => {
                nearby.migratory = outbox.shared().map(|theirs| {
                    let offers = [theirs.offer(), self.inbox.offer()];
                    Box::new(Migratory::new(Arc::clone(&local.supply), nearby.is_leader, offers))
                });
                Reach::Memory(*nearby)
            }
            Remote::Across(theirs) => {
                let inbox =
                    self.window.expect("a SCIF link was made before its inbox was registered");
                let ours = Arc::clone(inbox.endpoint());
                let dma = Dma::new(ours, theirs, local.settings.scif_dma, local.journal.counts);
                Reach::Scif(Bridge { inbox, dma })
            }
        };
        Link::new(self.inbox, outbox, reach, local.settings.far_latency)
    }
}
