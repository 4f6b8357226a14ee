//! [`AddressVector`], which gives each peer's address a short name, a [`Peer`].

mod log;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard};

use shm::lock;

use crate::{Address, Error};
use log::{Change, Log};

/// The short name of an address in an [`AddressVector`]. In a [table](AddressVector::table), it is the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u64);

/// The addresses that contexts can post to. The vector grows as needed, and clones share it, even between threads.
/// Inserting an address does not connect to it: each context connects on first use.
#[derive(Clone)]
pub struct AddressVector(Arc<Shared>);

struct Shared {
    entries: Mutex<Entries>,
    removals: AtomicU64,
}

#[derive(Default)]
struct Entries {
    /// The index that a table gives to the next address, or `None` in a map.
    next: Option<u64>,
    addresses: HashMap<Peer, Address>,
    by_id: HashMap<u64, Peer>,
    log: Option<Log>,
}

impl Entries {
    fn insert(&mut self, address: Address) -> Peer {
        let peer = Peer(self.next.unwrap_or(address.id()));
        self.next = self.next.map(|next| next + 1);
        self.by_id.insert(address.id(), peer);
        self.addresses.insert(peer, address);
        peer
    }

    /// Appends a change to the log of a named vector, for the other processes that have opened it.
    fn record(&mut self, change: Change, address: &Address) -> Result<(), Error> {
        self.log.as_mut().map_or(Ok(()), |log| log.append(change, address))
    }

    fn check_writable(&self) -> Result<(), Error> {
        if self.log.as_ref().is_some_and(Log::is_read_only) { Err(Error::ReadOnly) } else { Ok(()) }
    }
}

impl AddressVector {
    fn new(next: Option<u64>, log: Option<Log>) -> Self {
        let entries = Mutex::new(Entries { next, log, ..Entries::default() });
        Self(Arc::new(Shared { entries, removals: AtomicU64::new(0) }))
    }

    /// A vector whose peers are 0, 1, 2 and so on, in the order of insertion. An index is never used again.
    pub fn table() -> Self {
        Self::new(Some(0), None)
    }

    /// A vector whose peers are derived from their addresses, so that an address has the same peer in every map.
    pub fn map() -> Self {
        Self::new(None, None)
    }

    /// A [table](Self::table) that this user's other processes can [open](Self::open_named) by `name` for as long as it
    /// lives. It leaves no file behind.
    ///
    /// # Errors
    /// [`Error::System`] if the name is taken, or is not 1 to 64 bytes long.
    pub fn create_named(name: &str) -> Result<Self, Error> {
        Ok(Self::new(Some(0), Some(Log::create(name)?)))
    }

    /// A read-only view of a [named](Self::create_named) table. The view stays usable after the table's creator has
    /// gone. It catches up with the creator's changes in every call, and whenever a context first uses a peer.
    ///
    /// # Errors
    /// [`Error::System`] if no process of this user has a vector of that name.
    pub fn open_named(name: &str) -> Result<Self, Error> {
        Ok(Self::new(Some(0), Some(Log::open(name)?)))
    }

    /// Adds an [`Address`], or the bytes of one, and returns its peer. An address that is already there keeps its peer.
    ///
    /// # Errors
    /// [`Error::ReadOnly`], and those of [`Address::from_bytes`]. A failure uses up no index.
    pub fn insert(&self, address: impl AsRef<[u8]>) -> Result<Peer, Error> {
        let (address, mut entries) = (Address::from_bytes(address.as_ref())?, self.entries());
        entries.check_writable()?;
        match entries.by_id.get(&address.id()) {
            Some(peer) if entries.addresses[peer] == address => Ok(*peer),
            Some(_) => Err(Error::BadAddress),
            None => entries.record(Change::Insert, &address).map(|()| entries.insert(address)),
        }
    }

    /// Inserts each of `addresses`, and returns a result for each. [`Context::insert_all`](crate::Context::insert_all)
    /// puts the results in a completion queue instead.
    #[must_use]
    pub fn insert_all(
        &self,
        addresses: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Vec<Result<Peer, Error>> {
        addresses.into_iter().map(|address| self.insert(address)).collect()
    }

    /// Removes `peer`, and returns its address. Operations that have started go on, and later ones fail.
    ///
    /// # Errors
    /// [`Error::ReadOnly`] or [`Error::UnknownPeer`].
    pub fn remove(&self, peer: Peer) -> Result<Address, Error> {
        let mut entries = self.entries();
        entries.check_writable()?;
        let address = entries.addresses.get(&peer).cloned().ok_or(Error::UnknownPeer)?;
        entries.record(Change::Remove, &address)?;
        self.remove_entry(&mut entries, &address);
        Ok(address)
    }

    /// The address that `peer` stands for.
    pub fn lookup(&self, peer: Peer) -> Option<Address> {
        self.entries().addresses.get(&peer).cloned()
    }

    /// The peer that stands for `address`, such as a [`Sender`](crate::Sender)'s.
    pub fn peer_of(&self, address: &Address) -> Option<Peer> {
        self.entries().by_id.get(&address.id()).copied()
    }

    /// The number of addresses in the vector.
    pub fn len(&self) -> usize {
        self.entries().addresses.len()
    }

    /// Whether the vector has no address.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many peers have been removed. While this count stays the same, a context's cached routes are still valid.
    #[inline]
    pub(crate) fn removals(&self) -> u64 {
        self.0.removals.load(Acquire)
    }

    fn remove_entry(&self, entries: &mut Entries, address: &Address) {
        if let Some(peer) = entries.by_id.remove(&address.id()) {
            entries.addresses.remove(&peer);
            self.0.removals.fetch_add(1, Release);
        }
    }

    /// Locks the entries, after applying any new changes from a named vector's log.
    fn entries(&self) -> MutexGuard<'_, Entries> {
        let mut entries = lock(&self.0.entries);
        for (change, address) in entries.log.as_mut().map(Log::read_new).unwrap_or_default() {
            match change {
                Change::Insert => drop(entries.insert(address)),
                Change::Remove => self.remove_entry(&mut entries, &address),
            }
        }
        entries
    }
}

impl std::fmt::Debug for AddressVector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(&self.entries().addresses).finish()
    }
}
