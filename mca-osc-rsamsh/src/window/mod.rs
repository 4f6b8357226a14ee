//! A window: its members, and its beginning and end.

mod access;
mod dynamic;
mod fallback;
mod reach;
mod synchronisation;
mod waiting;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use opal::process::Name;
use runtime::Runtime;
use shm::{PeerId, Region, lock};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::control::Control;
use crate::epochs::Epochs;
use crate::error::{Error, Result};
use crate::regions::Attached;
use crate::shipping::Shipping;
pub use access::Target;
use reach::Reach;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
}

/// What each member tells the others. The addresses are its own.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Card {
    /// That of its control block, or 0 if it cannot take part.
    pub control: u64,
    pub base: u64,
    pub size: usize,
    pub unit: isize,
}

struct Member {
    name: Name,
    peer: PeerId,
    card: Card,
    reach: OnceLock<Reach>,
    /// An operation has been shipped to it, at any time.
    is_shipped_to: AtomicBool,
}

/// What a rank takes from its arena for a window.
pub struct Blocks {
    pub control: Region,
    pub memory: Option<Region>,
}

impl Blocks {
    /// Both are zeros, as the stock components' are. `memory` is a length and an alignment.
    pub fn allocate(
        runtime: &Runtime,
        ranks: usize,
        memory: Option<[usize; 2]>,
    ) -> std::result::Result<Self, shm::Error> {
        let allocate = |[len, alignment]: [usize; 2]| {
            runtime.node.arena().allocate(len, alignment).inspect(Region::clear)
        };
        let mut blocks = Self { control: allocate([Control::len(ranks), 1])?, memory: None };
        blocks.memory = memory.map(allocate).transpose().inspect_err(|_| blocks.free(runtime))?;
        Ok(blocks)
    }

    pub fn free(&self, runtime: &Runtime) {
        self.memory
            .iter()
            .chain([&self.control])
            .for_each(|block| runtime.node.arena().free(block.address(0)));
    }
}

pub struct Window {
    runtime: &'static Runtime,
    shipping: &'static Shipping,
    members: Box<[Member]>,
    epochs: Epochs,
    flavor: Flavor,
    rank: usize,
    control: Control,
    blocks: Blocks,
    /// How many barriers this rank has entered.
    barriers: AtomicU64,
    /// Calls that a program may spin on. Threads may miscount.
    polls: AtomicU32,
    ranks_by_name: OnceLock<HashMap<Name, usize>>,
    attached: Mutex<Attached>,
}

impl Window {
    /// Each card must be what that member has given for this window.
    pub fn new(
        (runtime, shipping): (&'static Runtime, &'static Shipping),
        flavor: Flavor,
        blocks: Blocks,
        members: impl Iterator<Item = ((Name, PeerId), Card)>,
    ) -> Self {
        let member = |((name, peer), card)| Member {
            name,
            peer,
            card,
            reach: OnceLock::new(),
            is_shipped_to: false.into(),
        };
        let members: Box<[_]> = members.map(member).collect();
        let (barriers, polls, ranks_by_name, attached) = Default::default();
        Self {
            runtime,
            shipping,
            epochs: Epochs::new(runtime.threading, members.len(), flavor == Flavor::Allocate),
            flavor,
            rank: members
                .iter()
                .position(|member| member.peer == PeerId::OWN)
                .expect("it is a member"),
            control: Control::new(blocks.control.clone(), members.len()),
            members,
            blocks,
            barriers,
            polls,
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

    /// Where the memory of a rank, or else of the first that has any, is mapped; its size, or 0; and its unit.
    pub fn query(&self, rank: Option<usize>) -> Result<(*mut u8, usize, isize)> {
        Error::Flavor.unless(self.flavor != Flavor::Dynamic)?;
        let rank = rank
            .or_else(|| self.members.iter().position(|member| member.card.size > 0))
            .unwrap_or(0);
        let (Card { size, unit, .. }, memory) =
            (self.members.get(rank).ok_or(Error::Rank)?.card, &self.reach(rank)?.memory);
        Ok(memory
            .mapped(0, size)
            .map_or((std::ptr::null_mut(), 0, unit), |cells| (cells.as_ptr(), size, unit)))
    }

    /// Waits for all members, as they may still use this one. After a death nobody knows when they stop, so the
    /// memory is then not used again.
    pub fn free(&self) {
        if self.finish_all().and(self.barrier()).is_ok() {
            self.blocks.free(self.runtime);
            lock(&self.attached).replace_table(self.runtime.node.arena(), None);
        }
    }
}
