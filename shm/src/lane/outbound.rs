//! The sender's state for one peer: the ring that it writes, and the bulk buffers that the peer holds.

use std::collections::VecDeque;
use std::sync::Arc;

use config::{Counter, Counts, Lane};
use policy::tuning;

use super::message::{INLINE, SPREAD_MAX};
use super::pool::{Buffer, BufferSpec, Pool};
use super::record::{HAND_OVER, Record, SPREAD};
use crate::layout::Inbox;
use crate::os::cache;
use crate::os::region::Words;
use crate::sync::doorbell::Watch;
use crate::sync::ring::Producer;
use crate::sync::write_only::WriteOnly;
use crate::{Link, PeerId, Refusal, Source};

/// The streams of one sender, indexed by [`PeerId`]. An entry is `None` until the first use of that peer.
pub type Outbounds = Vec<Option<Box<Outbound>>>;

/// The stream to `to`, which the caller has already set up.
#[inline(always)]
pub fn attached(outbounds: &mut Outbounds, to: PeerId) -> &mut Outbound {
    outbounds[to.index()].as_mut().expect("a lane was used for a peer whose ring is not set up")
}

pub struct Outbound {
    pub ring: Producer<Words>,
    /// Whether the stream is in its pair's short ring and could move to a long one. The last free slot is then kept for
    /// the hand-over record.
    pub is_in_short_ring: bool,
    /// The count of records when the ring pool last considered this stream, so that it does not do so on every send.
    pub considered_at: u64,
    /// How often the stream has lost its long ring. Each time makes the ring pool slower to reclaim the next one.
    pub rings_reclaimed: u32,
    /// Whether the peer is in the sender's `stalled` list, which keeps that list free of duplicates.
    pub is_stalled: bool,
    /// The flag by which the peer says that it polls this ring, so that a send can skip the doorbell.
    watch: Watch<Words>,
    /// The word by which the peer asks this sender to hold back.
    pub backpressure: Words,
    pub link: Arc<Link>,
    lane: Lane,
    /// The bulk buffers that have been sent and not yet reclaimed, oldest first. Each is free once the credit reaches
    /// the count of records beside it.
    pub in_flight: VecDeque<(u64, Buffer)>,
    /// The bytes that count against the peer's quota: those in `in_flight`, and in buffers that are being filled for
    /// it.
    pub held: usize,
    /// Whether the peer is in the sender's `holders` list, which keeps that list free of duplicates.
    pub is_holder: bool,
    /// The index of the sender's pool from which this peer's buffers come.
    pub pool: usize,
    counts: &'static Counts,
}

impl Outbound {
    pub fn new(
        lane: Lane,
        link: Arc<Link>,
        pool: usize,
        is_in_short_ring: bool,
        counts: &'static Counts,
    ) -> Self {
        Self {
            ring: link.inbox.producer(lane, &link.outbox),
            is_in_short_ring,
            considered_at: 0,
            rings_reclaimed: 0,
            is_stalled: false,
            watch: link.inbox.watch(lane),
            backpressure: link.inbox.backpressure(lane),
            link,
            lane,
            in_flight: VecDeque::new(),
            held: 0,
            is_holder: false,
            pool,
            counts,
        }
    }

    /// Whether the ring lies in the peer's memory across a SCIF bus, where it can be written but not read.
    pub fn is_across(&self) -> bool {
        self.ring.slots().is_across()
    }

    /// Whether a message can have a slot, judging by the last credit that was read. The slot that a short ring keeps
    /// for its hand-over does not count.
    pub fn has_free_slot(&self) -> bool {
        self.ring.known_free_slots() > u64::from(self.is_in_short_ring)
    }

    /// Moves the stream to ring number `ring` of the ring pool, whose memory is `slots` and which has `count` slots.
    pub fn enter_pooled(&mut self, ring: usize, slots: WriteOnly<Words>, count: usize) {
        self.hand_over(ring + 1, slots, count);
    }

    /// Moves the stream back to its pair's short ring, so that the long ring can be reclaimed once it has been read.
    pub fn leave_pooled(&mut self) {
        let (slots, count) = self.link.inbox.first_ring(self.lane, &self.link.outbox);
        self.hand_over(0, slots, count);
        (self.considered_at, self.rings_reclaimed) =
            (self.ring.committed(), self.rings_reclaimed.saturating_add(1));
    }

    /// Sends the [`HAND_OVER`] record that names ring `number`, and continues in the `count` slots of that ring.
    fn hand_over(&mut self, number: usize, slots: WriteOnly<Words>, count: usize) {
        self.ring.hand_over(Record { tag: 0, form: HAND_OVER, len: number }.label(), slots, count);
        self.is_in_short_ring = number == 0;
        if self.watch.must_notify() {
            self.notify();
        }
    }

    /// Asks the peer to wake this process with its next credit. Returns true if the caller may sleep: the request
    /// already stood, or the peer is across SCIF, where a credit wakes nobody.
    pub fn announce_stall(&self) -> bool {
        self.link
            .outbox
            .shared()
            .is_none_or(|peer_inbox| peer_inbox.stall(self.lane).enlist(Inbox::WRITER))
    }

    /// Sends `head` and `body` in the slots of a ring in shared memory. Returns false, having sent nothing, if they are
    /// too long, too few slots are known to be free, or the peer is across SCIF.
    #[inline(always)]
    pub fn send_short(&mut self, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        // SCIF links are left to the general path, so that `commit` needs no test of `is_across` between the stores of
        // the payload and of the header.
        let fits = !self.is_across() && head.len() <= INLINE && body.len() <= INLINE - head.len();
        if !fits {
            return body.len() < SPREAD_MAX && self.send_spread(tag, head, body);
        }
        if !self.has_free_slot() {
            return false;
        }
        let mut sink = self.ring.slots().sink(self.ring.payload(), INLINE);
        sink.put(head);
        sink.put(body);
        self.commit(Record { tag, form: 0, len: head.len() + body.len() });
        true
    }

    /// The rest of [`Self::send_short`], for a message that takes several slots.
    #[inline(never)]
    fn send_spread(&mut self, tag: u8, head: Source<'_>, mut body: Source<'_>) -> bool {
        let len = head.len() + body.len();
        let slots = len.div_ceil(INLINE) as u64;
        let has_room = self.ring.known_free_slots() >= slots + u64::from(self.is_in_short_ring);
        if self.is_across() || head.len() > INLINE || len > SPREAD_MAX || !has_room {
            return false;
        }
        let sink = |slot| self.ring.slots().sink(self.ring.payload_ahead(slot), INLINE);
        let first = body.skip(INLINE - head.len());
        (1..slots).for_each(|slot| sink(slot).put(body.skip(body.len().min(INLINE))));
        let mut sink = sink(0);
        sink.put(head);
        sink.put(first);
        self.ring.commit_several(Record { tag, form: SPREAD, len }.label(), slots);
        self.note_commit(slots);
        true
    }

    /// Publishes `record` in the next slot, and rings the peer's doorbell unless the peer polls this ring. In a stream
    /// of sends it also prefetches a later slot for writing.
    #[inline(always)]
    pub fn commit(&mut self, record: Record) {
        self.ring.commit(record.label());
        self.note_commit(1);
    }

    /// What follows the commit of a message in so many `slots`.
    #[inline(always)]
    fn note_commit(&self, slots: u64) {
        if self.is_across() {
            self.counts.add(Counter::ScifSends, 1);
        }
        let slot_ahead = |records| self.ring.slots().address(self.ring.slot_ahead(records));
        if self.link.patterns[self.lane.index()].note_sent(slot_ahead(0)) {
            let first = tuning::SLOTS_WRITTEN_AHEAD * slots;
            (first..first + slots).for_each(|slot| cache::prefetch_to_write(slot_ahead(slot)));
        }
        if self.watch.must_notify() {
            self.notify();
        }
    }

    #[cold]
    #[inline(never)]
    fn notify(&self) {
        self.link.notify(self.lane);
    }

    /// Takes a buffer from the pool of a SCIF peer. No quota applies, since no other peer uses that pool.
    #[inline(never)]
    pub fn take_own_buffer(
        &mut self,
        pool: &mut Pool,
        spec: BufferSpec,
    ) -> Result<Buffer, Refusal> {
        self.reclaim_buffers(pool);
        let buffer = pool.take(spec).ok_or(self.lack_of_buffers())?;
        self.held += buffer.size();
        Ok(buffer)
    }

    /// The refusal to give when no buffer is free. Waiting for this peer helps only if it has buffers to release.
    #[inline]
    pub fn lack_of_buffers(&self) -> Refusal {
        if self.in_flight.is_empty() { Refusal::Starved } else { Refusal::Full }
    }

    /// Returns to `pool` the buffers that the peer has finished reading. The peer writes the credit, so the time to
    /// load it also serves as a sample of the peer's distance.
    pub fn reclaim_buffers(&mut self, pool: &mut Pool) {
        let (ring, mut released) = (&mut self.ring, 0);
        let mut load = || {
            let free_before = ring.known_free_slots();
            released = ring.released();
            ring.known_free_slots() != free_before
        };
        if !self.link.distance.sample_if_due(&mut load) {
            load();
        }
        while self.in_flight.front().is_some_and(|(until, _)| *until <= released)
            && let Some((_, buffer)) = self.in_flight.pop_front()
        {
            self.held -= buffer.size();
            pool.put(buffer);
        }
    }
}
