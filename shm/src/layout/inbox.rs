//! What a process keeps for one peer. The peer writes there for the owner to read: its flags, its notice, the counter
//! for its shared transfers, and the credits for the owner's streams. There is also a ring for each lane.
//!
//! In shared memory, the rings are short and the owner writes them, so that all of a stream lies with its writer.
//! Many inboxes share a segment, with like parts side by side, so a lane that is not used takes no memory.
//! Over SCIF, where the peer cannot read ours, the peer writes the rings, and each inbox is a segment with pools.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use config::Lane;

use super::shape::Shape;
use super::units::{APART, WORD, line};
use crate::memory::Memory;
use crate::os::fork::PrivateFd;
use crate::os::region::{Region, Words};
use crate::sync::claims::Claims;
use crate::sync::doorbell::{Watch, Watcher};
use crate::sync::ring::{self, Consumer, Producer};
use crate::sync::waiters::{Seat, Waiters};
use crate::sync::write_only::WriteOnly;

/// The words that seldom change: two for the pair, and then three for each lane.
#[derive(Clone, Copy)]
enum Flag {
    Linked,
    Farewell,
    Watch(Lane),
    Backpressure(Lane),
    Stall(Lane),
}

impl Flag {
    fn index(self) -> usize {
        match self {
            Self::Linked => 0,
            Self::Farewell => 1,
            Self::Watch(lane) => 2 + 3 * lane.index(),
            Self::Backpressure(lane) => 3 + 3 * lane.index(),
            Self::Stall(lane) => 4 + 3 * lane.index(),
        }
    }
}

/// Hands out the places of one segment after another. None is used twice, since a peer that has been given up may
/// still write to its own. A segment goes with the last of its inboxes.
#[derive(Default)]
pub struct Inboxes(Option<(Inbox, Arc<PrivateFd>)>);

impl Inboxes {
    /// An inbox, and the descriptor of its segment. All must have one shape.
    pub fn take(&mut self, shape: Shape) -> io::Result<(Inbox, Arc<PrivateFd>)> {
        let (inbox, file) = self.0.take().map_or_else(|| Inbox::create(shape), Ok)?;
        let next = Inbox { place: inbox.place + 1, ..inbox.clone() };
        self.0 = (next.place < shape.places).then(|| (next, Arc::clone(&file)));
        Ok((inbox, file))
    }
}

#[derive(Clone)]
pub struct Inbox {
    region: Region,
    pub shape: Shape,
    pub place: usize,
}

impl Inbox {
    /// The seat of a stream's writer in [`Self::stall`].
    pub const WRITER: Seat = Seat::of(0);

    /// The first of a new segment.
    pub fn create(shape: Shape) -> io::Result<(Self, Arc<PrivateFd>)> {
        let len = shape.len().ok_or(io::ErrorKind::InvalidInput)?;
        Region::create(len).map(|(region, file)| (Self { region, shape, place: 0 }, file.into()))
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn pool(&self, lane: Lane) -> Region {
        let [start, end] = [0, 1].map(|next| self.shape.pool_at(lane.index() + next));
        self.region.part(start, end - start)
    }

    fn flag(&self, flag: Flag) -> Words {
        line(&self.region, self.place * self.shape.flags_len() + flag.index() * WORD)
    }

    fn lane_at(&self, lane: Lane) -> usize {
        self.shape.lane_at(lane.index()) + self.place * self.shape.lane_len()
    }

    fn credit(&self, lane: Lane) -> Words {
        line(&self.region, self.lane_at(lane))
    }

    fn ring(&self, lane: Lane) -> Words {
        self.region.part(self.lane_at(lane) + APART, self.shape.slots * ring::SLOT).into_words()
    }

    fn transfer_word(&self, index: usize) -> Words {
        line(&self.region, self.shape.lane_at(self.shape.lanes) + (2 * self.place + index) * APART)
    }

    /// The ring in which the owner's stream to the peer starts, and how many slots that has.
    pub fn first_ring(&self, lane: Lane, peers: &Outbox) -> (WriteOnly<Words>, usize) {
        let holder = if peers.is_across { &peers.inbox } else { self };
        (WriteOnly::new(holder.ring(lane), peers.is_across), holder.shape.slots)
    }

    /// The writing end of that stream.
    pub fn producer(&self, lane: Lane, peers: &Outbox) -> Producer<Words> {
        let (ring, slots) = self.first_ring(lane, peers);
        Producer::new(ring, slots, self.credit(lane))
    }

    /// The reading end of the stream from the peer, which may have a `pool` of rings.
    pub fn consumer(&self, lane: Lane, peers: &Outbox, pool: Option<Words>) -> Consumer<Words> {
        let holder = peers.shared().unwrap_or(self);
        let memories = [holder.ring(lane), pool.unwrap_or_else(|| holder.ring(lane))];
        Consumer::new(memories, holder.shape.slots, peers.write_only(|inbox| inbox.credit(lane)))
    }

    /// Whether the peer polls the owner's stream.
    pub fn watch(&self, lane: Lane) -> Watch<Words> {
        Watch(self.flag(Flag::Watch(lane)))
    }

    /// What the peer asks of the writer of that stream.
    pub fn backpressure(&self, lane: Lane) -> Words {
        self.flag(Flag::Backpressure(lane))
    }

    /// Where the peer asks to be woken by the next credit. Only [`Self::WRITER`] sits there, so one word will do.
    pub fn stall(&self, lane: Lane) -> Waiters<Words> {
        Waiters(self.flag(Flag::Stall(lane)))
    }

    pub fn claims(&self) -> Claims<Words> {
        Claims(self.transfer_word(0))
    }

    pub fn notice(&self) -> Words {
        self.transfer_word(1)
    }

    /// Has the owner be the first to touch the flags, which puts them on its NUMA node.
    pub fn touch(&self) {
        self.flag(Flag::Linked).store(0, 0, Relaxed);
    }

    /// Whether the peer has finished its side of the handshake.
    pub fn is_linked(&self) -> bool {
        self.flag(Flag::Linked).load(0, Acquire) != 0
    }

    /// Whether a peer whose home cannot be read has closed in order.
    pub fn has_farewell(&self) -> bool {
        self.flag(Flag::Farewell).load(0, Acquire) != 0
    }
}

/// A peer's inbox for us. If it lies across a bus, this gives out nothing to read it with.
#[derive(Clone)]
pub struct Outbox {
    inbox: Inbox,
    is_across: bool,
}

impl Outbox {
    /// Accepts a segment, if it has the size for that shape, and such a place.
    pub fn new(region: Region, shape: Shape, place: usize, is_across: bool) -> Option<Self> {
        (shape.len() == Some(region.len()) && place < shape.places)
            .then_some(Self { inbox: Inbox { region, shape, place }, is_across })
    }

    /// For a peer in this process.
    pub fn of(inbox: Inbox) -> Self {
        Self { inbox, is_across: false }
    }

    fn write_only(&self, part: impl FnOnce(&Inbox) -> Words) -> WriteOnly<Words> {
        WriteOnly::new(part(&self.inbox), self.is_across)
    }

    fn flag(&self, flag: Flag) -> WriteOnly<Words> {
        self.write_only(|inbox| inbox.flag(flag))
    }

    /// The inbox, if it can be read too.
    pub fn shared(&self) -> Option<&Inbox> {
        (!self.is_across).then_some(&self.inbox)
    }

    pub fn watcher(&self, lane: Lane) -> Watcher<Words> {
        Watcher(self.flag(Flag::Watch(lane)))
    }

    pub fn set_backpressure(&self, lane: Lane, level: u64) {
        self.flag(Flag::Backpressure(lane)).publish(0, level);
    }

    /// The bulk buffers to be filled for the peer, if the pair has its own.
    pub fn pool(&self, lane: Lane) -> Option<Region> {
        self.is_across.then(|| self.inbox.pool(lane))
    }

    /// If both sides do this and then look at their own inbox, at least one sees the other's mark.
    pub fn mark_linked(&self) {
        let flag = self.flag(Flag::Linked);
        flag.publish(0, 1);
        flag.fence();
    }

    pub fn bid_farewell(&self) {
        self.flag(Flag::Farewell).publish(0, 1);
    }
}
