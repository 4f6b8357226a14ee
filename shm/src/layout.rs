//! Where things lie in the two kinds of segment. Change [`VERSION`] with anything that two processes
//! share: this file, the handshake, the records, and the messages that the layers above send.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};

use config::Settings;
use static_assertions::const_assert;

use crate::Lane;
use crate::os::cache::LINE;
use crate::os::fork::PrivateFd;
use crate::os::region::{Region, Words};
use crate::sync::Memory;
use crate::sync::claims::Claims;
use crate::sync::doorbell::{self, Doorbell, Watch, Watcher};
use crate::sync::outward::Outward;
use crate::sync::ring::{self, Consumer, Producer};

pub const VERSION: u32 = 2;

const PAGE: usize = 4096;
const WORD: usize = size_of::<u64>();
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
const APART: usize = 128;

/// The bytes of a node's home, of an inbox in shared memory, and of one over SCIF.
pub fn segment_sizes(settings: &Settings) -> [usize; 3] {
    let inbox = |pool_len: usize| {
        Inbox::len(settings.ring_slots, pool_len.next_multiple_of(PAGE))
            .expect("the settings are in range")
    };
    [Home::len(settings.bulk_size), inbox(0), inbox(settings.scif_bulk_size)]
}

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
    pub fn create(pool_len: usize) -> io::Result<(Self, PrivateFd)> {
        Region::create(Self::len(pool_len)).map(|(region, file)| (Self(region), file))
    }

    fn len(pool_len: usize) -> usize {
        PAGE + Lane::ALL.len() * pool_len.next_multiple_of(PAGE)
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

/// What one peer writes for the owner to read: credits and watches for the rings that go the other way,
/// the counter for that peer's shared transfers, its notice, and its three rings. Over SCIF, where the
/// owner cannot read the peer's home, it also has the mark of an orderly close and a pool for each lane.
#[derive(Clone)]
pub struct Inbox {
    region: Region,
    slots: usize,
}

const CREDITS: usize = 0;
const WATCHES: usize = CREDITS + Lane::ALL.len() * APART;
const FAREWELL: usize = WATCHES + LINE;
const CLAIMS: usize = WATCHES + APART;
const NOTICE: usize = CLAIMS + APART;
const RINGS: usize = NOTICE + APART;

/// Where the pools start.
fn end_of_rings(slots: usize) -> usize {
    (RINGS + Lane::ALL.len() * slots * ring::SLOT).next_multiple_of(PAGE)
}

impl Inbox {
    pub fn create(slots: usize, pool_len: usize) -> io::Result<(Self, PrivateFd)> {
        let len =
            Self::len(slots, pool_len.next_multiple_of(PAGE)).ok_or(io::ErrorKind::InvalidInput)?;
        Region::create(len).map(|(region, file)| (Self { region, slots }, file))
    }

    /// The size of an inbox, if there can be one of this shape.
    pub fn len(slots: usize, pool_len: usize) -> Option<usize> {
        let fits = slots <= ring::MAX_SLOTS && pool_len <= u32::MAX as usize;
        (fits && slots.is_power_of_two() && pool_len.is_multiple_of(PAGE))
            .then(|| end_of_rings(slots) + Lane::ALL.len() * pool_len)
    }

    /// The slots of a ring, and the bytes of a pool.
    pub fn shape(&self) -> (usize, usize) {
        (self.slots, (self.region.len() - end_of_rings(self.slots)) / Lane::ALL.len())
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn pool(&self, lane: Lane) -> Region {
        let (slots, len) = self.shape();
        self.region.part(end_of_rings(slots) + lane as usize * len, len)
    }

    fn ring(&self, lane: Lane) -> Words {
        let len = self.slots * ring::SLOT;
        self.region.part(RINGS + lane as usize * len, len).into_words()
    }

    fn credit(&self, lane: Lane) -> Words {
        line(&self.region, CREDITS + lane as usize * APART)
    }

    /// The reading end of a ring in this inbox, whose writer owns `writers`.
    pub fn consumer(&self, lane: Lane, writers: &Outbox) -> Consumer<Words> {
        Consumer::new(self.ring(lane), self.slots, writers.outward(|inbox| inbox.credit(lane)))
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

    pub fn has_farewell(&self) -> bool {
        line(&self.region, FAREWELL).load(0, Acquire) != 0
    }
}

/// A peer's inbox for us. If it lies across a bus, this gives out nothing to read it with.
#[derive(Clone)]
pub struct Outbox {
    inbox: Inbox,
    is_across: bool,
}

impl Outbox {
    /// Accepts a segment in shared memory, if it has the size of an inbox with that many slots.
    pub fn nearby(region: Region, slots: usize) -> Option<Self> {
        (Inbox::len(slots, 0) == Some(region.len()))
            .then_some(Self { inbox: Inbox { region, slots }, is_across: false })
    }

    /// For a mapping whose size came from [`Inbox::len`].
    pub fn across(region: Region, slots: usize) -> Self {
        Self { inbox: Inbox { region, slots }, is_across: true }
    }

    fn outward(&self, part: impl FnOnce(&Inbox) -> Words) -> Outward<Words> {
        Outward::new(part(&self.inbox), self.is_across)
    }

    /// The inbox, if it can be read too.
    pub fn shared(&self) -> Option<&Inbox> {
        (!self.is_across).then_some(&self.inbox)
    }

    /// The writing end of one of its rings, for the process that owns `writers`.
    pub fn producer(&self, lane: Lane, writers: &Inbox) -> Producer<Words> {
        Producer::new(
            self.outward(|inbox| inbox.ring(lane)),
            self.inbox.slots,
            writers.credit(lane),
        )
    }

    pub fn watcher(&self, lane: Lane) -> Watcher<Words> {
        Watcher(self.outward(|inbox| inbox.watch(lane).0))
    }

    /// The bulk buffers to be filled for the peer, if the pair has its own.
    pub fn pool(&self, lane: Lane) -> Option<Region> {
        self.is_across.then(|| self.inbox.pool(lane))
    }

    pub fn bid_farewell(&self) {
        self.outward(|inbox| line(&inbox.region, FAREWELL)).publish(0, 1);
    }
}
