//! Runs a context over shared memory, with an `shm::Node` of its own.

use std::task::Waker;
use std::time::Duration;

use config::{Counts, Diagnosis, Settings, SingleCopy};
use engine::ShmOutlet;
use shm::{Address, Event, Lane, Node, PeerId, Receiver};

use super::wiring::{Transport, Wiring};
use crate::Error;

/// The node's `connect_timeout`. Its handshake never gives up, since a context has its own timeout and may try again.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// The transport between the processes of one user on one host.
pub struct SharedMemory {
    node: Node,
    /// Set once the node's service thread has failed, after which every `connect` returns this error.
    breakdown: Option<Error>,
}

impl SharedMemory {
    /// Opens a node with a request lane and a reply lane.
    pub fn wire_up(settings: &Settings) -> Result<Wiring<ShmOutlet, Receiver>, Error> {
        // A buffer may be written only under its own process's locks. So single copy may only read from the peer, and
        // DMA, which takes no locks, is off.
        let may_read = matches!(settings.single_copy, SingleCopy::Auto | SingleCopy::Get);
        let single_copy = if may_read { SingleCopy::Get } else { SingleCopy::Off };
        let for_node = Settings {
            single_copy,
            scif_dma: SingleCopy::Off,
            connect_timeout: FOR_EVER,
            ..settings.clone()
        };
        let node = Node::open(&for_node, Lane::REPLIES.index() + 1, 0, Counts::unread());
        let node = node.map_err(|error| Error::System(plain(&error)))?;
        let [requests, replies] = engine::open_lanes(&node, settings, false);
        Ok(Wiring {
            transport: Box::new(Self { node, breakdown: None }),
            requests,
            replies,
            largest_payload: config::MAX_PAYLOAD,
            settings: settings.clone(),
        })
    }
}

/// The text of `error`, with parameters named as `Builder::set` names them, without Open MPI's prefix.
fn plain(error: &shm::Error) -> String {
    Diagnosis::from(error).sentence("")
}

impl Transport for SharedMemory {
    fn address(&self) -> Vec<u8> {
        self.node.address().to_bytes().to_vec()
    }

    fn connect(&mut self, address: &[u8]) -> Result<PeerId, Error> {
        self.breakdown.clone().map_or(Ok(()), Err)?;
        let link =
            Address::from_bytes(address).and_then(|(address, ())| self.node.add_peer(&address));
        link.inspect(|link| self.node.connect(*link))
            .map_err(|why| Error::Unreachable(plain(&why.into())))
    }

    #[inline]
    fn take_departures(&mut self, departures: &mut Vec<(PeerId, Error)>) {
        if !self.node.has_events() {
            return;
        }
        departures.extend(self.node.take_events().into_iter().filter_map(|event| match event {
            Event::Left(link) => Some((link, Error::Gone("it closed its context".into()))),
            Event::Lost(link, shm::Error::Died) => {
                Some((link, Error::Gone("its process ended".into())))
            }
            Event::Lost(link, shm::Error::Absent | shm::Error::Refused) => {
                Some((link, Error::Unreachable("it has closed, or its process has ended".into())))
            }
            Event::Lost(link, error @ shm::Error::Protocol(_)) => {
                Some((link, Error::Gone(plain(&error))))
            }
            Event::Lost(link, error) => Some((link, Error::Unreachable(plain(&error)))),
            Event::Broken(error) => {
                self.breakdown = Some(Error::System(plain(&error)));
                None
            }
            Event::NoSingleCopy(..) => None,
        }));
    }

    fn sleep(&mut self, timeout: Duration) {
        self.node.sleep(timeout);
    }

    fn waker(&self) -> Waker {
        self.node.waker(Lane::REPLIES)
    }
}
