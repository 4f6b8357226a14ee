//! The ring to one peer, and a reservation in it.

use std::collections::VecDeque;
use std::sync::Arc;

use config::{Counter, Counts, Lane};
use policy::tuning;

use super::message::INLINE;
use super::pool::{Buffer, Pool, Shape};
use super::record::{HAND_OVER, Record};
use crate::layout::Inbox;
use crate::os::cache;
use crate::os::region::Words;
use crate::sync::doorbell::Watch;
use crate::sync::ring::Producer;
use crate::sync::write_only::WriteOnly;
use crate::{Link, PeerId, Refusal, Source};

/// By peer.
pub type Outbounds = Vec<Option<Box<Outbound>>>;

/// The ring to a peer that is known to be attached.
#[inline(always)]
pub fn attached(outbounds: &mut Outbounds, to: PeerId) -> &mut Outbound {
    outbounds[to.index()].as_mut().expect("the peer is attached")
}

pub struct Outbound {
    pub ring: Producer<Words>,
    /// The ring is short, and its last free slot is kept for a hand-over.
    pub is_short: bool,
    /// The count of records when a long ring was last thought of, and how often it has given one back.
    pub considered_at: u64,
    pub recalls: u32,
    /// A message has been refused for lack of a credit.
    pub is_stalled: bool,
    watch: Watch<Words>,
    pub backpressure: Words,
    pub link: Arc<Link>,
    lane: Lane,
    /// Buffers that the peer has yet to let go of, each with the count of records up to its own.
    pub loans: VecDeque<(u64, Buffer)>,
    /// The bytes in `loans`, and in buffers that are being filled for this peer.
    pub held: usize,
    pub is_borrower: bool,
    /// Which of the sender's pools they come from.
    pub pool: usize,
    counts: &'static Counts,
}

impl Outbound {
    pub fn new(
        lane: Lane,
        link: Arc<Link>,
        pool: usize,
        is_short: bool,
        counts: &'static Counts,
    ) -> Self {
        Self {
            ring: link.inbox.producer(lane, &link.outbox),
            is_short,
            considered_at: 0,
            recalls: 0,
            is_stalled: false,
            watch: link.inbox.watch(lane),
            backpressure: link.inbox.backpressure(lane),
            link,
            lane,
            loans: VecDeque::new(),
            held: 0,
            is_borrower: false,
            pool,
            counts,
        }
    }

    #[inline(always)]
    pub fn is_across(&self) -> bool {
        self.ring.slots().is_across()
    }

    /// Whether a slot is known to be free.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.ring.known_room() > u64::from(self.is_short)
    }

    /// Goes on in the pooled ring with this number.
    pub fn enter_pooled(&mut self, ring: usize, slots: WriteOnly<Words>, count: usize) {
        self.hand_over(ring + 1, (slots, count));
    }

    /// Goes on in the short ring.
    pub fn leave_pooled(&mut self) {
        self.hand_over(0, self.link.inbox.first_ring(self.lane, &self.link.outbox));
        (self.considered_at, self.recalls) =
            (self.ring.committed(), self.recalls.saturating_add(1));
    }

    fn hand_over(&mut self, number: usize, (slots, count): (WriteOnly<Words>, usize)) {
        self.ring.hand_over(Record { tag: 0, form: HAND_OVER, len: number }.label(), slots, count);
        self.is_short = number == 0;
        if self.watch.must_notify() {
            self.notify();
        }
    }

    /// Asks to be woken by the next credit. Returns whether nothing is left to ask: no credit crosses a bus with a call.
    pub fn announce_stall(&self) -> bool {
        self.link.outbox.shared().is_none_or(|peers| peers.stall(self.lane).enlist(Inbox::WRITER))
    }

    /// Sends a message through shared memory, if it fits a slot and one is known to be free.
    #[inline(always)]
    pub fn send_short(&mut self, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        // Leaving links across a bus to the general path keeps any test from coming between the stores.
        let fits = !self.is_across() && head.len() <= INLINE && body.len() <= INLINE - head.len();
        if !fits || !self.has_room() {
            return false;
        }
        let mut sink = self.ring.slots().sink(self.ring.payload(), INLINE);
        sink.put(head);
        sink.put(body);
        self.commit(Record { tag, form: 0, len: head.len() + body.len() });
        true
    }

    #[inline(always)]
    pub fn commit(&mut self, record: Record) {
        self.ring.commit(record.label());
        if self.is_across() {
            self.counts.add(Counter::ScifSends, 1);
        }
        let slot_ahead = |records| self.ring.slots().address(self.ring.slot_ahead(records));
        if self.link.patterns[self.lane.index()].note_sent(slot_ahead(0)) {
            cache::prefetch_to_write(slot_ahead(tuning::SLOTS_WRITTEN_AHEAD));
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

    /// A buffer from a pool that is this peer's alone, and so needs no quota.
    #[inline(never)]
    pub fn take_own_buffer(&mut self, pool: &mut Pool, shape: Shape) -> Result<Buffer, Refusal> {
        self.reclaim(pool);
        let buffer = pool.take(shape).ok_or(self.lack_of_buffers())?;
        self.held += buffer.size();
        Ok(buffer)
    }

    /// What it means that no buffer is to be had. Waiting helps only if this peer has some to let go of.
    #[inline]
    pub fn lack_of_buffers(&self) -> Refusal {
        if self.loans.is_empty() { Refusal::Starved } else { Refusal::Full }
    }

    /// Puts back the buffers that the peer has finished with.
    pub fn reclaim(&mut self, pool: &mut Pool) {
        let (ring, mut released) = (&mut self.ring, 0);
        let mut load = || {
            let room = ring.known_room();
            released = ring.released();
            ring.known_room() != room
        };
        if !self.link.distance.sample_if_due(&mut load) {
            load();
        }
        while self.loans.front().is_some_and(|(until, _)| *until <= released)
            && let Some((_, buffer)) = self.loans.pop_front()
        {
            self.held -= buffer.size();
            pool.put(buffer);
        }
    }
}
