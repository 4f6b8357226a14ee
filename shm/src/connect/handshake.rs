//! One pair's way from first use to a link.
//!
//! Each side sends one greeting and receives one. It does not matter over which connection, so two sides
//! that start at once need no tie-break: they just use both. Over SCIF a side then says that it has
//! mapped the other's inbox, since that can be done only while the other lives.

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
use crate::{Address, Dma, Link, PeerId};

/// A connection, to send over.
pub enum Wire {
    Unix(Arc<PrivateFd>),
    Scif(Arc<ScifEndpoint>),
}

pub struct Handshake {
    pub interconnect: Interconnect,
    pub wire: Option<Wire>,
    pub is_dialling: bool,
    pub heard: Option<(Outbox, Remote)>,
    /// The peer has mapped our inbox, or is sure to be able to.
    pub is_mapped: bool,
    pub deadline: Instant,
    /// When we called its socket.
    pub called_at: Option<Instant>,
    pub inbox: Inbox,
    /// Dropped once our greeting has gone.
    inbox_file: Option<Arc<PrivateFd>>,
    window: Option<Window>,
    has_said_ready: bool,
}

impl Handshake {
    pub fn new(local: &mut Local, interconnect: Interconnect) -> Result<Self, Error> {
        let (inbox, file) = local.inbox(interconnect)?;
        let (wire, is_dialling, heard, window, has_said_ready) = Default::default();
        Ok(Self {
            interconnect,
            wire,
            is_dialling,
            heard,
            is_mapped: interconnect == Interconnect::Memory,
            deadline: Instant::now() + local.settings.connect_timeout,
            called_at: None,
            inbox,
            inbox_file: Some(file),
            window,
            has_said_ready,
        })
    }

    /// Whether it waits for nothing but another try.
    pub fn must_retry(&self) -> bool {
        self.inbox_file.is_some() && !self.is_dialling
    }

    /// Whether it can start afresh on another connection.
    pub fn can_call_again(&self) -> bool {
        self.inbox_file.is_some()
            && (self.heard.is_none() || self.interconnect == Interconnect::Memory)
    }

    /// Sends what is due, if it has a connection.
    pub fn speak(&mut self, local: &Local, to: (PeerId, &Address)) -> Result<(), Error> {
        match (&self.wire, &self.inbox_file) {
            (Some(Wire::Unix(socket)), Some(file)) => {
                match local.greet(socket, to, (&self.inbox, file)) {
                    Ok(()) => self.inbox_file = None,
                    // The last two mean a hang-up, which reading the socket deals with.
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
                let window = scif::persist(|| endpoint.share(self.inbox.region()))
                    .map_err(Error::Unregistered)?;
                let Shape { slots, pool_len, .. } = self.inbox.shape;
                let greeting = scif::Greeting {
                    from: local.address,
                    token: to.1.token,
                    offset: window.offset(),
                    slots,
                    pool_len,
                };
                endpoint.send_all(greeting.as_bytes()).trying_to("greet it over SCIF")?;
                (self.window, self.inbox_file) = (Some(window), None);
            }
            _ => {}
        }
        if let (Some(window), Some(_), false) = (&self.window, &self.heard, self.has_said_ready) {
            window.endpoint().send_all(&[Signal::Ready as u8]).trying_to("greet it over SCIF")?;
            self.has_said_ready = true;
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.inbox_file.is_none() && self.heard.is_some() && self.is_mapped
    }

    pub fn into_link(self, local: &Local) -> Link {
        let (outbox, remote) = self.heard.expect("the handshake is complete");
        let reach = match remote {
            Remote::Nearby(nearby) => Reach::Memory(*nearby),
            Remote::Across(theirs) => {
                let inbox = self.window.expect("both greetings went the same way");
                let connections = [Arc::clone(inbox.endpoint()), theirs];
                let dma = Dma::new(connections, local.settings.scif_dma, local.journal.counts);
                Reach::Scif(Bridge { inbox, dma })
            }
        };
        Link::new(self.inbox, outbox, reach, local.settings.far_latency)
    }
}
