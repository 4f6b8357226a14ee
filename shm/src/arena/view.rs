//! This process's view of a peer's arena, whose segments are mapped when they are first needed.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use config::{Counter, Counts};

use super::directory::Directory;
use crate::error::Error;
use crate::orders::MapOrders;
use crate::os::kernel_copy::KernelCopy;
use crate::os::region::Region;
use crate::segments::SegmentId;

type Mappings = [OnceLock<Result<Region, Error>>; Directory::SEGMENTS];

/// Whether a range of a peer's memory can be reached by loads and stores. [`ArenaView::find`] returns this.
pub enum Place<'a> {
    /// The bytes are at this offset of a region that is mapped in this process.
    Mapped(&'a Region, usize),
    /// The service thread has been asked to map the bytes' segment, and rings the doorbell when it is done.
    Wanted,
    /// The bytes lie in the peer's arena, but mapping their segment failed with this error.
    Unmappable(&'a Error),
    /// The bytes lie outside the peer's arena, so they cannot be mapped.
    Private,
}

/// One peer's arena directory, and those of its segments that this process has mapped.
pub struct ArenaView {
    theirs: Directory,
    own: Directory,
    mappings: OnceLock<Box<Mappings>>,
    /// One bit for each index in the directory, set once the service thread has been asked to map that segment.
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

    /// Looks up the `len` bytes at `address` in the peer, and asks the service thread to map their segment if needed.
    /// This never waits, so any thread may call it under any lock.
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

    /// A bit for each index in the peer's directory, which is set if that segment is mapped here. It stays mapped for as
    /// long as the link lasts.
    pub fn mapped_segments(&self) -> u64 {
        let is_mapped = |index: &usize| {
            self.mappings.get().is_some_and(|all| matches!(all[*index].get(), Some(Ok(_))))
        };
        (0..self.theirs.count()).filter(is_mapped).fold(0, |bits, index| bits | 1 << index)
    }

    /// Whether the `len` bytes at `address` lie in this process's own arena, so that the peer can map them.
    pub fn is_mappable(&self, address: u64, len: usize) -> bool {
        self.own.find(address, len).is_some()
    }

    /// Makes `copy` with loads and stores if the peer's bytes are mapped. Otherwise returns it, for the kernel to make.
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
        // The copy may complete an operation without any message, so only this fence orders it before the caller's next
        // access.
        std::sync::atomic::fence(SeqCst);
        self.counts.add(Counter::MappedCopies, 1);
        Ok(())
    }

    /// Returns the id of the segment at `index` in the peer's directory, by which the service thread requests it.
    pub(crate) fn segment(&self, index: usize) -> SegmentId {
        self.theirs.id(index)
    }

    pub(crate) fn set_mapping(&self, index: usize, outcome: Result<Region, Error>) {
        let mappings = self.mappings.get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        mappings[index].get_or_init(|| outcome.inspect(Region::omit_from_core_dumps));
    }
}
