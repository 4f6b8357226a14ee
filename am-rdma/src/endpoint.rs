//! Opening an endpoint and its contexts.

use std::io;
use std::sync::Arc;

use config::{Parameter, Settings};

use crate::context::{Card, Common, Directory};
use crate::region::Regions;
use crate::transport::{self, SharedMemory, Wiring};
use crate::{Access, Address, AddressVector, Buffer, Channel, Context, Error, Region, secret};
use engine::{Inlet, Outlet};

/// The parameters that mean something without Open MPI.
const SETTINGS: &[&str] = &[
    "bulk_quota",
    "bulk_size",
    "chunk_size",
    "connect_timeout",
    "far_latency",
    "overlap_max",
    "ring_slots",
    "scif_bulk_size",
    "scif_library",
    "single_copy",
    "single_copy_chunk",
    "single_copy_min",
    "sleep",
    "sleep_after",
    "transport",
    "uncached_min",
    "watched_peers",
    "yield_after",
];

/// An address, and the regions that peers can reach through it. Clones share both, also between
/// threads. Peers are served for as long as its contexts live, whether or not this does.
#[derive(Clone)]
pub struct Endpoint {
    address: Address,
    regions: Arc<Regions>,
}

impl Endpoint {
    /// An endpoint with one context, over shared memory, with the default settings.
    ///
    /// # Errors
    /// As for [`Builder::open`].
    pub fn open(vector: &AddressVector) -> Result<(Self, Context), Error> {
        Self::builder(vector).open().map(|(endpoint, mut contexts)| (endpoint, contexts.remove(0)))
    }

    /// Starts to describe an endpoint whose contexts find their peers in `vector`.
    pub fn builder(vector: &AddressVector) -> Builder {
        Builder {
            vector: vector.clone(),
            contexts: 1,
            queue_size: 1024,
            settings: Settings::default(),
        }
    }

    /// What peers insert to reach it.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Lets peers that know the region's key reach `buffer`, through any context of this endpoint.
    pub fn register(&self, buffer: &Buffer, access: Access) -> Region {
        self.regions.register(buffer, access)
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Endpoint").field(&self.address).finish()
    }
}

/// Describes an [`Endpoint`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    vector: AddressVector,
    contexts: usize,
    queue_size: usize,
    settings: Settings,
}

impl Builder {
    /// How many contexts it has; 1 by default. With more it is scalable, and takes one more channel and a
    /// sleeping thread to tell peers of them, so that no context depends on another's progress.
    pub fn contexts(self, contexts: usize) -> Self {
        Self { contexts, ..self }
    }

    /// How many operations a context may have under way or unread in its queue; 1024 by default. As many
    /// arrivals may be unread besides.
    pub fn queue_size(self, queue_size: usize) -> Self {
        Self { queue_size, ..self }
    }

    /// Sets one of rsamsh's parameters, such as `("connect_timeout", "5s")`.
    ///
    /// # Errors
    /// [`Error::Invalid`], which says what is allowed.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self, Error> {
        let parameter = Parameter::named(name).filter(|_| SETTINGS.contains(&name));
        let parameter = parameter.ok_or_else(|| {
            Error::Invalid(format!(
                "there is no setting {name:?}; there are {}",
                SETTINGS.join(", ")
            ))
        })?;
        parameter.set(&mut self.settings, value).map_err(|bad| Error::Invalid(bad.to_string()))?;
        Ok(self)
    }

    /// Opens it over shared memory, which reaches this user's processes on this host, and over SCIF
    /// if the machine has that.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a count of zero, or [`Error::System`].
    pub fn open(self) -> Result<(Endpoint, Vec<Context>), Error> {
        self.assemble(SharedMemory::wire_up)
    }

    /// Opens it over channels that `open` makes.
    ///
    /// # Errors
    /// As for [`Self::open`], and [`Error::Invalid`] if one message cannot hold all channels' addresses.
    pub fn open_over<C: Channel>(
        self,
        mut open: impl FnMut() -> io::Result<C>,
    ) -> Result<(Endpoint, Vec<Context>), Error> {
        self.assemble(|settings| {
            let channel =
                open().map_err(|error| Error::System(format!("cannot open a channel: {error}")))?;
            transport::wire_up(channel, settings)
        })
    }

    pub(crate) fn assemble<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        self,
        mut wire_up: impl FnMut(&Settings) -> Result<Wiring<O, I>, Error>,
    ) -> Result<(Endpoint, Vec<Context>), Error> {
        let Self { vector, contexts, queue_size, settings } = self;
        if !(1..=Card::MOST_CONTEXTS).contains(&contexts) || queue_size == 0 {
            let most = Card::MOST_CONTEXTS;
            return Err(Error::Invalid(format!(
                "there must be 1 to {most} contexts, and a queue size above 0"
            )));
        }
        let wirings = (0..contexts).map(|_| wire_up(&settings)).collect::<Result<Vec<_>, _>>()?;
        let directory = (contexts > 1).then(|| wire_up(&settings)).transpose()?;

        let first = directory.as_ref().unwrap_or(&wirings[0]);
        let address = Address::new(secret(), directory.is_some(), &first.transport.address());
        let routes = wirings.iter().map(|wiring| wiring.transport.address()).collect();
        let card = Card { id: address.id(), routes }.to_bytes(first.largest_payload)?;
        let regions = Arc::<Regions>::default();
        let mut common = Common {
            address: address.clone(),
            card,
            regions: Arc::clone(&regions),
            vector,
            queue_size,
            directory: None,
        };
        if let Some(wiring) = directory {
            common.directory = Some(Arc::new(Directory::open(&common, wiring)?));
        }
        let contexts = wirings.into_iter().enumerate();
        Ok((
            Endpoint { address, regions },
            contexts.map(|(index, wiring)| Context::new(&common, index, wiring)).collect(),
        ))
    }
}
