//! The layout of a home: a process's own segment, which all its peers map.
//!
//! The first page has the doorbell, the signs of life, the directory of the arena, and the bits of waiting processes.
//! The [`Presence`] and the [`RtsTable`] follow, then a pool of long rings for each lane, and last a pool of bulk buffers
//! for each lane.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use config::Lane;
use static_assertions::const_assert;

use super::units::{APART, PAGE, SHORT_RING, WORD, line};
use crate::arena::directory::Directory;
use crate::memory::Memory;
use crate::os::cache::LINE;
use crate::os::fork::PrivateFd;
use crate::os::growing::Growing;
use crate::os::memfd::{User, sealed_len};
use crate::os::region::{Region, Words};
use crate::sync::doorbell::{self, Doorbell};
use crate::sync::presence::{self, Presence};
use crate::sync::ring::{MAX_SLOTS, SLOT};
use crate::sync::rts_table::RtsTable;
use crate::sync::waiters::Waiters;

/// How many long rings each lane's sender can assign to busy streams.
pub const POOLED_RINGS: usize = 64;

// These are byte offsets in the home. The doorbell is at 0.
const CLOSED: usize = APART;
const HEARTBEAT: usize = CLOSED + WORD;
const NUDGED: usize = HEARTBEAT + WORD;
const CORE: usize = CLOSED + APART;
const DIRECTORY: usize = CORE + APART;
/// The number of [`Waiters`] in a home. Awaited words share them by a hash of their addresses, and a collision costs
/// only a needless wake-up.
const WAITER_LINES: usize = 32;
const WAITERS: usize = PAGE - WAITER_LINES * LINE;
const PRESENCE: usize = PAGE;
/// The offset in a home's file of its owner's [count of polls](Presence::polls).
pub const POLLS: usize = PRESENCE + presence::POLLS;
const RTS_TABLE: usize = PRESENCE + presence::SIZE;
const RINGS: usize = (RTS_TABLE + RtsTable::LEN * WORD).next_multiple_of(PAGE);
const_assert!(doorbell::SIZE <= LINE && DIRECTORY + Directory::SIZE <= WAITERS);

/// A mapping of this process's home or of a peer's.
#[derive(Clone)]
pub struct Home {
    region: Region,
    /// The slots of each long ring: the owner's parameter `ring_slots`.
    pub slots: usize,
    pools_at: usize,
    pool_len: usize,
}

fn rings_len(slots: usize) -> usize {
    POOLED_RINGS * slots * SLOT
}

impl Home {
    /// Creates this process's home, with `pool_len` bytes of bulk buffers for each lane. Also returns the descriptor to
    /// send to peers.
    pub fn create(lanes: usize, slots: usize, pool_len: usize) -> io::Result<(Self, PrivateFd)> {
        let (region, file) = Region::create(Self::len(lanes, slots, pool_len))?;
        let pools_at = Self::len(lanes, slots, 0);
        let home = Self { region, slots, pools_at, pool_len: pool_len.next_multiple_of(PAGE) };
        // This first touch puts the doorbell's page on the NUMA node of the owner, who polls it.
        home.beat();
        Ok((home, file))
    }

    pub(super) fn len(lanes: usize, slots: usize, pool_len: usize) -> usize {
        RINGS + lanes * (rings_len(slots) + pool_len.next_multiple_of(PAGE))
    }

    /// Maps a peer's home, or returns `None` if `slots` or the file's size is invalid. Each lane's bulk buffers are
    /// returned as a separate mapping, which grows only as far as it is read.
    pub fn map(
        file: impl AsFd,
        lanes: usize,
        slots: usize,
    ) -> io::Result<Option<(Self, Vec<Growing>)>> {
        if !slots.is_power_of_two() || slots > MAX_SLOTS {
            return Ok(None);
        }
        let pools_at = Self::len(lanes, slots, 0);
        let pools_len = sealed_len(&file)?.checked_sub(pools_at);
        let Some(pools_len) = pools_len.filter(|len| len.is_multiple_of(lanes * PAGE)) else {
            return Ok(None);
        };
        let (region, pool_len) =
            (Region::map_front(User::Transport, &file, pools_at)?, pools_len / lanes);
        let pools =
            (0..lanes).map(|lane| Growing::map(&file, pools_at + lane * pool_len, pool_len));
        Ok(Some((Self { region, slots, pools_at, pool_len }, pools.collect::<io::Result<_>>()?)))
    }

    pub fn doorbell(&self) -> Doorbell<Words> {
        Doorbell(line(&self.region, 0))
    }

    /// Whether the pooled rings are longer than a pair's short ring. If not, moving a stream would gain nothing.
    pub fn has_long_rings(&self) -> bool {
        self.slots > SHORT_RING
    }

    /// The memory of all [`POOLED_RINGS`] long rings of `lane`.
    pub fn rings(&self, lane: Lane) -> Words {
        let len = rings_len(self.slots);
        self.region.part(RINGS + lane.index() * len, len).into_words()
    }

    /// The bulk buffers of `lane`. Call this only on the own home, since [`Self::map`] maps a peer's pools separately.
    pub fn pool(&self, lane: Lane) -> Region {
        self.region.part(self.pools_at + lane.index() * self.pool_len, self.pool_len)
    }

    pub fn rts_table(&self) -> RtsTable {
        RtsTable(self.region.part(RTS_TABLE, RtsTable::LEN * WORD).into_words())
    }

    pub fn presence(&self) -> Presence<Words> {
        Presence(self.region.part(PRESENCE, presence::SIZE).into_words())
    }

    pub fn directory(&self) -> Directory {
        Directory(self.region.part(DIRECTORY, Directory::SIZE).into_words())
    }

    /// The processes that wait for a change at `address` in the owner's address space, or at another address with the
    /// same hash.
    pub fn waiters(&self, address: u64) -> Waiters<Words> {
        let hash =
            address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - WAITER_LINES.ilog2());
        Waiters(line(&self.region, WAITERS + hash as usize * LINE))
    }

    /// The core on which the owner last waited, or `None` if it has not waited yet. The word holds the core plus 1.
    pub fn core(&self) -> Option<usize> {
        (line(&self.region, CORE).load(0, Relaxed) as usize).checked_sub(1)
    }

    pub fn set_core(&self, core: usize) {
        line(&self.region, CORE).store(0, core as u64 + 1, Relaxed);
    }

    /// Marks the owner's exit as orderly, so that peers do not report it as a failure.
    pub fn mark_closed(&self) {
        line(&self.region, CLOSED).store(0, 1, Release);
    }

    pub fn is_closed(&self) -> bool {
        line(&self.region, CLOSED).load(0, Acquire) != 0
    }

    /// Raises the heartbeat count. Peers that see the count stand still check whether the owner has died.
    pub fn beat(&self) {
        line(&self.region, HEARTBEAT).fetch_add(0, 1, Relaxed);
    }

    pub fn beats(&self) -> u64 {
        line(&self.region, HEARTBEAT).load(0, Relaxed)
    }

    /// Sets the flag that says that a peer has nudged the owner's service thread, and returns its old value. Peers send
    /// no further datagram while it is set.
    pub fn replace_nudged(&self, is_nudged: bool) -> bool {
        line(&self.region, NUDGED).swap(0, is_nudged.into(), AcqRel) != 0
    }
}
