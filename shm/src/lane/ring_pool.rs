//! A sender's pool of long rings, which keeps memory from growing with the number of peers.
//!
//! A stream starts in its pair's short ring, and is assigned a long ring when it gets busy. The pool reclaims that ring
//! once the stream has fallen silent while others go on. Only the slots are shared; the bookkeeping is private.

use config::Lane;
use policy::tuning;

use super::outbound::{Outbound, Outbounds, attached};
use crate::PeerId;
use crate::layout::{Home, POOLED_RINGS};
use crate::os::region::Words;
use crate::sync::ring::SLOT;
use crate::sync::write_only::WriteOnly;

/// A stream that has not filled its short ring gets a long one only while fewer than this many are assigned. The rest
/// are kept for streams that would otherwise have to wait.
const MOST_FOR_SPEED: usize = POOLED_RINGS / tuning::RINGS_FOR_SPEED_FRACTION;

/// The assignment of long ring number `ring` to the stream to one peer.
struct Assignment {
    ring: usize,
    to: PeerId,
    /// The number of the stream's first record in this ring. Once the credit reaches it, the reader has left the short
    /// ring.
    first: u64,
    /// The stream's count of records when the pool last looked, from which it tells whether the stream is active.
    seen: u64,
    /// The pool's `clock` when `seen` last grew.
    active_at: u64,
    /// Whether the stream has gone back to its short ring. The long ring is free once the credit reaches `seen`.
    is_ending: bool,
}

pub struct RingPool {
    rings: Words,
    /// How many slots each long ring has.
    slots: usize,
    /// The unassigned rings, as a stack, so that a program touches no more rings than it has needed at one time.
    free: Vec<usize>,
    assigned: Vec<Assignment>,
    /// The total of records of the streams that have or want a long ring. Silence is measured by this count and not by
    /// time, so a pause of the whole program costs no stream its ring.
    clock: u64,
}

impl RingPool {
    pub fn new(home: &Home, lane: Lane) -> Self {
        let free = (0..POOLED_RINGS).rev().collect();
        Self { rings: home.rings(lane), slots: home.slots, free, assigned: Vec::new(), clock: 0 }
    }

    /// Assigns a long ring to the stream to `to`, if it has filled its short ring or has sent `RECORDS_FOR_LONG_RING`
    /// records since the last attempt. The stream must be in its short ring, with a free slot for the hand-over.
    pub fn consider(&mut self, outbounds: &mut Outbounds, to: PeerId) {
        let outbound = attached(outbounds, to);
        let (sent, is_full) = (outbound.ring.committed(), outbound.ring.known_free_slots() == 1);
        if !is_full && sent - outbound.considered_at < tuning::RECORDS_FOR_LONG_RING {
            return;
        }
        self.clock += sent - std::mem::replace(&mut outbound.considered_at, sent);
        self.reclaim_silent(outbounds);
        if (is_full || self.assigned.len() < MOST_FOR_SPEED)
            && let Some(ring) = self.free.pop()
        {
            let (outbound, len) = (attached(outbounds, to), self.slots * SLOT);
            let slots = WriteOnly::shared(self.rings.part(ring * len, len).into_words());
            outbound.enter_pooled(ring, slots, self.slots);
            let (first, active_at) = (sent + 1, self.clock);
            self.assigned.push(Assignment {
                ring,
                to,
                first,
                seen: first,
                active_at,
                is_ending: false,
            });
        }
    }

    /// Sends silent streams back to their short rings, and frees the long rings whose readers have left them. While
    /// rings are free, a stream that has lost a ring before may stay silent for longer.
    fn reclaim_silent(&mut self, outbounds: &mut Outbounds) {
        let is_scarce = self.free.is_empty();
        let ended = self.assigned.extract_if(.., |assignment| {
            let outbound = attached(outbounds, assignment.to);
            if assignment.is_ending {
                return outbound.ring.released() >= assignment.seen;
            }
            let sent = outbound.ring.committed();
            let silence = tuning::RECORDS_FOR_SILENCE
                << if is_scarce { 0 } else { 2 * outbound.rings_reclaimed.min(8) };
            if sent > assignment.seen {
                self.clock += sent - assignment.seen;
                (assignment.seen, assignment.active_at) = (sent, self.clock);
            } else if self.clock - assignment.active_at >= silence
                && can_return(outbound, assignment)
            {
                outbound.leave_pooled();
                (assignment.seen, assignment.is_ending) = (sent + 1, true);
            }
            false
        });
        self.free.extend(ended.map(|assignment| assignment.ring));
    }

    /// Frees the ring of a peer that has gone, without waiting for a credit that will never come.
    pub fn forget(&mut self, peer: PeerId) {
        self.free.extend(
            self.assigned
                .extract_if(.., |assignment| assignment.to == peer)
                .map(|assignment| assignment.ring),
        );
    }
}

/// Whether the stream can go back to its short ring: the reader must have left that ring, and the long ring needs a
/// free slot for the hand-over.
fn can_return(outbound: &mut Outbound, assignment: &Assignment) -> bool {
    outbound.ring.released() >= assignment.first && outbound.ring.known_free_slots() > 0
}
