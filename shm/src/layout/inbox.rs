//! The layout of an inbox: the shared memory that a process, its owner, keeps for one peer.
//!
//! The peer writes there for the owner to read: flags, the credits for the owner's streams, the tuner's notice, and the
//! claim counter for the peer's split transfers. An inbox also has a ring for each lane.
//!
//! In shared memory, the rings are short and the owner writes them, so that all of a stream lies with its writer. Many
//! inboxes share a segment, with the parts of each lane side by side, so an unused lane takes no memory. Over SCIF, a
//! process must not read remote memory, so the peer writes the rings, and each inbox is a segment with its own bulk
//! buffers.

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

/// The words of an inbox that seldom change, and so can share cache lines: three for the pair, and four for each lane.
#[derive(Clone, Copy)]
enum Flag {
    Linked,
    Farewell,
    Offer,
    Watch(Lane),
    Backpressure(Lane),
    Stall(Lane),
    HoldOff(Lane),
}

impl Flag {
    fn index(self) -> usize {
        match self {
            Self::Linked => 0,
            Self::Farewell => 1,
            Self::Offer => 2,
            Self::Watch(lane) => 3 + 4 * lane.index(),
            Self::Backpressure(lane) => 4 + 4 * lane.index(),
            Self::Stall(lane) => 5 + 4 * lane.index(),
            Self::HoldOff(lane) => 6 + 4 * lane.index(),
        }
    }
}

/// The allocator of inboxes in shared memory, which fills one segment after another. No place is used twice, since a
/// disconnected peer may still write to its inbox. A segment is unmapped with the last of its inboxes.
#[derive(Default)]
pub struct Inboxes(Option<(Inbox, Arc<PrivateFd>)>);

impl Inboxes {
    /// Allocates an inbox, and returns it with its segment's descriptor for the peer. Every call must give the same
    /// `shape`.
    pub fn take(&mut self, shape: Shape) -> io::Result<(Inbox, Arc<PrivateFd>)> {
        let (inbox, file) = self.0.take().map_or_else(|| Inbox::create(shape), Ok)?;
        let next = Inbox { place: inbox.place + 1, ..inbox.clone() };
        self.0 = (next.place < shape.places).then(|| (next, Arc::clone(&file)));
        Ok((inbox, file))
    }
}

/// One inbox: number `place` in the segment `region`.
#[derive(Clone)]
pub struct Inbox {
    region: Region,
    pub shape: Shape,
    pub place: usize,
}

impl Inbox {
    /// The seat that a stream's writer takes in [`Self::stall`]. It is the only waiter there, so the seat is fixed.
    pub const WRITER: Seat = Seat::of(0);

    /// Creates a segment of `shape`, and returns its first inbox and its descriptor.
    pub fn create(shape: Shape) -> io::Result<(Self, Arc<PrivateFd>)> {
        let len = shape.len().ok_or(io::ErrorKind::InvalidInput)?;
        Region::create(len).map(|(region, file)| (Self { region, shape, place: 0 }, file.into()))
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    /// The bulk buffers that a SCIF peer fills for the owner on `lane`. In shared memory the region is empty.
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

    /// The claim counter (`index` 0) or the notice (`index` 1), each on cache lines of its own.
    fn transfer_word(&self, index: usize) -> Words {
        line(&self.region, self.shape.lane_at(self.shape.lanes) + (2 * self.place + index) * APART)
    }

    /// The ring in which the owner's stream to the peer starts, and its number of slots. It lies in this inbox in
    /// shared memory, and in the peer's inbox over SCIF.
    pub fn first_ring(&self, lane: Lane, outbox: &Outbox) -> (WriteOnly<Words>, usize) {
        let holder = if outbox.is_across { &outbox.inbox } else { self };
        (WriteOnly::new(holder.ring(lane), outbox.is_across), holder.shape.slots)
    }

    /// The writing end of the owner's stream to the peer on `lane`. Its credit lies in this inbox, where the owner can
    /// read it.
    pub fn producer(&self, lane: Lane, outbox: &Outbox) -> Producer<Words> {
        let (ring, slots) = self.first_ring(lane, outbox);
        Producer::new(ring, slots, self.credit(lane))
    }

    /// The reading end of the peer's stream to the owner on `lane`. `pool` is the peer's long rings, which a SCIF peer
    /// does not have.
    pub fn consumer(&self, lane: Lane, outbox: &Outbox, pool: Option<Words>) -> Consumer<Words> {
        let holder = outbox.shared().unwrap_or(self);
        let memories = [holder.ring(lane), pool.unwrap_or_else(|| holder.ring(lane))];
        Consumer::new(memories, holder.shape.slots, outbox.write_only(|inbox| inbox.credit(lane)))
    }

    /// The flag that says whether the peer polls the owner's stream on `lane`, so that the owner can skip the doorbell.
    pub fn watch(&self, lane: Lane) -> Watch<Words> {
        Watch(self.flag(Flag::Watch(lane)))
    }

    /// The word by which the peer asks the owner to hold back its sends on `lane`.
    pub fn backpressure(&self, lane: Lane) -> Words {
        self.flag(Flag::Backpressure(lane))
    }

    /// The bit by which the peer asks to be woken by the owner's next credit on `lane`. Only [`Self::WRITER`] enlists
    /// there, so one word is enough.
    pub fn stall(&self, lane: Lane) -> Waiters<Words> {
        Waiters(self.flag(Flag::Stall(lane)))
    }

    /// The word in which the pair's leader says whether the owner holds off its polls for answers on `lane`.
    pub fn hold_off(&self, lane: Lane) -> Words {
        self.flag(Flag::HoldOff(lane))
    }

    /// The counter for the split transfers of which the peer is the origin and the owner is the target.
    pub fn claims(&self) -> Claims<Words> {
        Claims(self.transfer_word(0))
    }

    /// The word in which the peer, if it is the pair's leader, posts its choice of protocol.
    pub fn notice(&self) -> Words {
        self.transfer_word(1)
    }

    /// The word in which the peer offers migratory buffers.
    pub fn offer(&self) -> Words {
        self.flag(Flag::Offer)
    }

    /// Writes to the flags before the peer can, which puts their page on the NUMA node of the owner, who reads them.
    pub fn touch(&self) {
        self.flag(Flag::Linked).store(0, 0, Relaxed);
    }

    /// Whether the peer has finished its side of the handshake, and said so by [`Outbox::mark_linked`].
    pub fn is_linked(&self) -> bool {
        self.flag(Flag::Linked).load(0, Acquire) != 0
    }

    /// Whether a SCIF peer has closed in order. It says so here because its home cannot be read.
    pub fn has_farewell(&self) -> bool {
        self.flag(Flag::Farewell).load(0, Acquire) != 0
    }
}

/// A peer's inbox for this process. If the inbox lies across a SCIF bus, this type allows only stores to it.
#[derive(Clone)]
pub struct Outbox {
    inbox: Inbox,
    is_across: bool,
}

impl Outbox {
    /// Wraps inbox number `place` of a peer's segment. Returns `None` if `region` or `place` does not match `shape`,
    /// since all three come from the peer.
    pub fn new(region: Region, shape: Shape, place: usize, is_across: bool) -> Option<Self> {
        (shape.len() == Some(region.len()) && place < shape.places)
            .then_some(Self { inbox: Inbox { region, shape, place }, is_across })
    }

    /// Wraps an inbox of this process, as the loopback link needs.
    pub fn of(inbox: Inbox) -> Self {
        Self { inbox, is_across: false }
    }

    fn write_only(&self, part: impl FnOnce(&Inbox) -> Words) -> WriteOnly<Words> {
        WriteOnly::new(part(&self.inbox), self.is_across)
    }

    fn flag(&self, flag: Flag) -> WriteOnly<Words> {
        self.write_only(|inbox| inbox.flag(flag))
    }

    /// The peer's inbox with loads and atomics allowed, or `None` if it lies across a bus.
    pub fn shared(&self) -> Option<&Inbox> {
        (!self.is_across).then_some(&self.inbox)
    }

    pub fn watcher(&self, lane: Lane) -> Watcher<Words> {
        Watcher(self.flag(Flag::Watch(lane)))
    }

    pub fn set_backpressure(&self, lane: Lane, level: u64) {
        self.flag(Flag::Backpressure(lane)).publish(0, level);
    }

    /// The bulk buffers that this process fills in a SCIF peer's memory. It is `None` in shared memory, where the
    /// sender's common pool serves.
    pub fn pool(&self, lane: Lane) -> Option<Region> {
        self.is_across.then(|| self.inbox.pool(lane))
    }

    /// Tells the peer that this side has finished the handshake. If both sides do this and then check
    /// [`Inbox::is_linked`], the fence ensures that at least one sees the other's mark, and so closes the socket.
    pub fn mark_linked(&self) {
        let flag = self.flag(Flag::Linked);
        flag.publish(0, 1);
        flag.fence();
    }

    /// Tells a SCIF peer that this node closes in order, so that the peer reports no failure.
    pub fn bid_farewell(&self) {
        self.flag(Flag::Farewell).publish(0, 1);
    }
}
