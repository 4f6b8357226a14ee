//! The writing end of a lane. It never waits and never queues: a message that cannot go now is refused.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::{Counts, Lane};
use policy::tuning;

use super::message::INLINE;
use super::outbound::{Outbound, Outbounds, attached};
use super::pool::{Buffer, BufferSpec, Pool};
use super::record::{LAST_PART, PART};
use super::reservation::{Reservation, Room};
use super::ring_pool::RingPool;
use super::usage::Usage;
use crate::layout::Home;
use crate::memory::Memory;
use crate::os::region::Region;
use crate::peers::Peers;
use crate::{Link, PeerId, Refusal, Source};

/// The index in `Sender::pools` of the pool that serves all peers in shared memory.
const COMMON: usize = 0;

/// The destination and size of a bulk message, from which the next one is predicted.
#[derive(Clone, Copy)]
struct BulkMessage {
    to: PeerId,
    spec: BufferSpec,
    len: usize,
}

/// Sends messages to all peers on one lane.
pub struct Sender {
    lane: Lane,
    outbound: Outbounds,
    /// The long rings for busy streams. It is `None` if `ring_slots` is so small that they would be no longer than a
    /// pair's short ring.
    rings: Option<RingPool>,
    /// The pools of bulk buffers: first the common one, and then one for each SCIF peer, in that peer's memory.
    pools: Vec<Pool>,
    /// A peer that holds this many bytes of the common pool gets no further buffer.
    quota: usize,
    /// The bytes of the common pool that each peer is sure to get: half of the pool, divided among all peers. The other
    /// half goes to whoever asks first, so peers that do not read cannot starve a peer that does.
    fair_share: usize,
    /// The last bulk message, until [`Self::prepare`] has prefetched a buffer for another message like it.
    to_prepare: Option<BulkMessage>,
    /// The peers that may hold buffers of the common pool. Only their credits need a look when the pool runs low.
    holders: Vec<PeerId>,
    /// The peers for which a message was refused as [`Refusal::Full`] since the last [`Self::prepare_to_sleep`].
    stalled: Vec<PeerId>,
    peers: Arc<Peers>,
    counts: &'static Counts,
}

impl Sender {
    pub(crate) fn new(
        Usage { lane, quota, .. }: Usage,
        home: &Home,
        peers: Arc<Peers>,
        counts: &'static Counts,
    ) -> Self {
        let pools = vec![Pool::new(home.pool(lane))];
        let (outbound, to_prepare, holders, stalled) = Default::default();
        Self {
            lane,
            outbound,
            rings: home.has_long_rings().then(|| RingPool::new(home, lane)),
            pools,
            quota,
            fair_share: 0,
            to_prepare,
            holders,
            stalled,
            peers,
            counts,
        }
    }

    /// The fast path: sends `head` and then `body` in a few slots. Returns false if they are too long, too few slots
    /// are known to be free, or `to` is new or across SCIF. The caller then tries [`Self::reserve`], which handles those
    /// cases.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        let Some(Some(outbound)) = self.outbound.get_mut(to.index()) else { return false };
        outbound.send_short(tag, head, body)
    }

    /// Reserves a slot, and a buffer if needed, for a message of at most [`MAX_MESSAGE`](super::MAX_MESSAGE)
    /// bytes. The first `head` of its `len` bytes are a header, which lets the pool align the data after it.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        let slot = self.free_slot(to)?;
        let room = self.take_room(to, head, len)?;
        let to = attached(&mut self.outbound, to);
        Ok(Reservation { pool: &mut self.pools[to.pool], to, slot, room, len })
    }

    /// Like [`Self::reserve`], but in place of [`Refusal::Starved`] it reserves fewer than `len` bytes, and at least
    /// one slot. The caller sends the rest in further messages.
    #[inline(always)]
    pub fn reserve_up_to(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        let slot = self.free_slot(to)?;
        let (len, room) = match self.take_room(to, head, len) {
            Err(Refusal::Starved) => self.starved_piece(to, head, len)?,
            room => (len, room?),
        };
        let to = attached(&mut self.outbound, to);
        Ok(Reservation { pool: &mut self.pools[to.pool], to, slot, room, len })
    }

    /// Whether this sender has set up its ring to `to`. If not, call [`Node::connect`](crate::Node::connect) before
    /// sending, or the message may be refused during the handshake.
    pub fn is_attached(&self, to: PeerId) -> bool {
        matches!(self.outbound.get(to.index()), Some(Some(_)))
    }

    /// The level by which `to` asks this sender to hold back, from [`Link::set_backpressure`]. It starts at 0, and the
    /// lane's user defines the scale.
    #[inline(always)]
    pub fn backpressure(&self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get(to.index()) else { return 0 };
        outbound.backpressure.load(0, Relaxed)
    }

    /// How many records have been sent to `to`. Once [`Self::finished`] reaches this count, `to` has handled them all.
    pub fn sent(&self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get(to.index()) else { return 0 };
        outbound.ring.committed()
    }

    /// How many records `to` has finished reading, by its credit. All that its handlers wrote for those records is
    /// visible to the caller afterwards.
    #[inline(always)]
    pub fn finished(&mut self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get_mut(to.index()) else { return 0 };
        outbound.ring.released()
    }

    /// The link to `to`, or [`Refusal::Full`] while the handshake runs. The first use of a peer starts the handshake.
    #[inline]
    pub fn link(&mut self, to: PeerId) -> Result<&Link, Refusal> {
        self.attach(to).map(|outbound| &*outbound.link)
    }

    /// The offset of the payload in the next slot of the ring to `to`, or a refusal if that ring is full.
    #[inline(always)]
    fn free_slot(&mut self, to: PeerId) -> Result<usize, Refusal> {
        if !self.attach(to)?.has_free_slot() {
            self.refresh_credit(to)?;
        }
        Ok(attached(&mut self.outbound, to).ring.payload())
    }

    /// Reads the credit of `to` afresh, since the ring looked full. A stream that is still in its short ring may move
    /// to a long ring here.
    #[inline(never)]
    fn refresh_credit(&mut self, to: PeerId) -> Result<(), Refusal> {
        let outbound = attached(&mut self.outbound, to);
        outbound.ring.released();
        if outbound.ring.known_free_slots() == 0 {
            return Err(self.note_refusal(to, Refusal::Full));
        }
        if let Some(rings) = self.rings.as_mut().filter(|_| outbound.is_in_short_ring) {
            rings.consider(&mut self.outbound, to);
        }
        Ok(())
    }

    /// Returns `refusal`, after listing `to` as stalled if its next credit would help.
    fn note_refusal(&mut self, to: PeerId, refusal: Refusal) -> Refusal {
        if refusal == Refusal::Full
            && !std::mem::replace(&mut attached(&mut self.outbound, to).is_stalled, true)
        {
            self.stalled.push(to);
        }
        refusal
    }

    /// Asks each stalled peer to wake this process with its next credit. Returns false if any of these requests is new:
    /// the credit may have come just before it, so the caller must retry its messages before it sleeps.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.stalled.drain(..).fold(true, |is_ready, to| {
            let outbound = attached(&mut self.outbound, to);
            outbound.is_stalled = false;
            outbound.announce_stall() && is_ready
        })
    }

    /// The state of the stream to `to`, which is set up on first use.
    #[inline(always)]
    fn attach(&mut self, to: PeerId) -> Result<&mut Outbound, Refusal> {
        if !self.is_attached(to) {
            self.attach_new(to)?;
        }
        Ok(attached(&mut self.outbound, to))
    }

    /// Sets up the stream to `to` once its link exists. It also recomputes `fair_share`, since there may be new peers.
    #[cold]
    fn attach_new(&mut self, to: PeerId) -> Result<(), Refusal> {
        let (link, lane) = (self.peers.link(to)?, self.lane);
        self.fair_share = self.pool().len() / 2 / self.peers.count();
        self.outbound.resize_with(self.outbound.len().max(to.index() + 1), || None);
        let pool = link.outbox.pool(lane).map_or(COMMON, |region| {
            self.pools.push(Pool::new(region));
            self.pools.len() - 1
        });
        let is_in_short_ring = pool == COMMON && self.rings.is_some();
        let outbound = Outbound::new(lane, link, pool, is_in_short_ring, self.counts);
        self.outbound[to.index()] = Some(Box::new(outbound));
        Ok(())
    }

    /// Takes a bulk buffer for a message to `to`, which the caller fills now and sends or gives back later. A SCIF peer
    /// gets none, since the caller may read the buffer, and memory across the bus is only written.
    #[inline]
    pub(super) fn reserve_buffer(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Buffer, Refusal> {
        if self.attach(to)?.is_across() {
            Err(Refusal::Starved)
        } else {
            self.take_buffer(to, BufferSpec::new(head, len), len)
        }
    }

    /// Finds the room for a message of `len` bytes: the slot, a migratory buffer, or else a bulk buffer.
    #[inline(always)]
    fn take_room(&mut self, to: PeerId, head: usize, len: usize) -> Result<Room, Refusal> {
        if len <= INLINE {
            return Ok(Room::Slot);
        }
        let spec = BufferSpec::new(head, len);
        match attached(&mut self.outbound, to).link.take_migrant(spec.padding(), len) {
            Some(migrant) => Ok(Room::Migratory(migrant.position)),
            None => self.take_buffer(to, spec, len).map(Room::Bulk),
        }
    }

    /// Takes a bulk buffer for a message of `len` bytes, and counts it as held by `to`.
    #[inline]
    fn take_buffer(&mut self, to: PeerId, spec: BufferSpec, len: usize) -> Result<Buffer, Refusal> {
        let outbound = attached(&mut self.outbound, to);
        if outbound.is_across() {
            return outbound.take_own_buffer(&mut self.pools[outbound.pool], spec);
        }
        let held = outbound.held;
        let mut buffer = match self
            .may_hold(held, spec)
            .then(|| self.pools[COMMON].take_cheap(spec))
            .flatten()
        {
            Some(buffer) => buffer,
            None => self.reclaim_and_take(to, spec)?,
        };
        // `prepare` has not finished since the last bulk message, so this is a stream with no idle moments, and the
        // prefetch for a later message must be made here.
        if self.to_prepare.is_some() && len <= tuning::WRITTEN_AHEAD_MAX {
            self.pools[COMMON].write_ahead(&mut buffer, len);
        }
        self.to_prepare = (len <= tuning::PREPARED_MAX).then_some(BulkMessage { to, spec, len });
        let outbound = attached(&mut self.outbound, to);
        outbound.held += buffer.size();
        if !std::mem::replace(&mut outbound.is_holder, true) {
            self.holders.push(to);
        }
        Ok(buffer)
    }

    /// Whether a peer that holds `held` bytes of the common pool may have another buffer. It must be below the quota,
    /// and either within its fair share or leave half of the pool free.
    fn may_hold(&self, held: usize, spec: BufferSpec) -> bool {
        held < self.quota
            && (held + spec.size() <= self.fair_share || self.pools[COMMON].can_spare(spec.size()))
    }

    /// The length and the buffer of the longest piece that can go while other peers hold most of the pool: a piece that
    /// fits this peer's fair share, or else one that fits a slot and so needs no buffer.
    #[cold]
    fn starved_piece(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<(usize, Room), Refusal> {
        let shorter = BufferSpec::longest_within(self.fair_share).map(|longest| longest.min(len));
        let take =
            |len| Ok((len, Room::Bulk(self.take_buffer(to, BufferSpec::new(head, len), len)?)));
        match shorter.map(take) {
            None | Some(Err(Refusal::Starved)) => Ok((INLINE, Room::Slot)),
            Some(outcome) => outcome,
        }
    }

    /// The slow path of [`Self::take_buffer`]. It first reclaims the buffers that `to` has read. Only if that is not
    /// enough does it reclaim from all holders, since each credit costs a cache miss.
    #[inline(never)]
    fn reclaim_and_take(&mut self, to: PeerId, spec: BufferSpec) -> Result<Buffer, Refusal> {
        let outbound = attached(&mut self.outbound, to);
        outbound.reclaim_buffers(&mut self.pools[COMMON]);
        let (refusal, held) = (outbound.lack_of_buffers(), outbound.held);
        if held >= self.quota {
            return Err(self.note_refusal(to, refusal));
        }
        if let Some(buffer) =
            self.may_hold(held, spec).then(|| self.pools[COMMON].take_cheap(spec)).flatten()
        {
            return Ok(buffer);
        }
        self.holders.retain(|peer| {
            let other = attached(&mut self.outbound, *peer);
            if *peer != to {
                other.reclaim_buffers(&mut self.pools[COMMON]);
            }
            other.is_holder = other.held > 0;
            other.is_holder
        });
        let buffer = self.may_hold(held, spec).then(|| self.pools[COMMON].take(spec)).flatten();
        buffer.ok_or_else(|| self.note_refusal(to, refusal))
    }

    /// Whether [`Self::prepare`] has work to do, so that an idle poll can skip the call.
    pub fn would_prepare(&self) -> bool {
        self.to_prepare.is_some()
    }

    /// Uses an idle moment to prefetch, for writing, some lines of the buffer that the next bulk message will probably
    /// get. That send then need not wait to take them from the cache of their last reader.
    #[inline(never)]
    pub fn prepare(&mut self) {
        let Some(BulkMessage { to, spec, len }) = self.to_prepare else { return };
        if !self.pools[COMMON].has_free(spec)
            && let Some(Some(outbound)) = self.outbound.get_mut(to.index())
        {
            outbound.reclaim_buffers(&mut self.pools[COMMON]);
        }
        if !self.pools[COMMON].prepare_some(spec, len) {
            self.to_prepare = None;
        }
    }

    /// The memory of the common pool, to which [`Buffer::offset`] refers.
    pub fn pool(&self) -> &Region {
        self.pools[COMMON].region()
    }

    /// Returns a buffer from [`Self::reserve_buffer`] that will not be sent.
    pub(super) fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        if let Some(Some(outbound)) = self.outbound.get_mut(to.index()) {
            outbound.held -= buffer.size();
        }
        self.pools[COMMON].put(buffer);
    }

    /// Sends the first `len` bytes of a buffer from [`Self::reserve_buffer`]. On a refusal the buffer stays in
    /// `buffer`, so that the caller can retry.
    pub(super) fn send_buffer(
        &mut self,
        to: PeerId,
        tag: u8,
        buffer: &mut Option<Buffer>,
        len: usize,
    ) -> Result<(), Refusal> {
        let slot = self.free_slot(to)?;
        let to = attached(&mut self.outbound, to);
        let room = buffer.take().map_or(Room::Slot, Room::Bulk);
        Reservation { to, pool: &mut self.pools[COMMON], slot, room, len }.commit(tag);
        Ok(())
    }

    /// Sends all of `rest` if a buffer is free, and else a shorter part, and returns how many bytes went. The receiver
    /// joins consecutive parts, so nothing else may be sent to `to` until the last part has gone.
    pub(super) fn send_part(
        &mut self,
        to: PeerId,
        tag: u8,
        rest: Source<'_>,
        is_first: bool,
    ) -> Result<usize, Refusal> {
        let mut reservation = self.reserve_up_to(to, 0, rest.len())?;
        let (len, last) = (reservation.size(), if is_first { 0 } else { LAST_PART });
        reservation.fill(Source::EMPTY, rest.slice(0..len));
        reservation.commit_as(tag, if len < rest.len() { PART } else { last });
        Ok(len)
    }

    /// Drops the stream to a peer that has gone, and reclaims its buffers and its long ring without waiting for a
    /// credit.
    pub fn forget(&mut self, peer: PeerId) {
        if let Some(outbound) = self.outbound.get_mut(peer.index()).and_then(Option::take) {
            let pool = &mut self.pools[outbound.pool];
            outbound.in_flight.into_iter().for_each(|(_, buffer)| pool.put(buffer));
            if outbound.pool != COMMON {
                pool.unmap();
            }
            self.holders.retain(|holder| *holder != peer);
            self.stalled.retain(|stalled| *stalled != peer);
            self.rings.iter_mut().for_each(|rings| rings.forget(peer));
        }
    }
}
