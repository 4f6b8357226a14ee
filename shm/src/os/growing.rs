//! A mapping of part of a peer's segment that takes address space only as far as it has been read.
//!
//! A rank reads four pools of bulk buffers from each peer. Mapped whole, they would take 32 MiB for each peer, all of
//! which counts against `ulimit -v`. A pool is used from its start, so the mapping begins as one page, and `mremap`
//! extends it without needing the descriptor.

use std::io;
use std::os::fd::AsFd;

use policy::tuning;
use rustix::mm::{self, MremapFlags};
use rustix::param::page_size;

use super::bytes::Source;
use super::memfd::{User, map_shared};
use super::region::Region;

enum Pages {
    /// A mapping of `len` bytes at `start` that the `Growing` owns. The range begins `lead` bytes into the first page.
    Own { start: *mut u8, lead: usize, len: usize },
    /// The range is already mapped in full, and never needs to grow.
    Whole(Region),
}

/// A range of `whole_len` bytes in a segment, of which only the front may be mapped so far.
pub struct Growing {
    pages: Pages,
    whole_len: usize,
}

// SAFETY: the pointer is to a mapping that this value owns, and any thread may read, move or unmap a mapping.
unsafe impl Send for Growing {}

impl From<Region> for Growing {
    fn from(region: Region) -> Self {
        Self { whole_len: region.len(), pages: Pages::Whole(region) }
    }
}

impl Growing {
    /// Maps the first page of the `whole_len` bytes at `offset` in `file`. The caller must have checked with
    /// `sealed_len` that the file has those bytes and cannot shrink.
    pub(crate) fn map(file: impl AsFd, offset: usize, whole_len: usize) -> io::Result<Self> {
        if whole_len == 0 {
            return Ok(Region::empty().into());
        }
        let (lead, len) = (offset % page_size(), page_size());
        let start = map_shared(User::Transport, file, offset - lead, len)?;
        Ok(Self { pages: Pages::Own { start, lead, len }, whole_len })
    }

    /// The length of the whole range, mapped or not.
    pub fn whole_len(&self) -> usize {
        self.whole_len
    }

    /// Returns the `len` bytes at offset `at`, or `None` if they lie outside the range or are not mapped yet.
    #[inline(always)]
    pub fn source(&self, at: usize, len: usize) -> Option<Source<'_>> {
        let mapped = match self.pages {
            Pages::Whole(ref region) => return region.source(at, len),
            // SAFETY: `len` bytes are mapped at `start`. Only `grow` and `drop` change that, and both need `&mut self`.
            Pages::Own { start, lead, len } => unsafe {
                Source::from_raw(start.add(lead), len - lead)
            },
        };
        mapped.get(at..at.checked_add(len).filter(|end| *end <= self.whole_len)?)
    }

    /// Extends the mapping to cover the first `wanted` bytes, or the whole range if that is shorter. The mapping may
    /// move.
    pub fn grow(&mut self, wanted: usize) -> io::Result<()> {
        if let Pages::Own { start, lead, len } = &mut self.pages {
            let wanted = wanted
                .min(self.whole_len)
                .next_multiple_of(tuning::POOL_MAPPING_STEP)
                .min(self.whole_len);
            let new_len = (*lead + wanted).next_multiple_of(page_size());
            if new_len > *len {
                // SAFETY: this value owns the mapping, and `&mut self` shows that no `Source` borrows it. The new pages
                // lie within `whole_len`, which the sealed file has.
                let moved =
                    unsafe { mm::mremap(start.cast(), *len, new_len, MremapFlags::MAYMOVE)? };
                (*start, *len) = (moved.cast(), new_len);
            }
        }
        Ok(())
    }
}

impl Drop for Growing {
    fn drop(&mut self) {
        if let Pages::Own { start, len, .. } = self.pages {
            // SAFETY: this value owns the mapping, and `&mut self` shows that no `Source` borrows it.
            let _ = unsafe { mm::munmap(start.cast(), len) };
        }
    }
}
