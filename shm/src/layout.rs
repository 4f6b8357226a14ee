//! Where things lie in a home and in an inbox. Change [`VERSION`] with anything that two processes
//! share: this file, the handshake, the records, and the messages that the layers above send.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};

use config::Settings;
use static_assertions::const_assert;

use crate::arena::directory::Directory;
use crate::id::Lane;
use crate::os::cache::LINE;
use crate::os::fork::PrivateFd;
use crate::os::region::{Region, Words};
use crate::sync::Memory;
use crate::sync::claims::Claims;
use crate::sync::doorbell::{self, Doorbell, Watch, Watcher};
use crate::sync::offers::Offers;
use crate::sync::ring::{self, Consumer, Producer};
use crate::sync::write_only::WriteOnly;

pub const VERSION: u32 = 5;

const PAGE: usize = 4096;
const WORD: usize = size_of::<u64>();
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
const APART: usize = 128;

/// The bytes of a node's home, of an inbox in shared memory, and of one over SCIF.
pub fn segment_sizes(settings: &Settings, lanes: usize) -> [usize; 3] {
    let inbox = |pool_len| {
        Shape::new(settings.ring_slots, lanes, pool_len).len().expect("the settings are in range")
    };
    [Home::len(lanes, settings.bulk_size), inbox(0), inbox(settings.scif_bulk_size)]
}

fn line(region: &Region, at: usize) -> Words {
    region.part(at, LINE).into_words()
}

/// A process's own segment, which all its peers map: a page with its doorbell, the mark that it closed in
/// order and the directory of its arena; its table of offers, and then a pool of bulk buffers for each lane.
#[derive(Clone)]
pub struct Home {
    region: Region,
    pool_len: usize,
}

const CLOSED: usize = APART;
const DIRECTORY: usize = CLOSED + APART;
const OFFERS: usize = PAGE;
const POOLS: usize = OFFERS + Offers::LEN * WORD;
const_assert!(doorbell::SIZE <= LINE && DIRECTORY + Directory::SIZE <= OFFERS);

impl Home {
    pub fn create(lanes: usize, pool_len: usize) -> io::Result<(Self, PrivateFd)> {
        let (region, file) = Region::create(Self::len(lanes, pool_len))?;
        Ok((Self::new(region, lanes).expect("it has the size of a home"), file))
    }

    fn len(lanes: usize, pool_len: usize) -> usize {
        POOLS + lanes * pool_len.next_multiple_of(PAGE)
    }

    /// Accepts a peer's segment, if it has the size of a home.
    pub fn new(region: Region, lanes: usize) -> Option<Self> {
        let pools = region.len().checked_sub(POOLS)?;
        pools.is_multiple_of(lanes * PAGE).then_some(Self { region, pool_len: pools / lanes })
    }

    pub fn doorbell(&self) -> Doorbell<Words> {
        Doorbell(line(&self.region, 0))
    }

    pub fn pool(&self, lane: Lane) -> Region {
        self.region.part(POOLS + lane.index() * self.pool_len, self.pool_len)
    }

    pub fn offers(&self) -> Offers {
        Offers(self.region.part(OFFERS, POOLS - OFFERS).into_words())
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
}

/// What one peer writes for the owner to read: credits, watches and backpressure for the rings that go the other way,
/// the counter for that peer's shared transfers, its notice, and a ring for each lane. Over SCIF, where the
/// owner cannot read the peer's home, it also has the mark of an orderly close, and pools.
#[derive(Clone)]
pub struct Inbox {
    region: Region,
    pub shape: Shape,
}

const WATCHES: usize = 0;
const FAREWELL: usize = WATCHES + LINE;
const BACKPRESSURE: usize = FAREWELL + WORD;
const CLAIMS: usize = WATCHES + APART;
const NOTICE: usize = CLAIMS + APART;
const CREDITS: usize = NOTICE + APART;

/// Pools across a bus are pinned, so only this many lanes have one: the last. Others send there slot by slot.
const POOLED_ACROSS: usize = 3;

/// The dimensions of an inbox.
#[derive(Clone, Copy)]
pub struct Shape {
    pub slots: usize,
    pub lanes: usize,
    pub pool_len: usize,
}

impl Shape {
    pub fn new(slots: usize, lanes: usize, pool_len: usize) -> Self {
        Self { slots, lanes, pool_len: pool_len.next_multiple_of(PAGE) }
    }

    /// The size of an inbox, if there can be one of this shape.
    pub fn len(self) -> Option<usize> {
        let fits = self.slots <= ring::MAX_SLOTS && self.pool_len <= u32::MAX as usize;
        (fits && self.slots.is_power_of_two() && self.pool_len.is_multiple_of(PAGE))
            .then(|| self.pool_at(self.lanes))
    }

    /// The first ring shares a page with the credits. The others start on one, so as to touch the fewest.
    fn ring_at(self, lane: usize) -> usize {
        let (first, len) = (CREDITS + self.lanes * APART, self.slots * ring::SLOT);
        let later =
            |before| (first + len).next_multiple_of(PAGE) + before * len.next_multiple_of(PAGE);
        lane.checked_sub(1).map_or(first, later)
    }

    fn pool_at(self, lane: usize) -> usize {
        let unpooled = self.lanes.saturating_sub(POOLED_ACROSS);
        self.ring_at(self.lanes) + lane.saturating_sub(unpooled) * self.pool_len
    }
}

impl Inbox {
    pub fn create(shape: Shape) -> io::Result<(Self, PrivateFd)> {
        let len = shape.len().ok_or(io::ErrorKind::InvalidInput)?;
        Region::create(len).map(|(region, file)| (Self { region, shape }, file))
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn pool(&self, lane: Lane) -> Region {
        let [start, end] = [0, 1].map(|next| self.shape.pool_at(lane.index() + next));
        self.region.part(start, end - start)
    }

    fn ring(&self, lane: Lane) -> Words {
        self.region
            .part(self.shape.ring_at(lane.index()), self.shape.slots * ring::SLOT)
            .into_words()
    }

    fn credit(&self, lane: Lane) -> Words {
        line(&self.region, CREDITS + lane.index() * APART)
    }

    /// The reading end of a ring in this inbox, whose writer owns `writers`.
    pub fn consumer(&self, lane: Lane, writers: &Outbox) -> Consumer<Words> {
        Consumer::new(
            self.ring(lane),
            self.shape.slots,
            writers.write_only(|inbox| inbox.credit(lane)),
        )
    }

    /// Whether the peer polls the ring that this inbox's owner writes.
    pub fn watch(&self, lane: Lane) -> Watch<Words> {
        Watch(line(&self.region, WATCHES + lane.index() * WORD))
    }

    /// What the peer asks of the one that writes that ring.
    pub fn backpressure(&self, lane: Lane) -> Words {
        line(&self.region, BACKPRESSURE + lane.index() * WORD)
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
    /// Accepts a segment, if it has the size of an inbox of that shape.
    pub fn new(region: Region, shape: Shape, is_across: bool) -> Option<Self> {
        (shape.len() == Some(region.len()))
            .then_some(Self { inbox: Inbox { region, shape }, is_across })
    }

    fn write_only(&self, part: impl FnOnce(&Inbox) -> Words) -> WriteOnly<Words> {
        WriteOnly::new(part(&self.inbox), self.is_across)
    }

    /// The inbox, if it can be read too.
    pub fn shared(&self) -> Option<&Inbox> {
        (!self.is_across).then_some(&self.inbox)
    }

    /// The writing end of one of its rings, for the process that owns `writers`.
    pub fn producer(&self, lane: Lane, writers: &Inbox) -> Producer<Words> {
        Producer::new(
            self.write_only(|inbox| inbox.ring(lane)),
            self.inbox.shape.slots,
            writers.credit(lane),
        )
    }

    pub fn watcher(&self, lane: Lane) -> Watcher<Words> {
        Watcher(self.write_only(|inbox| inbox.watch(lane).0))
    }

    pub fn set_backpressure(&self, lane: Lane, level: u64) {
        self.write_only(|inbox| inbox.backpressure(lane)).publish(0, level);
    }

    /// The bulk buffers to be filled for the peer, if the pair has its own.
    pub fn pool(&self, lane: Lane) -> Option<Region> {
        self.is_across.then(|| self.inbox.pool(lane))
    }

    pub fn bid_farewell(&self) {
        self.write_only(|inbox| line(&inbox.region, FAREWELL)).publish(0, 1);
    }
}
