//! A window's state, and how it is made, queried and freed. The submodules add the data calls and the synchronisation.

mod access;
mod accumulate;
mod dynamic;
mod fallback;
mod locks;
mod mapping;
mod synchronisation;
mod waiting;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Mutex, OnceLock};

use opal::process::Name;
use opal::window::Win;
use runtime::Runtime;
use shm::{PeerId, Words, lock};

use crate::control::Control;
use crate::creation::{Agreed, Allocations, Flavor, RankInfo};
use crate::epochs::Epochs;
use crate::error::{Error, Result};
use crate::regions::Attached;
use crate::shipping::Shipping;
use crate::view::MemberView;

/// The answer to `MPI_Win_shared_query`. If this process cannot map the memory, `base` is null and `size` is 0.
pub struct QueryResult {
    pub base: *mut u8,
    pub size: usize,
    pub unit: isize,
}

/// What this rank knows about one rank of the window, which may be itself.
struct Member {
    name: Name,
    peer: PeerId,
    info: RankInfo,
    /// The member's mapped memory. It is set on first use, so a rank connects only to the members that it needs.
    view: OnceLock<MemberView>,
    /// This rank has at some time shipped an operation to the member. Until then, a flush has nothing to wait for.
    is_shipped_to: AtomicBool,
    /// This rank holds the member's `MPI_Win_lock` lock as a [guest](shm::Holder::Guest), which the release must
    /// repeat.
    is_held_as_guest: AtomicBool,
    /// How often this rank has called `MPI_Win_post` for the member, and `MPI_Win_complete` on it, modulo 256.
    posts: AtomicU8,
    completes: AtomicU8,
    /// Lets only one thread of this rank at a time wait for the member's fallback lock. The other threads sleep on this
    /// mutex, and leave the cores to the lock's holder.
    fallback_turn: Mutex<()>,
}

/// This rank's state for one MPI window.
pub struct Window {
    runtime: &'static Runtime,
    shipping: &'static Shipping,
    members: Box<[Member]>,
    /// The peer ID of each member, as a slice that a wait can watch for deaths.
    peers: Box<[PeerId]>,
    win: Win,
    epochs: Epochs,
    flavor: Flavor,
    rank: usize,
    control: Control,
    allocations: Allocations,
    /// Some member has `is_shipped_to` set. Until then, a flush of all targets need not visit any.
    has_shipped: AtomicBool,
    /// The number of barriers that this rank has entered, which the counter of each round must reach in the current
    /// one.
    barriers: AtomicU64,

    /// Maps a group's processes to ranks. It is built on the first `MPI_Win_post` or `MPI_Win_start`.
    ranks_by_name: OnceLock<HashMap<Name, usize>>,
    attached: Mutex<Attached<Words>>,
}

impl Window {
    pub fn new(
        runtime: &'static Runtime,
        shipping: &'static Shipping,
        win: Win,
        agreement: Agreed,
    ) -> Self {
        let Agreed { flavor, members, infos, allocations } = agreement;
        let member = |((name, peer), info)| Member {
            name,
            peer,
            info,
            view: OnceLock::new(),
            is_shipped_to: false.into(),
            is_held_as_guest: false.into(),
            posts: 0.into(),
            completes: 0.into(),
            fallback_turn: Mutex::new(()),
        };
        let members: Box<[_]> = members.into_iter().zip(infos).map(member).collect();
        let (has_shipped, barriers, ranks_by_name, attached) = Default::default();
        let address = allocations.control.address(0) as u64;
        Self {
            runtime,
            shipping,
            epochs: Epochs::new(
                runtime.threading,
                members.len(),
                matches!(flavor, Flavor::Allocate | Flavor::Shared),
            ),
            flavor,
            rank: members
                .iter()
                .position(|member| member.peer == PeerId::OWN)
                .expect("this rank is missing from the window that it is making"),
            control: Control::new(allocations.control.clone(), members.len(), |at| {
                runtime.node.waiters(address + at)
            }),
            peers: members.iter().map(|member| member.peer).collect(),
            win,
            members,
            allocations,
            has_shipped,
            barriers,
            ranks_by_name,
            attached,
        }
    }

    /// The window ranks of the processes in a group. It fails with `Error::Group` if one is not a member.
    pub fn ranks(&self, names: impl Iterator<Item = Name>) -> Result<Vec<usize>> {
        let ranks = self
            .ranks_by_name
            .get_or_init(|| self.members.iter().map(|member| member.name).zip(0..).collect());
        names.map(|name| ranks.get(&name).copied().ok_or(Error::Group)).collect()
    }

    /// The start of this rank's window memory if rsamsh allocated it, which the program gets as its base pointer.
    pub fn base(&self) -> Option<*mut u8> {
        let shared = || {
            self.allocations
                .shared
                .as_ref()
                .and(self.query(Some(self.rank)).ok())
                .map(|own| own.base)
        };
        self.allocations.allocated.as_ref().map(|block| block.address(0).cast_mut()).or_else(shared)
    }

    /// Answers `MPI_Win_shared_query` for `rank`. `None` stands for `MPI_PROC_NULL`, which means the first rank whose
    /// memory is not empty.
    pub fn query(&self, rank: Option<usize>) -> Result<QueryResult> {
        Error::Flavor.unless(self.flavor != Flavor::Dynamic)?;
        // In a contiguous shared window even an empty part gets its real address, since programs compute the other
        // parts' addresses from their own.
        let needs_place = rank.is_some() && !self.allocations.allows_gaps;
        let rank = rank
            .or_else(|| self.members.iter().position(|member| member.info.size > 0))
            .unwrap_or(0);
        let RankInfo { base, size, unit, .. } = self.members.get(rank).ok_or(Error::Rank)?.info;
        let cells = match &self.allocations.shared {
            Some(all) if size > 0 || needs_place => Some(all.sink(base as usize, size)),
            Some(_) => None,
            None if size == 0 => None,
            None => self.view(rank)?.memory.mapped(0, size),
        };
        let (base, size) = cells.map_or((std::ptr::null_mut(), 0), |cells| (cells.as_ptr(), size));
        Ok(QueryResult { base, size, unit })
    }

    /// Keeps a shared window's segment mapped after the window is dropped, since the program may use the memory after
    /// `MPI_Finalize`.
    pub fn leak(&mut self) {
        std::mem::forget(self.allocations.shared.take());
    }

    /// Waits in a barrier, since the other members may still access this rank's memory, and then frees that memory. If
    /// a member has died, nobody can tell when the others stop, so the arena blocks are never reused.
    pub fn free(&self) {
        if self.finish_all().and(self.barrier("MPI_Win_free")).is_ok() {
            self.allocations.free(self.runtime);
            lock(&self.attached).free(self.runtime.node.arena());
        }
    }
}
