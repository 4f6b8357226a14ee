//! The greeting, the one packet that each side sends to connect over shared memory. It says who the sender is, and
//! carries the descriptors of the sender's home and of its inbox for the receiver.

use std::os::fd::AsFd;
use std::sync::Arc;

use config::{Settings, SingleCopy};
use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::address::Interconnect;
use crate::collapsing::Collapser;
use crate::error::{Context, Error, NoSingleCopy};
use crate::id::NEWS_BIT;
use crate::journal::{Event, Journal};
use crate::layout::{Home, Inbox, Inboxes, Outbox, Shape};
use crate::link::Nearby;
use crate::migratory::Supply;
use crate::nonce::{Nonce, nonce};
use crate::orders::{MapOrders, Orders};
use crate::os::copier::Identity;
use crate::os::credentials::Credentials;
use crate::os::fork::PrivateFd;
use crate::os::region::Region;
use crate::os::scif::ScifEndpoint;
use crate::os::socket::{self, Contact, Packet};
use crate::segments::Exports;
use crate::version::VERSION;
use crate::{Address, Arena, ArenaView, Copier, PeerId, Unreachable};

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Greeting {
    pub from: Address,
    /// The token from the receiver's address, which shows that the sender was given that address.
    token: Nonce,
    /// The bit that the receiver must set in the sender's doorbell to announce a message.
    bell_bit: u64,
    /// The number of slots in each ring of the sender's ring pool.
    slots: usize,
    /// The index of the receiver's inbox within the sender's segment of inboxes.
    place: usize,
    identity: Identity,
}

const_assert_eq!(size_of::<Greeting>(), 176);
const_assert_eq!(memoffset::offset_of!(Greeting, from), 0);

/// What a peer's greeting provides for the link, besides the mapping of the peer's inbox.
pub enum Remote {
    /// In shared memory: the peer's home, and the other ways to reach the peer.
    Nearby(Box<Nearby>),
    /// Over SCIF: the connection on which the peer's inbox is mapped.
    Across(Arc<ScifEndpoint>),
}

/// What this process contributes to every handshake. The service thread owns it.
pub struct Local {
    pub address: Address,
    pub settings: Settings,
    pub journal: Arc<Journal>,
    pub exports: Arc<Exports>,
    pub home: Home,
    pub supply: Arc<Supply>,
    pub collapser: Arc<Collapser>,
    pub home_file: PrivateFd,
    inboxes: Inboxes,
    /// The datagram socket that every [`Contact`] sends from.
    caller: Arc<PrivateFd>,
    /// The value that peers read from this process's memory to prove its process id. The box fixes its address.
    secret: Box<Nonce>,
}

impl Local {
    /// Creates the node's home segment, its arena, its datagram socket and its secret.
    pub fn new(
        address: Address,
        settings: &Settings,
        journal: Arc<Journal>,
        orders: &Orders,
    ) -> Result<Self, Error> {
        let (home, home_file) =
            Home::create(address.lanes(), settings.ring_slots, settings.bulk_size)
                .trying_to("make shared memory")?;
        let caller = socket::open_datagram().trying_to("make a socket")?.into();
        let (settings, secret) = (settings.clone(), Box::new(nonce()?));
        let (exports, inboxes, given) = Default::default();
        let arena = Arena::new(home.directory(), Arc::clone(&exports), &settings, orders).into();
        let collapser = Arc::new(Collapser::new(orders.clone(), journal.counts));
        let supply = Arc::new(Supply { arena, counts: journal.counts, given });
        Ok(Self {
            address,
            settings,
            journal,
            exports,
            home,
            supply,
            collapser,
            home_file,
            inboxes,
            caller,
            secret,
        })
    }

    /// Allocates an inbox for a new peer, and returns it with the descriptor of its segment.
    pub fn inbox(&mut self, way: Interconnect) -> Result<(Inbox, Arc<PrivateFd>), Error> {
        let (slots, lanes) = (self.settings.ring_slots, self.address.lanes());
        let made = match way {
            Interconnect::Memory => self.inboxes.take(Shape::nearby(slots, lanes)),
            // Registering with SCIF pins memory, so the pair gets only `scif_bulk_size`, enough to keep a stream going.
            Interconnect::Scif => {
                Inbox::create(Shape::across(slots, lanes, self.settings.scif_bulk_size))
            }
        };
        made.inspect(|(inbox, _)| inbox.touch()).trying_to("make shared memory")
    }

    /// Sends the greeting to the peer at `address`, which this node numbers `peer`.
    pub fn greet(
        &self,
        socket: &PrivateFd,
        peer: PeerId,
        address: &Address,
        inbox: &Inbox,
        inbox_file: &PrivateFd,
    ) -> rustix::io::Result<()> {
        let greeting = Greeting {
            from: self.address,
            token: address.token,
            bell_bit: peer.bell_bit(),
            slots: self.settings.ring_slots,
            place: inbox.place,
            identity: Identity::new(&self.secret),
        };
        socket::send(socket, greeting.as_bytes(), &[self.home_file.as_fd(), inbox_file.as_fd()])
    }

    /// Parses a greeting, and checks its version, token and doorbell bit. A greeting of another version is answered
    /// with this release's `VERSION`, so that its sender can report the mismatch.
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

    /// Maps the peer's home and inbox, whose descriptors came in `packet` with `greeting`, and closes the descriptors.
    pub fn map(
        &self,
        greeting: &Greeting,
        packet: Packet,
        credentials: Credentials,
        orders: MapOrders,
    ) -> Result<(Outbox, Remote), Error> {
        let malformed = || Error::Protocol("malformed segments");
        let [home, outbox] = <[PrivateFd; 2]>::try_from(packet.files).map_err(|_| malformed())?;
        let map = |file| Region::map(file).trying_to("map its shared memory");
        let (&Greeting { slots, place, .. }, lanes) = (greeting, self.address.lanes());
        let outbox = Outbox::new(map(outbox)?, Shape::nearby(slots, lanes), place, false)
            .ok_or_else(malformed)?;
        let (home, pools) = Home::map(home, lanes, slots)
            .trying_to("map its shared memory")?
            .ok_or_else(malformed)?;
        let contact = Contact::new(Arc::clone(&self.caller), &greeting.from.socket_name())
            .trying_to("name its socket")?;
        let nearby = Nearby {
            doorbell: home.doorbell(),
            rts_table: home.rts_table(),
            presence: home.presence(),
            arena: Some(Box::new(ArenaView::new(
                home.directory(),
                self.home.directory(),
                orders,
                self.journal.counts,
            ))),
            home,
            pools: pools.into_iter().map(Some).collect::<Vec<_>>().into(),
            bell_bit: greeting.bell_bit,
            is_leader: greeting.from.name < self.address.name,
            copier: self.copier(credentials, greeting),
            migratory: None,
            contact: Some(Box::new(contact)),
        };
        Ok((outbox, Remote::Nearby(Box::new(nearby))))
    }

    fn copier(&self, credentials: Credentials, greeting: &Greeting) -> Option<Copier> {
        let (mode, label) = (self.settings.single_copy, greeting.from.label());
        if credentials.pid.is_none() && mode != SingleCopy::Off {
            self.journal.report(Event::NoSingleCopy(label, NoSingleCopy::Nameless));
        }
        Some(Copier::new(
            credentials.pid?,
            greeting.identity,
            label,
            mode,
            Arc::clone(&self.journal),
        ))
    }
}
