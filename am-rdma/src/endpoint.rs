//! [`Endpoint`], and the [`Builder`] that opens one along with its contexts.

use std::io;
use std::sync::Arc;

use config::{Parameter, Settings};
use engine::{Inlet, Outlet};

use crate::context::{Common, ContextList};
use crate::directory::Directory;
use crate::region::Regions;
use crate::secret::secret;
use crate::transport::{self, SharedMemory, Wiring};
use crate::{Access, Address, AddressVector, Buffer, Channel, Context, Error, Region};

/// The parameters that [`Builder::set`] accepts. The plugin's other parameters mean nothing without Open MPI.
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

/// An address, and the regions that peers can reach through it. Clones share both, even between threads. The endpoint's
/// contexts go on serving peers after the `Endpoint` itself has been dropped.
#[derive(Clone)]
pub struct Endpoint {
    address: Address,
    regions: Arc<Regions>,
}

impl Endpoint {
    /// Opens an endpoint with one context, over shared memory, with the default settings.
    ///
    /// # Errors
    /// Those of [`Builder::open`].
    pub fn open(vector: &AddressVector) -> Result<(Self, Context), Error> {
        Self::builder(vector).open().map(|(endpoint, mut contexts)| (endpoint, contexts.remove(0)))
    }

    /// A builder for an endpoint whose contexts look up their peers in `vector`.
    pub fn builder(vector: &AddressVector) -> Builder {
        Builder {
            vector: vector.clone(),
            contexts: 1,
            queue_size: 1024,
            settings: Settings::default(),
        }
    }

    /// The address that peers insert into their [`AddressVector`] to reach this endpoint.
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

/// The options for opening an [`Endpoint`]. It comes from [`Endpoint::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    vector: AddressVector,
    contexts: usize,
    queue_size: usize,
    settings: Settings,
}

impl Builder {
    /// Sets the number of contexts, which is 1 by default. An endpoint with more is called scalable. It takes one more
    /// channel and a sleeping thread to tell peers of its contexts, so that none depends on another's progress.
    pub fn contexts(self, contexts: usize) -> Self {
        Self { contexts, ..self }
    }

    /// Sets how many operations a context may have under way or unread in its queue, which is 1024 by default. The same
    /// number of [`Completion::Arrived`](crate::Completion::Arrived) entries may be unread besides.
    pub fn queue_size(self, queue_size: usize) -> Self {
        Self { queue_size, ..self }
    }

    /// Sets one of rsamsh's parameters, such as `("connect_timeout", "5s")`.
    ///
    /// # Errors
    /// [`Error::Invalid`] for an unknown name or a bad value. Its text says what is allowed.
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

    /// Opens the endpoint and its contexts over shared memory, which reaches this user's processes on this host, and
    /// over SCIF if the machine has that.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless there are 1 to 256 contexts and the queue size is above 0, or [`Error::System`].
    pub fn open(self) -> Result<(Endpoint, Vec<Context>), Error> {
        self.assemble(SharedMemory::wire_up)
    }

    /// Opens the endpoint over the program's own channels. `open` is called once for each context, and once more if
    /// there are several.
    ///
    /// # Errors
    /// Those of [`Self::open`], and [`Error::Invalid`] if one message cannot hold the addresses of all channels.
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

    /// Builds the endpoint, its contexts and any directory, each over a transport that `wire_up` opens.
    pub(crate) fn assemble<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        self,
        mut wire_up: impl FnMut(&Settings) -> Result<Wiring<O, I>, Error>,
    ) -> Result<(Endpoint, Vec<Context>), Error> {
        let Self { vector, contexts, queue_size, settings } = self;
        if !(1..=ContextList::MOST_CONTEXTS).contains(&contexts) || queue_size == 0 {
            let most = ContextList::MOST_CONTEXTS;
            return Err(Error::Invalid(format!(
                "there must be 1 to {most} contexts, and a queue size above 0"
            )));
        }
        let wirings = (0..contexts).map(|_| wire_up(&settings)).collect::<Result<Vec<_>, _>>()?;
        let directory = (contexts > 1).then(|| wire_up(&settings)).transpose()?;

        let first = directory.as_ref().unwrap_or(&wirings[0]);
        let address = Address::new(secret(), directory.is_some(), &first.transport.address());
        let routes = wirings.iter().map(|wiring| wiring.transport.address()).collect();
        let context_list =
            ContextList { id: address.id(), routes }.to_bytes(first.largest_payload)?;
        let regions = Arc::<Regions>::default();
        let mut common = Common {
            address: address.clone(),
            context_list,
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
