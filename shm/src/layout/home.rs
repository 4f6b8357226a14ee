//! A process's own segment, which all its peers map: a page with its doorbell, its signs of life, the directory of its
//! arena and those who wait for its memory; its table of rts_table; and for each lane a pool of rings and one of bulk buffers.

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
use crate::sync::ring::{MAX_SLOTS, SLOT};
use crate::sync::rts_table::RtsTable;
use crate::sync::waiters::Waiters;

/// How many long rings a lane has to lend.
pub const POOLED_RINGS: usize = 64;

const CLOSED: usize = APART;
const HEARTBEAT: usize = CLOSED + WORD;
const NUDGED: usize = HEARTBEAT + WORD;
const CORE: usize = CLOSED + APART;
const DIRECTORY: usize = CORE + APART;
/// The words of an arena share so many [`Waiters`], by a hash of their addresses.
const WAITER_LINES: usize = 32;
const WAITERS: usize = PAGE - WAITER_LINES * LINE;
const OFFERS: usize = PAGE;
const RINGS: usize = OFFERS + RtsTable::LEN * WORD;
const_assert!(doorbell::SIZE <= LINE && DIRECTORY + Directory::SIZE <= WAITERS);

#[derive(Clone)]
pub struct Home {
    region: Region,
    /// The slots of each pooled ring.
    pub slots: usize,
    pools_at: usize,
    pool_len: usize,
}

fn rings_len(slots: usize) -> usize {
    POOLED_RINGS * slots * SLOT
}

impl Home {
    pub fn create(lanes: usize, slots: usize, pool_len: usize) -> io::Result<(Self, PrivateFd)> {
        let (region, file) = Region::create(Self::len(lanes, slots, pool_len))?;
        let pools_at = Self::len(lanes, slots, 0);
        let home = Self { region, slots, pools_at, pool_len: pool_len.next_multiple_of(PAGE) };
        // The first touch puts the doorbell on the NUMA node of the one who polls it.
        home.beat();
        Ok((home, file))
    }

    pub(super) fn len(lanes: usize, slots: usize, pool_len: usize) -> usize {
        RINGS + lanes * (rings_len(slots) + pool_len.next_multiple_of(PAGE))
    }

    /// Maps a peer's segment, if it has the size of a home. Its pools of bulk buffers come apart, by lane.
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

    /// Whether a pooled ring is any longer than the one that each pair has.
    pub fn has_long_rings(&self) -> bool {
        self.slots > SHORT_RING
    }

    pub fn rings(&self, lane: Lane) -> Words {
        let len = rings_len(self.slots);
        self.region.part(RINGS + lane.index() * len, len).into_words()
    }

    /// Only the own home has its pools mapped with it.
    pub fn pool(&self, lane: Lane) -> Region {
        self.region.part(self.pools_at + lane.index() * self.pool_len, self.pool_len)
    }

    pub fn rts_table(&self) -> RtsTable {
        RtsTable(self.region.part(OFFERS, RINGS - OFFERS).into_words())
    }

    pub fn directory(&self) -> Directory {
        Directory(self.region.part(DIRECTORY, Directory::SIZE).into_words())
    }

    /// Those who wait for a change of the words at this address of the owner's, or of some others.
    pub fn waiters(&self, address: u64) -> Waiters<Words> {
        let hash =
            address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - WAITER_LINES.ilog2());
        Waiters(line(&self.region, WAITERS + hash as usize * LINE))
    }

    /// The core on which its owner last polled in vain, if it ever has.
    pub fn core(&self) -> Option<usize> {
        (line(&self.region, CORE).load(0, Relaxed) as usize).checked_sub(1)
    }

    pub fn set_core(&self, core: usize) {
        line(&self.region, CORE).store(0, core as u64 + 1, Relaxed);
    }

    pub fn mark_closed(&self) {
        line(&self.region, CLOSED).store(0, 1, Release);
    }

    pub fn is_closed(&self) -> bool {
        line(&self.region, CLOSED).load(0, Acquire) != 0
    }

    /// Shows that its owner lives.
    pub fn beat(&self) {
        line(&self.region, HEARTBEAT).fetch_add(0, 1, Relaxed);
    }

    pub fn beats(&self) -> u64 {
        line(&self.region, HEARTBEAT).load(0, Relaxed)
    }

    /// Sets whether a peer waits for its owner's service thread, and returns whether one did.
    pub fn replace_nudged(&self, is_nudged: bool) -> bool {
        line(&self.region, NUDGED).swap(0, is_nudged.into(), AcqRel) != 0
    }
}
