//! The writing end of a lane. It never waits and never queues: it sends or it refuses.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::{Counts, Lane};
use policy::tuning;

use super::message::INLINE;
use super::outbound::{Outbound, Outbounds, attached};
use super::pool::{Buffer, Pool, Shape};
use super::record::{LAST_PART, PART};
use super::reservation::Reservation;
use super::ring_pool::RingPool;
use super::usage::Usage;
use crate::layout::Home;
use crate::memory::Memory;
use crate::os::region::Region;
use crate::peers::Peers;
use crate::{Link, PeerId, Refusal, Source};

const COMMON: usize = 0;

/// Sends to all peers on one lane.
pub struct Sender {
    lane: Lane,
    outbound: Outbounds,
    /// There is none if the short rings are as long as the settings allow.
    rings: Option<RingPool>,
    /// The one that peers in shared memory have in common, and then one in the memory of each other peer.
    pools: Vec<Pool>,
    quota: usize,
    /// Half of the common pool goes to whoever asks first. Of the other half each peer is sure of this many bytes, so
    /// peers that do not read cannot starve one that does.
    share: usize,
    /// The last bulk message, until a buffer has been prepared for another like it.
    to_prepare: Option<(PeerId, Shape, usize)>,
    /// The peers that may hold buffers of the common pool.
    borrowers: Vec<PeerId>,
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
        let (outbound, to_prepare, borrowers, stalled) = Default::default();
        Self {
            lane,
            outbound,
            rings: home.has_long_rings().then(|| RingPool::new(home, lane)),
            pools,
            quota,
            share: 0,
            to_prepare,
            borrowers,
            stalled,
            peers,
            counts,
        }
    }

    /// Sends a message if it fits a slot, and there is one, to a peer that has been sent to before.
    /// This is the fast path: where it fails, [`Self::reserve`] may not.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        let Some(Some(outbound)) = self.outbound.get_mut(to.index()) else { return false };
        outbound.send_short(tag, head, body)
    }

    /// Reserves room for a message of `len` bytes, at most [`MAX_MESSAGE`](super::MAX_MESSAGE),
    /// whose first `head` bytes are a header.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        let slot = self.free_slot(to)?;
        let buffer = if len > INLINE { Some(self.take_buffer(to, head, len)?) } else { None };
        let to = attached(&mut self.outbound, to);
        Ok(Reservation { pool: &mut self.pools[to.pool], to, slot, buffer, len })
    }

    /// Like [`Self::reserve`], but in place of [`Refusal::Starved`] it reserves less than `len`, and at least a slot.
    /// The caller sends the rest in further messages.
    #[inline(always)]
    pub fn reserve_up_to(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        let slot = self.free_slot(to)?;
        let (len, buffer) =
            match (len > INLINE).then(|| self.take_buffer(to, head, len)).transpose() {
                Err(Refusal::Starved) => self.starved_piece(to, head, len)?,
                buffer => (len, buffer?),
            };
        let to = attached(&mut self.outbound, to);
        Ok(Reservation { pool: &mut self.pools[to.pool], to, slot, buffer, len })
    }

    /// Whether it has a ring to `to`. Until then, see [`Node::connect`](crate::Node::connect).
    #[inline(always)]
    pub fn is_attached(&self, to: PeerId) -> bool {
        matches!(self.outbound.get(to.index()), Some(Some(_)))
    }

    /// How far `to` has asked this sender to hold back, by a scale of the lane's user. It starts at 0.
    #[inline(always)]
    pub fn backpressure(&self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get(to.index()) else { return 0 };
        outbound.backpressure.load(0, Relaxed)
    }

    /// How many records have gone to `to`.
    #[inline(always)]
    pub fn sent(&self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get(to.index()) else { return 0 };
        outbound.ring.committed()
    }

    /// How many of those it has finished with. All that it did for them is visible afterwards.
    #[inline(always)]
    pub fn finished(&mut self, to: PeerId) -> u64 {
        let Some(Some(outbound)) = self.outbound.get_mut(to.index()) else { return 0 };
        outbound.ring.released()
    }

    /// The link to `to`, once there is one. The first use of a peer starts the handshake.
    #[inline]
    pub fn link(&mut self, to: PeerId) -> Result<&Link, Refusal> {
        self.attach(to).map(|outbound| &*outbound.link)
    }

    #[inline(always)]
    fn free_slot(&mut self, to: PeerId) -> Result<usize, Refusal> {
        if !self.attach(to)?.has_room() {
            self.make_room(to)?;
        }
        Ok(attached(&mut self.outbound, to).ring.payload())
    }

    #[inline(never)]
    fn make_room(&mut self, to: PeerId) -> Result<(), Refusal> {
        let outbound = attached(&mut self.outbound, to);
        outbound.ring.released();
        if outbound.ring.known_room() == 0 {
            return Err(self.note_refusal(to, Refusal::Full));
        }
        if let Some(rings) = self.rings.as_mut().filter(|_| outbound.is_short) {
            rings.consider(&mut self.outbound, to);
        }
        Ok(())
    }

    fn note_refusal(&mut self, to: PeerId, refusal: Refusal) -> Refusal {
        if refusal == Refusal::Full
            && !std::mem::replace(&mut attached(&mut self.outbound, to).is_stalled, true)
        {
            self.stalled.push(to);
        }
        refusal
    }

    /// Asks the peers that have lately had no room to end a sleep when they make some. Returns false if that is news
    /// to any, and the caller must then try its messages again before it sleeps.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.stalled.drain(..).fold(true, |is_ready, to| {
            let outbound = attached(&mut self.outbound, to);
            outbound.is_stalled = false;
            outbound.announce_stall() && is_ready
        })
    }

    #[inline(always)]
    fn attach(&mut self, to: PeerId) -> Result<&mut Outbound, Refusal> {
        if !self.is_attached(to) {
            self.attach_new(to)?;
        }
        Ok(attached(&mut self.outbound, to))
    }

    #[cold]
    fn attach_new(&mut self, to: PeerId) -> Result<(), Refusal> {
        let (link, lane) = (self.peers.link(to)?, self.lane);
        self.share = self.pool().len() / 2 / self.peers.count();
        self.outbound.resize_with(self.outbound.len().max(to.index() + 1), || None);
        let pool = link.outbox.pool(lane).map_or(COMMON, |region| {
            self.pools.push(Pool::new(region));
            self.pools.len() - 1
        });
        let is_short = pool == COMMON && self.rings.is_some();
        let outbound = Outbound::new(lane, link, pool, is_short, self.counts);
        self.outbound[to.index()] = Some(Box::new(outbound));
        Ok(())
    }

    /// A bulk buffer for a message to `to`, to be filled now and sent or given back later. Its borrower
    /// may read it, so it is never one across a bus.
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
            self.take_buffer(to, head, len)
        }
    }

    #[inline]
    fn take_buffer(&mut self, to: PeerId, head: usize, len: usize) -> Result<Buffer, Refusal> {
        let (shape, outbound) = (Shape::new(head, len), attached(&mut self.outbound, to));
        if outbound.is_across() {
            return outbound.take_own_buffer(&mut self.pools[outbound.pool], shape);
        }
        let held = outbound.held;
        let buffer = match self
            .may_hold(held, shape)
            .then(|| self.pools[COMMON].take_cheap(shape))
            .flatten()
        {
            Some(buffer) => buffer,
            None => self.lend_reclaimed(to, shape)?,
        };
        // With no idle moment since the last such message, this is a stream.
        if self.to_prepare.is_some() && len <= tuning::WRITTEN_AHEAD_MAX {
            self.pools[COMMON].write_ahead(shape, len);
        }
        self.to_prepare = (len <= tuning::PREPARED_MAX).then_some((to, shape, len));
        let outbound = attached(&mut self.outbound, to);
        outbound.held += buffer.size();
        if !std::mem::replace(&mut outbound.is_borrower, true) {
            self.borrowers.push(to);
        }
        Ok(buffer)
    }

    /// Whether a peer that holds `held` bytes of the common pool may have another buffer.
    #[inline(always)]
    fn may_hold(&self, held: usize, shape: Shape) -> bool {
        held < self.quota
            && (held + shape.size() <= self.share || self.pools[COMMON].can_spare(shape.size()))
    }

    /// The length and the buffer of the longest piece that can go while other peers hold most of the pool: one that
    /// fits this peer's sure share, or else one that fits a slot and so needs no buffer.
    #[cold]
    fn starved_piece(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<(usize, Option<Buffer>), Refusal> {
        let shorter = Shape::longest_within(self.share).map(|longest| longest.min(len));
        match shorter.map(|len| Ok((len, Some(self.take_buffer(to, head, len)?)))) {
            None | Some(Err(Refusal::Starved)) => Ok((INLINE, None)),
            Some(outcome) => outcome,
        }
    }

    #[inline(never)]
    fn lend_reclaimed(&mut self, to: PeerId, shape: Shape) -> Result<Buffer, Refusal> {
        let outbound = attached(&mut self.outbound, to);
        outbound.reclaim(&mut self.pools[COMMON]);
        let (refusal, held) = (outbound.lack_of_buffers(), outbound.held);
        if held >= self.quota {
            return Err(self.note_refusal(to, refusal));
        }
        if let Some(buffer) =
            self.may_hold(held, shape).then(|| self.pools[COMMON].take_cheap(shape)).flatten()
        {
            return Ok(buffer);
        }
        self.borrowers.retain(|peer| {
            let other = attached(&mut self.outbound, *peer);
            if *peer != to {
                other.reclaim(&mut self.pools[COMMON]);
            }
            other.is_borrower = other.held > 0;
            other.is_borrower
        });
        let buffer = self.may_hold(held, shape).then(|| self.pools[COMMON].take(shape)).flatten();
        buffer.ok_or_else(|| self.note_refusal(to, refusal))
    }

    /// Whether [`Self::prepare`] has anything to do.
    #[inline(always)]
    pub fn would_prepare(&self) -> bool {
        self.to_prepare.is_some()
    }

    /// Spends a moment of idleness on taking the lines of the buffer that the next message will
    /// probably use away from the core that last read them.
    #[inline(never)]
    pub fn prepare(&mut self) {
        let Some((to, shape, len)) = self.to_prepare else { return };
        if !self.pools[COMMON].has_warm(shape)
            && let Some(Some(outbound)) = self.outbound.get_mut(to.index())
        {
            outbound.reclaim(&mut self.pools[COMMON]);
        }
        if !self.pools[COMMON].prepare_some(shape, len) {
            self.to_prepare = None;
        }
    }

    /// Where the buffers from [`Queue::reserve_buffer`](super::Queue::reserve_buffer) lie.
    pub fn pool(&self) -> &Region {
        self.pools[COMMON].region()
    }

    pub(super) fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        if let Some(Some(outbound)) = self.outbound.get_mut(to.index()) {
            outbound.held -= buffer.size();
        }
        self.pools[COMMON].put(buffer);
    }

    /// Sends the first `len` bytes of the buffer that was lent for `to`, and takes it if it can.
    pub(super) fn send_buffer(
        &mut self,
        to: PeerId,
        tag: u8,
        buffer: &mut Option<Buffer>,
        len: usize,
    ) -> Result<(), Refusal> {
        let slot = self.free_slot(to)?;
        let to = attached(&mut self.outbound, to);
        Reservation { to, pool: &mut self.pools[COMMON], slot, buffer: buffer.take(), len }
            .commit(tag);
        Ok(())
    }

    /// Sends all of `rest` if a buffer can be had, and else a shorter piece. Returns how many
    /// bytes went. Nothing else may be sent to `to` until the last of them has.
    pub(super) fn send_part(
        &mut self,
        to: PeerId,
        tag: u8,
        rest: Source<'_>,
        is_first: bool,
    ) -> Result<usize, Refusal> {
        let mut room = self.reserve_up_to(to, 0, rest.len())?;
        let (len, last) = (room.size(), if is_first { 0 } else { LAST_PART });
        room.fill(Source::EMPTY, rest.slice(0..len));
        room.commit_as(tag, if len < rest.len() { PART } else { last });
        Ok(len)
    }

    /// Unmaps a peer that has gone, and takes back its buffers and its ring.
    pub fn forget(&mut self, peer: PeerId) {
        if let Some(outbound) = self.outbound.get_mut(peer.index()).and_then(Option::take) {
            let pool = &mut self.pools[outbound.pool];
            outbound.loans.into_iter().for_each(|(_, buffer)| pool.put(buffer));
            if outbound.pool != COMMON {
                pool.unmap();
            }
            self.borrowers.retain(|borrower| *borrower != peer);
            self.stalled.retain(|stalled| *stalled != peer);
            self.rings.iter_mut().for_each(|rings| rings.forget(peer));
        }
    }
}
