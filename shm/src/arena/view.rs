//! A peer's arena, whose segments are mapped as they are first needed.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use config::{Counter, Counts};

use super::directory::Directory;
use crate::connect::MapOrders;
use crate::connect::segments::SegmentId;
use crate::error::Error;
use crate::os::copier::KernelCopy;
use crate::os::region::Region;

type Mappings = [OnceLock<Result<Region, Error>>; Directory::SEGMENTS];

/// Where some of a peer's bytes are.
pub enum Place<'a> {
    /// At this offset of a segment that is mapped here.
    Mapped(&'a Region, usize),
    /// In one that the service thread has been told to map. It rings the doorbell when it has.
    Wanted,
    /// In one that could not be mapped.
    Unmappable(&'a Error),
    /// Outside its arena.
    Private,
}

/// What this process has of one peer's arena.
pub struct ArenaView {
    theirs: Directory,
    own: Directory,
    mappings: OnceLock<Box<Mappings>>,
    /// A bit for each segment that has been asked for.
    wanted: AtomicU64,
    orders: MapOrders,
    counts: &'static Counts,
}

impl ArenaView {
    pub(crate) fn new(
        theirs: Directory,
        own: Directory,
        orders: MapOrders,
        counts: &'static Counts,
    ) -> Self {
        Self { theirs, own, mappings: OnceLock::new(), wanted: AtomicU64::new(0), orders, counts }
    }

    /// Where the `len` bytes at the peer's `address` are. It never waits, so any thread may ask under any lock.
    #[inline]
    pub fn find(&self, address: u64, len: usize) -> Place<'_> {
        let Some((index, offset)) = self.theirs.find(address, len) else { return Place::Private };
        match self.mappings.get().and_then(|mappings| mappings[index].get()) {
            Some(Ok(region)) if region.source(offset, len).is_some() => {
                Place::Mapped(region, offset)
            }
            Some(Ok(_)) => Place::Private,
            Some(Err(error)) => Place::Unmappable(error),
            None => {
                if self.wanted.fetch_or(1 << index, Relaxed) & 1 << index == 0 {
                    self.orders.map(index);
                }
                Place::Wanted
            }
        }
    }

    /// Whether the peer can map these bytes of this process.
    pub fn is_mappable(&self, address: u64, len: usize) -> bool {
        self.own.find(address, len).is_some()
    }

    /// Makes a copy by loads and stores, or gives it back if the peer's bytes are not mapped.
    pub(crate) fn copy<'a>(&self, copy: KernelCopy<'a>) -> Result<(), KernelCopy<'a>> {
        let (_, local, remote) = copy.parts();
        let Place::Mapped(region, offset) = self.find(remote, local.len()) else {
            return Err(copy);
        };
        let mut remote = region.sink(offset, local.len());
        match copy {
            KernelCopy::Read(_, mut local) => local.put(remote.as_source()),
            KernelCopy::Write(local, _) => remote.put(local),
        }
        // A copy may complete an operation with no message to order it before what the caller does next.
        std::sync::atomic::fence(SeqCst);
        self.counts.add(Counter::MappedCopies, 1);
        Ok(())
    }

    /// The name of the segment with this index in the peer's directory.
    pub(crate) fn segment(&self, index: usize) -> SegmentId {
        self.theirs.id(index)
    }

    pub(crate) fn set_mapping(&self, index: usize, outcome: Result<Region, Error>) {
        let mappings = self.mappings.get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        mappings[index].get_or_init(|| outcome.inspect(Region::omit_from_core_dumps));
    }
}
