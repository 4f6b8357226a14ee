//! Connects to a member of the window and maps its memory, when an operation first needs that member.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use shm::{Link, Place, Region};

use super::Window;
use super::waiting::Awaited;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::memory::{Remote, WindowMemory};
use crate::regions;
use crate::view::MemberView;

impl Window {
    /// This rank's view of the member `rank`. The first call connects to it, and fails if it has died.
    #[inline(always)]
    pub(super) fn view(&self, rank: usize) -> Result<&MemberView> {
        self.members[rank].view.get().map_or_else(|| self.first_view(rank), Ok)
    }

    #[cold]
    fn first_view(&self, rank: usize) -> Result<&MemberView> {
        let (member, ranks) = (&self.members[rank], self.members.len());
        let link = (rank != self.rank)
            .then(|| self.runtime.wait_for_link(member.peer).ok_or(Error::ProcessFailed))
            .transpose()?;
        let control = self.map(rank, link.as_deref(), member.info.control, Control::len(ranks))?;

        // In a shared window a member's memory extends to the segment's end, since programs address the later parts
        // through it.
        let (owner, address, len) = match (&self.allocations.shared, member.info.base as usize) {
            (Some(all), offset) => {
                (None, all.address(offset).expose_provenance() as u64, all.len() - offset)
            }
            (None, _) => (link.as_deref(), member.info.base, member.info.size),
        };
        // SAFETY: the member exposed these bytes when the window was made, and keeps them until the barrier in `free`.
        // The view holds `link`, and the window holds a shared segment, so their mapping lasts as long.
        let memory = unsafe { WindowMemory::new(self.runtime, member.peer, owner, address, len) };
        let waiters = |at| match &link {
            Some(link) => link
                .waiters(member.info.control + at)
                .expect("a member of a window shares no memory with this rank"),
            None => self.runtime.node.waiters(member.info.control + at),
        };
        let control = Control::new(control, ranks, waiters);
        Ok(member.view.get_or_init(|| MemberView {
            exposures_seen: AtomicU64::new(0),
            control,
            memory,
            link,
        }))
    }

    /// Maps `len` bytes at `address` in the arena of `rank`: its control block or its table of regions. The window
    /// cannot work without them, so a failure gives that peer up.
    fn map(&self, rank: usize, link: Option<&Link>, address: u64, len: usize) -> Result<Region> {
        let start =
            match link.map(|link| self.runtime.find(self.members[rank].peer, link, address, len)) {
                None => std::ptr::with_exposed_provenance(address as usize),
                Some(Place::Mapped(region, offset)) => region.address(offset),
                Some(place) => {
                    let why = match place {
                        Place::Unmappable(error) => Diagnosis::from(error),
                        _ => Cause::Other.of("it has gone, or names memory outside its arena"),
                    };
                    self.runtime.lose(self.members[rank].peer, why);
                    return Err(Error::ProcessFailed);
                }
            };
        // SAFETY: these bytes lie in this rank's arena or in a segment that `link` has mapped. Both stay mapped while
        // the window exists, since the runtime outlives it and the member's view holds the link.
        Ok(unsafe { Region::unowned(start.cast_mut(), len) })
    }

    /// The attached region of `rank` that contains `address`, and its memory. If that rank is changing its table of
    /// regions, this waits for it to finish.
    pub(super) fn region(&self, rank: usize, address: u64) -> Result<(Range<u64>, WindowMemory)> {
        let MemberView { control, link, .. } = self.view(rank)?;
        let map = |table, len| self.map(rank, link.as_deref(), table, len).map(Region::into_words);
        let find = || regions::find(&control.regions(), address, map);
        let mut found = find();
        if found.is_none() {
            self.wait("an access to a dynamic window", Awaited::Work, None, || {
                found = find();
                found.is_some()
            })?;
        }
        let region = found
            .expect("the wait for a dynamic window's table of regions ended without a result")?;
        // SAFETY: the member has attached this region, and MPI forbids it to detach the region during an access. The
        // member's view keeps `link` alive.
        let memory = unsafe {
            WindowMemory::new(
                self.runtime,
                self.members[rank].peer,
                link.as_deref(),
                region.start,
                (region.end - region.start) as usize,
            )
        };
        Ok((region, memory))
    }

    /// Names `len` bytes at `offset` in `memory` for a shipped operation, and notes that flushes must wait for `rank`
    /// from here on. `memory` must belong to `rank`.
    #[inline(always)]
    pub(super) fn remote(
        &self,
        rank: usize,
        memory: &WindowMemory,
        offset: usize,
        len: usize,
    ) -> Remote {
        let member = &self.members[rank];
        member.is_shipped_to.store(true, Relaxed);
        self.has_shipped.store(true, Relaxed);
        // SAFETY: every caller passes memory from `view(rank)` or `region(rank, ..)`, and `info.control` is the address
        // of the control block that this member published for the window.
        unsafe { Remote::new(member.peer, member.info.control, memory, offset, len) }
    }
}
