//! [`Region`], a buffer that peers may reach by its key, and the checks of key, bounds and rights on each request.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use engine::{Extent, Fault, Key, Rights};
use rustc_hash::FxHashMap;
use shm::lock;

use crate::secret::secret;
use crate::{Buffer, Counter};

/// The options of a region: what peers may do to it, how they address it, and which counters count their operations.
#[derive(Clone, Debug)]
pub struct Access {
    rights: Rights,
    is_virtual: bool,
    reads: Option<Counter>,
    writes: Option<Counter>,
}

impl Access {
    /// Grants `rights`. Peers address the region by offsets from the start of the buffer, and nothing is counted.
    pub fn new(rights: Rights) -> Self {
        Self { rights, is_virtual: false, reads: None, writes: None }
    }

    /// Makes peers use the virtual addresses that the bytes have in this process, starting at [`Region::address`].
    #[must_use]
    pub fn by_virtual_address(self) -> Self {
        Self { is_virtual: true, ..self }
    }

    /// Adds 1 to `counter` for each read or [`Op::Read`](crate::Op::Read), once all its bytes have left the region.
    #[must_use]
    pub fn count_reads(self, counter: &Counter) -> Self {
        Self { reads: Some(counter.clone()), ..self }
    }

    /// Adds 1 to `counter` for each write and each atomic other than a read, once all of it has taken effect.
    #[must_use]
    pub fn count_writes(self, counter: &Counter) -> Self {
        Self { writes: Some(counter.clone()), ..self }
    }
}

/// A registered buffer. Dropping the region closes it, and no request touches its bytes afterwards. An operation that
/// was partly done fails with [`Error::Key`](crate::Error::Key).
#[must_use = "dropping a region closes it"]
pub struct Region {
    key: Key,
    registration: Arc<Registration>,
    regions: Arc<Regions>,
}

impl Region {
    /// The key that a peer must put in a [`Remote`](crate::Remote) to reach this region.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The address by which peers name the first byte: 0, or its virtual address with [`Access::by_virtual_address`].
    pub fn address(&self) -> u64 {
        self.registration.base
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // `Relaxed` is enough: `wait_for_accesses` takes each of the buffer's locks, and a later access checks the flag
        // while it holds one of them.
        self.registration.is_closed.store(true, Relaxed);
        lock(&self.regions.open).remove(&self.key);
        self.regions.closings.fetch_add(1, Release);
        self.registration.buffer.wait_for_accesses();
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Region")
            .field(&self.registration.buffer)
            .field(&self.registration.access)
            .finish()
    }
}

/// The state of a region, which the [`Region`] shares with the contexts that serve it.
pub(crate) struct Registration {
    pub buffer: Buffer,
    /// The address by which peers name the buffer's first byte.
    base: u64,
    access: Access,
    is_closed: AtomicBool,
}

impl Registration {
    /// Checks that the region grants `wanted` and contains all of `whole`, and turns `range` into offsets in the
    /// buffer.
    #[inline]
    pub fn admit(
        &self,
        whole: Extent,
        range: Range<usize>,
        wanted: Rights,
    ) -> Result<Range<usize>, Fault> {
        if wanted as u8 & !(self.access.rights as u8) != 0 {
            return Err(Fault::Rights);
        }
        let start = whole.start.address.checked_sub(self.base).ok_or(Fault::Bounds)? as usize;
        start
            .checked_add(whole.len)
            .filter(|end| *end <= self.buffer.len())
            .ok_or(Fault::Bounds)?;
        Ok(start + range.start..start + range.end)
    }

    /// Fails if the region has been closed. A success holds only for as long as the caller has the bytes locked.
    #[inline]
    pub fn check_open(&self) -> Result<(), Fault> {
        if self.is_closed.load(Relaxed) { Err(Fault::Key) } else { Ok(()) }
    }

    /// Counts a finished operation as a read or a write, according to the rights that it `used`.
    #[inline]
    pub fn count(&self, used: Rights) {
        let Access { reads, writes, .. } = &self.access;
        if let Some(counter) = if used == Rights::Read { reads } else { writes } {
            counter.add(1);
        }
    }
}

/// The open regions of an endpoint, by key.
#[derive(Default)]
pub(crate) struct Regions {
    open: Mutex<FxHashMap<Key, Arc<Registration>>>,
    /// How many regions have been closed. A change tells each [`KnownRegions`] to drop closed ones.
    closings: AtomicU64,
}

impl Regions {
    pub fn register(self: &Arc<Self>, buffer: &Buffer, access: Access) -> Region {
        let base = if access.is_virtual { buffer.as_ptr().addr() as u64 } else { 0 };
        let is_closed = AtomicBool::new(false);
        let registration =
            Arc::new(Registration { buffer: buffer.clone(), base, access, is_closed });
        loop {
            let key = Key::from_bits(secret());
            if let Entry::Vacant(place) = lock(&self.open).entry(key) {
                place.insert(Arc::clone(&registration));
                return Region { key, registration, regions: Arc::clone(self) };
            }
        }
    }
}

/// One context's cache of the regions that it has served, which saves it the mutex of [`Regions`] on each request.
pub(crate) struct KnownRegions {
    all: Arc<Regions>,
    known: FxHashMap<Key, Arc<Registration>>,
    closings: u64,
}

impl KnownRegions {
    pub fn new(all: Arc<Regions>) -> Self {
        Self { all, known: FxHashMap::default(), closings: 0 }
    }

    /// The region with `key`. A cached region may have been closed, so the caller must use `check_open`.
    #[inline]
    pub fn find(&mut self, key: Key) -> Result<&Registration, Fault> {
        Ok(match self.known.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(lock(&self.all.open).get(&key).cloned().ok_or(Fault::Key)?)
            }
        })
    }

    /// Drops closed regions from the cache, so that their buffers can be freed.
    #[inline]
    pub fn forget_closed(&mut self) {
        let closings = self.all.closings.load(Acquire);
        if std::mem::replace(&mut self.closings, closings) != closings {
            self.known.retain(|_, registration| registration.check_open().is_ok());
        }
    }
}
