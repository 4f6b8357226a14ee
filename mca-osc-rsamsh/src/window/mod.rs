//! A window: its members, and its beginning and end.

mod access;
mod dynamic;
mod fallback;
mod locks;
mod reach;
mod synchronisation;
mod waiting;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use opal::process::Name;
use runtime::Runtime;
use shm::{PeerId, Words, lock};

use crate::control::Control;
use crate::creation::{Agreed, Blocks, Flavor, RankInfo};
use crate::epochs::Epochs;
use crate::error::{Error, Result};
use crate::regions::Attached;
use crate::shipping::Shipping;
pub use access::Target;
use reach::Reach;

struct Member {
    name: Name,
    peer: PeerId,
    info: RankInfo,
    reach: OnceLock<Reach>,
    /// An operation has been shipped to it, at any time.
    is_shipped_to: AtomicBool,
    /// This rank holds its lock as a [guest](shm::Holder::Guest).
    is_held_as_guest: AtomicBool,
    /// Lets one thread of this rank at a time contend for its fallback lock. The others sleep, and leave the cores free.
    fallback_turn: Mutex<()>,
}

pub struct Window {
    runtime: &'static Runtime,
    shipping: &'static Shipping,
    members: Box<[Member]>,
    peers: Box<[PeerId]>,
    /// That of the communicator that it was made on.
    context: u16,
    epochs: Epochs,
    flavor: Flavor,
    rank: usize,
    control: Control,
    blocks: Blocks,
    /// Any member has been shipped to.
    has_shipped: AtomicBool,
    /// How many barriers this rank has entered.
    barriers: AtomicU64,

    ranks_by_name: OnceLock<HashMap<Name, usize>>,
    attached: Mutex<Attached<Words>>,
}

impl Window {
    pub fn new(runtime: &'static Runtime, shipping: &'static Shipping, agreement: Agreed) -> Self {
        let Agreed { flavor, context, members, infos, blocks } = agreement;
        let member = |((name, peer), info)| Member {
            name,
            peer,
            info,
            reach: OnceLock::new(),
            is_shipped_to: false.into(),
            is_held_as_guest: false.into(),
            fallback_turn: Mutex::new(()),
        };
        let members: Box<[_]> = members.into_iter().zip(infos).map(member).collect();
        let (has_shipped, barriers, ranks_by_name, attached) = Default::default();
        let address = blocks.control.address(0) as u64;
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
                .expect("it is a member"),
            control: Control::new(blocks.control.clone(), members.len(), |at| {
                runtime.node.waiters(address + at)
            }),
            peers: members.iter().map(|member| member.peer).collect(),
            context,
            members,
            blocks,
            has_shipped,
            barriers,
            ranks_by_name,
            attached,
        }
    }

    /// Those of the processes of a group.
    pub fn ranks(&self, names: impl Iterator<Item = Name>) -> Result<Vec<usize>> {
        let ranks = self
            .ranks_by_name
            .get_or_init(|| self.members.iter().map(|member| member.name).zip(0..).collect());
        names.map(|name| ranks.get(&name).copied().ok_or(Error::Group)).collect()
    }

    /// Where the own memory starts, if the window has brought that.
    pub fn base(&self) -> Option<*mut u8> {
        let shared = || {
            self.blocks.shared.as_ref().and(self.query(Some(self.rank)).ok()).map(|(base, ..)| base)
        };
        self.blocks.allocated.as_ref().map(|block| block.address(0).cast_mut()).or_else(shared)
    }

    /// Where the memory of a rank, or else of the first that has any, is mapped; its size, or 0; and its unit.
    pub fn query(&self, rank: Option<usize>) -> Result<(*mut u8, usize, isize)> {
        Error::Flavor.unless(self.flavor != Flavor::Dynamic)?;
        // Programs find the other parts from their own, even if that is empty, unless they have allowed gaps.
        let needs_place = rank.is_some() && !self.blocks.allows_gaps;
        let rank = rank
            .or_else(|| self.members.iter().position(|member| member.info.size > 0))
            .unwrap_or(0);
        let RankInfo { base, size, unit, .. } = self.members.get(rank).ok_or(Error::Rank)?.info;
        let cells = match &self.blocks.shared {
            Some(all) if size > 0 || needs_place => Some(all.sink(base as usize, size)),
            Some(_) => None,
            None if size == 0 => None,
            None => self.reach(rank)?.memory.mapped(0, size),
        };
        Ok(cells.map_or((std::ptr::null_mut(), 0, unit), |cells| (cells.as_ptr(), size, unit)))
    }

    /// Leaves its memory valid, as that of `malloc` would be.
    pub fn leak(&mut self) {
        std::mem::forget(self.blocks.shared.take());
    }

    /// Waits for all members, as they may still use this one. After a death nobody knows when they stop, so the
    /// memory is then not used again.
    pub fn free(&self) {
        if self.finish_all().and(self.barrier("MPI_Win_free")).is_ok() {
            self.blocks.free(self.runtime);
            lock(&self.attached).free(self.runtime.node.arena());
        }
    }
}
