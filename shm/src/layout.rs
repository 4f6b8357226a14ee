//! Where things lie in the two kinds of segment. Change [`VERSION`] with anything that two processes
//! share: this file, the handshake, the records, and the messages that the layers above send.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Release};

use static_assertions::const_assert;

use crate::Lane;
use crate::os::cache::LINE;
use crate::os::region::{Region, Words};
use crate::sync::Memory;
use crate::sync::claims::Claims;
use crate::sync::doorbell::{self, Doorbell, Watch};
use crate::sync::ring::{self, Consumer, Producer};

pub const VERSION: u32 = 2;

const PAGE: usize = 4096;
const WORD: usize = size_of::<u64>();
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
const APART: usize = 128;

fn line(region: &Region, at: usize) -> Words {
    region.part(at, LINE).into_words()
}

/// A process's own segment, which all its peers map: a page with its doorbell and the mark that it
/// closed in order, and then a pool of bulk buffers for each lane.
#[derive(Clone)]
pub struct Home(Region);

const CLOSED: usize = APART;
const_assert!(doorbell::SIZE <= LINE);

impl Home {
    pub fn create(pool_len: usize) -> io::Result<(Self, OwnedFd)> {
        let len = PAGE + Lane::ALL.len() * pool_len.next_multiple_of(PAGE);
        Region::create(len).map(|(region, file)| (Self(region), file))
    }

    /// Accepts a peer's segment, if it has the size of a home.
    pub fn new(region: Region) -> Option<Self> {
        let pools = region.len().checked_sub(PAGE)?;
        pools.is_multiple_of(Lane::ALL.len() * PAGE).then_some(Self(region))
    }

    pub fn doorbell(&self) -> Doorbell<Words> {
        Doorbell(line(&self.0, 0))
    }

    pub fn pool(&self, lane: Lane) -> Region {
        let len = (self.0.len() - PAGE) / Lane::ALL.len();
        self.0.part(PAGE + lane as usize * len, len)
    }

    pub fn mark_closed(&self) {
        line(&self.0, CLOSED).store(0, 1, Release);
    }

    pub fn is_closed(&self) -> bool {
        line(&self.0, CLOSED).load(0, Acquire) != 0
    }
}

/// What one peer writes for the owner to read: credits and watches for the rings that go the other
/// way, the counter for that peer's shared transfers, its notice, and its three rings.
#[derive(Clone)]
pub struct Inbox {
    region: Region,
    slots: usize,
}

const CREDITS: usize = 0;
const WATCHES: usize = CREDITS + Lane::ALL.len() * APART;
const CLAIMS: usize = WATCHES + APART;
const NOTICE: usize = CLAIMS + APART;
const RINGS: usize = NOTICE + APART;

impl Inbox {
    pub fn create(slots: usize) -> io::Result<(Self, OwnedFd)> {
        Region::create(Self::len(slots)).map(|(region, file)| (Self { region, slots }, file))
    }

    /// Accepts a peer's segment, if it has the size of an inbox.
    pub fn new(region: Region) -> Option<Self> {
        let slots = region.len().checked_sub(RINGS)? / (Lane::ALL.len() * ring::SLOT);
        (slots.is_power_of_two() && slots <= ring::MAX_SLOTS && region.len() == Self::len(slots))
            .then_some(Self { region, slots })
    }

    fn len(slots: usize) -> usize {
        RINGS + Lane::ALL.len() * slots * ring::SLOT
    }

    fn ring(&self, lane: Lane) -> Words {
        let len = self.slots * ring::SLOT;
        self.region.part(RINGS + lane as usize * len, len).into_words()
    }

    fn credit(&self, lane: Lane) -> Words {
        line(&self.region, CREDITS + lane as usize * APART)
    }

    /// The writing end of a ring in this inbox, for the process that owns `writers`.
    pub fn producer(&self, lane: Lane, writers: &Self) -> Producer<Words> {
        Producer::new(self.ring(lane), self.slots, writers.credit(lane))
    }

    /// The reading end of a ring in this inbox, whose writer owns `writers`.
    pub fn consumer(&self, lane: Lane, writers: &Self) -> Consumer<Words> {
        Consumer::new(self.ring(lane), self.slots, writers.credit(lane))
    }

    /// Whether the peer polls the ring that this inbox's owner writes.
    pub fn watch(&self, lane: Lane) -> Watch<Words> {
        Watch(line(&self.region, WATCHES + lane as usize * WORD))
    }

    pub fn notice(&self) -> Words {
        line(&self.region, NOTICE)
    }

    pub fn claims(&self) -> Claims<Words> {
        Claims(line(&self.region, CLAIMS))
    }
}
