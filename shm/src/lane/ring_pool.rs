//! A sender's long rings. A stream starts in its pair's short ring, borrows a long one while it is busy, and gives
//! that back once it has fallen silent and another wants one. Only the slots are shared; the books are private.

use config::Lane;
use policy::tuning;

use super::outbound::{Outbound, Outbounds, attached};
use crate::PeerId;
use crate::layout::{Home, POOLED_RINGS};
use crate::os::region::Words;
use crate::sync::ring::SLOT;
use crate::sync::write_only::WriteOnly;

/// No more than this many are lent for that reason. The rest are for streams that would have to wait.
const MOST_FOR_SPEED: usize = POOLED_RINGS / 4;

struct Lease {
    ring: usize,
    to: PeerId,
    /// The stream's count of records at its start, and when last looked at.
    first: u64,
    seen: u64,
    /// The pool's clock when that last changed.
    active_at: u64,
    /// The stream has left, and the ring is free once `seen` records are released.
    is_ending: bool,
}

pub struct RingPool {
    rings: Words,
    slots: usize,
    /// The next to be lent is last, so that no more are touched than have been needed at once.
    free: Vec<usize>,
    leases: Vec<Lease>,
    /// Counts the records of the streams that have or want a ring.
    clock: u64,
}

impl RingPool {
    pub fn new(home: &Home, lane: Lane) -> Self {
        let free = (0..POOLED_RINGS).rev().collect();
        Self { rings: home.rings(lane), slots: home.slots, free, leases: Vec::new(), clock: 0 }
    }

    /// Hands the stream to `to`, which is in its short ring and has a free slot, over to a long one if that is due.
    pub fn consider(&mut self, outbounds: &mut Outbounds, to: PeerId) {
        let outbound = attached(outbounds, to);
        let (sent, is_full) = (outbound.ring.committed(), outbound.ring.known_room() == 1);
        if !is_full && sent - outbound.considered_at < tuning::RECORDS_FOR_LONG_RING {
            return;
        }
        self.clock += sent - std::mem::replace(&mut outbound.considered_at, sent);
        self.recall_silent(outbounds);
        if (is_full || self.leases.len() < MOST_FOR_SPEED)
            && let Some(ring) = self.free.pop()
        {
            let (outbound, len) = (attached(outbounds, to), self.slots * SLOT);
            let slots = WriteOnly::new(self.rings.part(ring * len, len).into_words(), false);
            outbound.enter_pooled(ring, slots, self.slots);
            let (first, active_at) = (sent + 1, self.clock);
            self.leases.push(Lease { ring, to, first, seen: first, active_at, is_ending: false });
        }
    }

    fn recall_silent(&mut self, outbounds: &mut Outbounds) {
        let is_scarce = self.free.is_empty();
        let ended = self.leases.extract_if(.., |lease| {
            let outbound = attached(outbounds, lease.to);
            if lease.is_ending {
                return outbound.ring.released() >= lease.seen;
            }
            let sent = outbound.ring.committed();
            let silence = tuning::RECORDS_FOR_SILENCE
                << if is_scarce { 0 } else { 2 * outbound.recalls.min(8) };
            if sent > lease.seen {
                self.clock += sent - lease.seen;
                (lease.seen, lease.active_at) = (sent, self.clock);
            } else if self.clock - lease.active_at >= silence && can_return(outbound, lease) {
                outbound.leave_pooled();
                (lease.seen, lease.is_ending) = (sent + 1, true);
            }
            false
        });
        self.free.extend(ended.map(|lease| lease.ring));
    }

    /// Takes back what a peer that has gone had.
    pub fn forget(&mut self, peer: PeerId) {
        self.free
            .extend(self.leases.extract_if(.., |lease| lease.to == peer).map(|lease| lease.ring));
    }
}

/// Whether the reader has left the short ring, and there is a slot in which to send it back there.
fn can_return(outbound: &mut Outbound, lease: &Lease) -> bool {
    outbound.ring.released() >= lease.first && outbound.ring.known_room() > 0
}
