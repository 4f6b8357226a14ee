//! Getting at a member, which waits until that is first needed.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use runtime::Detail;
use shm::{Link, Place, Region};

use super::Window;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::memory::{Memory, Remote};
use crate::regions;

pub struct Reach {
    pub control: Control,
    /// That of a dynamic window is empty.
    pub memory: Memory,
    /// The own rank has none.
    link: Option<Arc<Link>>,
    /// The count of exposures that the last sample of the distance saw.
    exposures_seen: AtomicU64,
}

impl Reach {
    /// Whether the member shares no cache with this rank. Only its fences and posts show that.
    pub fn is_far(&self) -> bool {
        self.link.as_ref().is_some_and(|link| {
            link.distance.sample_if_due(|| {
                let (now, before) = (self.control.exposures(), self.exposures_seen.load(Relaxed));
                self.exposures_seen.store(now, Relaxed);
                now != before
            });
            link.distance.is_far()
        })
    }
}

impl Window {
    #[inline(always)]
    pub(super) fn reach(&self, rank: usize) -> Result<&Reach> {
        self.members[rank].reach.get().map_or_else(|| self.first_reach(rank), Ok)
    }

    #[cold]
    fn first_reach(&self, rank: usize) -> Result<&Reach> {
        let (member, ranks) = (&self.members[rank], self.members.len());
        let link = (rank != self.rank)
            .then(|| self.runtime.wait_for_link(member.peer).ok_or(Error::ProcessFailed))
            .transpose()?;
        let control = self.map(rank, link.as_deref(), member.info.control, Control::len(ranks))?;
        let peer = link.as_deref().map(|link| (member.peer, link));
        // In a shared window, programs reach past one member's part into the next.
        let (owner, address, len) = match (&self.blocks.shared, member.info.base as usize) {
            (Some(all), offset) => {
                (None, all.address(offset).expose_provenance() as u64, all.len() - offset)
            }
            (None, _) => (peer, member.info.base, member.info.size),
        };
        // SAFETY: the info names what its member has opened, and the link or the segment is kept beside it.
        let memory = unsafe { Memory::new(self.runtime, owner, address, len) };
        let waiters = |at| match &link {
            Some(link) => link
                .waiters(member.info.control + at)
                .expect("the members of a window share memory"),
            None => self.runtime.node.waiters(member.info.control + at),
        };
        let control = Control::new(control, ranks, waiters);
        Ok(member.reach.get_or_init(|| Reach {
            exposures_seen: AtomicU64::new(0),
            control,
            memory,
            link,
        }))
    }

    /// Bytes that a member keeps in its arena for the window. It cannot go on without them.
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
        // SAFETY: an arena stays mapped for as long as its node or its link, which the window does not outlast.
        Ok(unsafe { Region::unowned(start.cast_mut(), len) })
    }

    /// The region of a dynamic window that has `address`, and its memory.
    pub(super) fn region(&self, rank: usize, address: u64) -> Result<(Range<u64>, Memory)> {
        let Reach { control, link, .. } = self.reach(rank)?;
        let map = |table, len| self.map(rank, link.as_deref(), table, len).map(Region::into_words);
        let find = || regions::find(control.regions(), address, map);
        let mut found = find();
        if found.is_none() {
            self.wait(
                self.reason("an access to a dynamic window", Some(rank), Detail::None),
                None,
                || {
                    found = find();
                    found.is_some()
                },
            )?;
        }
        let region = found.expect("the wait has ended")?;
        // SAFETY: its member has attached it, and may not detach it while it is accessed.
        let memory = unsafe {
            Memory::new(
                self.runtime,
                link.as_deref().map(|link| (self.members[rank].peer, link)),
                region.start,
                (region.end - region.start) as usize,
            )
        };
        Ok((region, memory))
    }

    /// For an operation that is about to be shipped. `memory` must be that of `rank`.
    #[inline(always)]
    pub(super) fn remote(&self, rank: usize, memory: &Memory, offset: usize, len: usize) -> Remote {
        let member = &self.members[rank];
        member.is_shipped_to.store(true, Relaxed);
        self.has_shipped.store(true, Relaxed);
        // SAFETY: the info says so.
        unsafe { Remote::new(member.peer, member.info.control, memory, offset, len) }
    }
}
