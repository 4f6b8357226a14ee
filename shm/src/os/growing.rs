//! A view of part of a peer's segment that takes address space only as far as it has been read.
//!
//! A rank sees four pools of bulk buffers of each peer. Mapped whole, they take 32 MiB a peer, and `ulimit -v` counts
//! that. A pool is used from its start, so the view begins as one page, and `mremap` lengthens it with no descriptor.

use std::io;
use std::os::fd::AsFd;

use rustix::mm::{self, MremapFlags};
use rustix::param::page_size;

use super::bytes::Source;
use super::region::{Region, User, map_shared};

/// A view grows by multiples of this, so at most 32 times for a pool of the usual size.
const GROWTH: usize = 256 << 10;

enum Pages {
    /// The pages at `start` are this view's own. Its first byte lies `lead` bytes into them.
    Own { start: *mut u8, lead: usize, len: usize },
    /// All of it is mapped anyway.
    Whole(Region),
}

/// Bytes of a segment, of which only the first may be mapped yet.
pub struct Growing {
    pages: Pages,
    whole_len: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Growing {}

impl From<Region> for Growing {
    fn from(region: Region) -> Self {
        Self { whole_len: region.len(), pages: Pages::Whole(region) }
    }
}

impl Growing {
    /// For the `whole_len` bytes at `offset` of `file`, which must be sealed against shrinking and have them.
    pub(crate) fn map(file: impl AsFd, offset: usize, whole_len: usize) -> io::Result<Self> {
        if whole_len == 0 {
            return Ok(Region::empty().into());
        }
        let (lead, len) = (offset % page_size(), page_size());
        let start = map_shared(User::Transport, file, offset - lead, len)?;
        Ok(Self { pages: Pages::Own { start, lead, len }, whole_len })
    }

    /// How many bytes it has when it is fully grown.
    pub fn whole_len(&self) -> usize {
        self.whole_len
    }

    /// The `len` bytes from `at`, if they lie in what is mapped.
    #[inline(always)]
    pub fn source(&self, at: usize, len: usize) -> Option<Source<'_>> {
        let mapped = match self.pages {
            Pages::Whole(ref region) => return region.source(at, len),
            // SAFETY: the pages stay where they are while `self` is borrowed.
            Pages::Own { start, lead, len } => unsafe {
                Source::from_raw(start.add(lead), len - lead)
            },
        };
        mapped.get(at..at.checked_add(len).filter(|end| *end <= self.whole_len)?)
    }

    /// Maps its first `wanted` bytes, or as many as it has.
    pub fn grow(&mut self, wanted: usize) -> io::Result<()> {
        if let Pages::Own { start, lead, len } = &mut self.pages {
            let wanted = wanted.min(self.whole_len).next_multiple_of(GROWTH).min(self.whole_len);
            let new_len = (*lead + wanted).next_multiple_of(page_size());
            if new_len > *len {
                // SAFETY: the pages are this view's own, no `Source` borrows them, and the file has the new ones.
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
            // SAFETY: the pages are this view's own, and no `Source` borrows them.
            let _ = unsafe { mm::munmap(start.cast(), len) };
        }
    }
}
