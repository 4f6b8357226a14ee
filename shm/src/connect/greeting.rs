//! The one packet that each side of a pair in shared memory sends: who it is, and its two segments.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use config::{Settings, SingleCopy};
use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::segments::Exports;
use super::socket::{self, Packet};
use crate::address::{Nonce, nonce};
use crate::arena::directory::Directory;
use crate::error::{Context, Error, NoSingleCopy};
use crate::id::NEWS_BIT;
use crate::journal::{Event, Journal};
use crate::layout::{Home, Outbox, Shape, VERSION};
use crate::link::Nearby;
use crate::os::copier::Identity;
use crate::os::credentials::Neighbour;
use crate::os::fork::PrivateFd;
use crate::os::region::Region;
use crate::os::scif::ScifEndpoint;
use crate::{Address, ArenaView, Copier, PeerId, Unreachable};

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Greeting {
    pub from: Address,
    /// The token of the process that is greeted.
    token: Nonce,
    /// The bit by which that process is to announce its records.
    bell_bit: u64,
    slots: usize,
    identity: Identity,
}

const_assert_eq!(size_of::<Greeting>(), 168);
const_assert_eq!(memoffset::offset_of!(Greeting, from), 0);

/// What came with a greeting beside the peer's inbox.
pub enum Remote {
    Nearby(Nearby),
    /// The connection on which that is mapped.
    Across(Arc<ScifEndpoint>),
}

/// This process's side of every handshake.
pub struct Local {
    pub address: Address,
    pub settings: Settings,
    pub journal: Arc<Journal>,
    pub exports: Arc<Exports>,
    directory: Directory,
    home_file: PrivateFd,
    /// What peers read to prove our process id.
    secret: Box<Nonce>,
}

impl Local {
    /// Also makes the home.
    pub fn new(
        address: Address,
        settings: &Settings,
        journal: Arc<Journal>,
    ) -> Result<(Self, Home), Error> {
        let (home, home_file) =
            Home::create(address.lanes(), settings.bulk_size).trying_to("make shared memory")?;
        let (settings, secret) = (settings.clone(), Box::new(nonce()?));
        let (exports, directory) = (Arc::default(), home.directory());
        Ok((Self { address, settings, journal, exports, directory, home_file, secret }, home))
    }

    /// The shape of an inbox with this many slots in a ring, and bytes in a pool.
    pub fn shape(&self, slots: usize, pool_len: usize) -> Shape {
        Shape::new(slots, self.address.lanes(), pool_len)
    }

    pub fn greet(
        &self,
        socket: &PrivateFd,
        (peer, address): (PeerId, &Address),
        inbox_file: &PrivateFd,
    ) -> rustix::io::Result<()> {
        let greeting = Greeting {
            from: self.address,
            token: address.token,
            bell_bit: peer.bell_bit(),
            slots: self.settings.ring_slots,
            identity: Identity::new(&self.secret),
        };
        socket::send(socket, greeting.as_bytes(), &[self.home_file.as_fd(), inbox_file.as_fd()])
    }

    /// Reads a greeting that bears our token. One of another version is answered with ours, so that
    /// its sender can say what is wrong.
    pub fn check(&self, socket: &PrivateFd, bytes: &[u8]) -> Result<Greeting, Error> {
        Address::check_version(bytes).inspect_err(|why| {
            if matches!(why, Unreachable::Version(_)) {
                let _ = socket::send(socket, VERSION.as_bytes(), &[]);
            }
        })?;
        Greeting::read_from_bytes(bytes)
            .ok()
            .filter(|greeting| greeting.token == self.address.token)
            .filter(|greeting| greeting.bell_bit.is_power_of_two() && greeting.bell_bit != NEWS_BIT)
            .ok_or(Error::Protocol("a malformed greeting"))
    }

    /// Maps the segments that came with `greeting`, and closes their descriptors.
    pub fn map(
        &self,
        greeting: &Greeting,
        packet: Packet,
        socket: &Arc<PrivateFd>,
        neighbour: Neighbour,
    ) -> Result<(Outbox, Remote), Error> {
        let malformed = || Error::Protocol("malformed segments");
        let [home, outbox] = <[OwnedFd; 2]>::try_from(packet.files).map_err(|_| malformed())?;
        let map = |file| Region::map(file).trying_to("map its shared memory");
        let outbox = Outbox::new(map(outbox)?, self.shape(greeting.slots, 0), false)
            .ok_or_else(malformed)?;
        let home = Home::new(map(home)?, self.address.lanes()).ok_or_else(malformed)?;
        let nearby = Nearby {
            doorbell: home.doorbell(),
            offers: home.offers(),
            arena: Some(Box::new(ArenaView::new(
                home.directory(),
                self.directory.clone(),
                Arc::clone(&self.journal),
            ))),
            home,
            bell_bit: greeting.bell_bit,
            is_leader: greeting.from.name < self.address.name,
            copier: self.copier(neighbour, greeting),
            socket: Some(Arc::clone(socket)),
        };
        Ok((outbox, Remote::Nearby(nearby)))
    }

    fn copier(&self, neighbour: Neighbour, greeting: &Greeting) -> Option<Copier> {
        let (mode, label) = (self.settings.single_copy, greeting.from.label());
        if neighbour.pid.is_none() && mode != SingleCopy::Off {
            self.journal.report(Event::NoSingleCopy(label, NoSingleCopy::Nameless));
        }
        Some(Copier::new(
            (neighbour.pid?, greeting.identity),
            label,
            mode,
            Arc::clone(&self.journal),
        ))
    }
}
