//! Buffers that peers may reach, and the checks on each request.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use engine::{Extent, Fault, Key, Rights};
use rustc_hash::FxHashMap;

use crate::{Buffer, Counter, lock, secret};

/// How peers reach a region.
#[derive(Clone, Debug)]
pub struct Access {
    rights: Rights,
    is_virtual: bool,
    reads: Option<Counter>,
    writes: Option<Counter>,
}

impl Access {
    /// By offset from the start of the buffer, and uncounted.
    pub fn new(rights: Rights) -> Self {
        Self { rights, is_virtual: false, reads: None, writes: None }
    }

    /// By the addresses that the bytes have in this process, from [`Region::address`] on.
    #[must_use]
    pub fn by_virtual_address(self) -> Self {
        Self { is_virtual: true, ..self }
    }

    /// Counts each read and each [`Op::Read`](crate::Op::Read), once all of its bytes have been taken.
    #[must_use]
    pub fn count_reads(self, counter: &Counter) -> Self {
        Self { reads: Some(counter.clone()), ..self }
    }

    /// Counts each write and each other atomic, once all of it has taken effect.
    #[must_use]
    pub fn count_writes(self, counter: &Counter) -> Self {
        Self { writes: Some(counter.clone()), ..self }
    }
}

/// A registered buffer. Dropping it closes it: from then on no request touches the bytes, not even the
/// rest of one that had begun, which fails with [`Error::Key`](crate::Error::Key).
#[must_use = "dropping a region closes it"]
pub struct Region {
    key: Key,
    registration: Arc<Registration>,
    regions: Arc<Regions>,
}

impl Region {
    /// What a peer needs to reach it.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The address by which peers name its first byte: 0, or a virtual address.
    pub fn address(&self) -> u64 {
        self.registration.base
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // The buffer's locks order this before every access that comes after the wait.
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

/// A region as its targets see it.
pub(crate) struct Registration {
    pub buffer: Buffer,
    base: u64,
    access: Access,
    is_closed: AtomicBool,
}

impl Registration {
    /// Where in the buffer `range` of `whole` lies, if all of `whole` may be used so.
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

    /// To be asked while the bytes are locked.
    #[inline]
    pub fn check_open(&self) -> Result<(), Fault> {
        if self.is_closed.load(Relaxed) { Err(Fault::Key) } else { Ok(()) }
    }

    #[inline]
    pub fn count(&self, used: Rights) {
        let Access { reads, writes, .. } = &self.access;
        if let Some(counter) = if used == Rights::Read { reads } else { writes } {
            counter.add(1);
        }
    }
}

/// The regions of an endpoint.
#[derive(Default)]
pub(crate) struct Regions {
    open: Mutex<FxHashMap<Key, Arc<Registration>>>,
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

/// The regions that one context has served, so that it does not contend with the others to find them.
pub(crate) struct KnownRegions {
    all: Arc<Regions>,
    known: FxHashMap<Key, Arc<Registration>>,
    closings: u64,
}

impl KnownRegions {
    pub fn new(all: Arc<Regions>) -> Self {
        Self { all, known: FxHashMap::default(), closings: 0 }
    }

    /// The region may have been closed.
    #[inline]
    pub fn find(&mut self, key: Key) -> Result<&Registration, Fault> {
        Ok(match self.known.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(lock(&self.all.open).get(&key).cloned().ok_or(Fault::Key)?)
            }
        })
    }

    /// Lets go of the buffers of closed regions.
    #[inline]
    pub fn tidy(&mut self) {
        let closings = self.all.closings.load(Acquire);
        if std::mem::replace(&mut self.closings, closings) != closings {
            self.known.retain(|_, registration| registration.check_open().is_ok());
        }
    }
}
