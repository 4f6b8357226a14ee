//! A process's own segment, which all its peers map: a page with its doorbell, its signs of life and the directory
//! of its arena; its table of offers; and for each lane a pool of rings and one of bulk buffers.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use static_assertions::const_assert;

use super::{APART, PAGE, SHORT_RING, WORD, line};
use crate::arena::directory::Directory;
use crate::id::Lane;
use crate::os::cache::LINE;
use crate::os::fork::PrivateFd;
use crate::os::region::{Region, Words};
use crate::sync::Memory;
use crate::sync::doorbell::{self, Doorbell};
use crate::sync::offers::Offers;
use crate::sync::ring::{MAX_SLOTS, SLOT};

/// How many long rings a lane has to lend.
pub const POOLED_RINGS: usize = 64;

const CLOSED: usize = APART;
const HEARTBEAT: usize = CLOSED + WORD;
const NUDGED: usize = HEARTBEAT + WORD;
const DIRECTORY: usize = CLOSED + APART;
const OFFERS: usize = PAGE;
const RINGS: usize = OFFERS + Offers::LEN * WORD;
const_assert!(doorbell::SIZE <= LINE && DIRECTORY + Directory::SIZE <= OFFERS);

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
        let home = Self::new(region, lanes, slots).expect("it has the size of a home");
        // The first touch puts the doorbell on the NUMA node of the one who polls it.
        home.beat();
        Ok((home, file))
    }

    pub(super) fn len(lanes: usize, slots: usize, pool_len: usize) -> usize {
        RINGS + lanes * (rings_len(slots) + pool_len.next_multiple_of(PAGE))
    }

    /// Accepts a peer's segment, if it has the size of a home.
    pub fn new(region: Region, lanes: usize, slots: usize) -> Option<Self> {
        (slots.is_power_of_two() && slots <= MAX_SLOTS).then_some(())?;
        let pools_at = Self::len(lanes, slots, 0);
        let pools = region.len().checked_sub(pools_at)?;
        let pool_len = pools / lanes;
        pools.is_multiple_of(lanes * PAGE).then_some(Self { region, slots, pools_at, pool_len })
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

    pub fn pool(&self, lane: Lane) -> Region {
        self.region.part(self.pools_at + lane.index() * self.pool_len, self.pool_len)
    }

    pub fn offers(&self) -> Offers {
        Offers(self.region.part(OFFERS, RINGS - OFFERS).into_words())
    }

    pub fn directory(&self) -> Directory {
        Directory(self.region.part(DIRECTORY, Directory::SIZE).into_words())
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
