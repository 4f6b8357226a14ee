//! Bounds the memory of the unexpected queue to the parameter `eager_budget`, by raising the backpressure level of the
//! peers that fill it.
//!
//! Holding senders back helps only while this rank receives their messages. A rank that keeps polling without receiving
//! any may be waiting for a message that is held back, so the limit then doubles, which prevents a deadlock.

use std::time::{Duration, Instant};

use config::MAX_PAYLOAD;
use shm::{PeerId, entry};

/// The backpressure level at which every send up to `eager_limit` is eager.
pub const FREE: u64 = 0;
/// The backpressure level at which eager sends wait in the sender's backlog. At the level between `FREE` and this one,
/// only longer non-blocking sends turn to rendezvous, since their callers keep the data anyway.
pub const SPENT: u64 = 2;

/// A peer whose messages take at most the limit divided by this is never held back, so that one flooding peer does not
/// stall the others.
const EXEMPT_SHARE_DIVISOR: usize = 128;

/// The limit doubles once the rank has polled for this long without receiving a message from a peer that is held back.
const STALL_LIMIT: Duration = Duration::from_millis(100);
/// The time between two polls counts towards [`STALL_LIMIT`] only up to this. A rank that computes between its polls is
/// not stuck, and may be about to receive.
const LONGEST_GAP: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Account {
    /// The bytes that this peer's messages take in the unexpected queue.
    held: usize,
    /// The backpressure level that the peer was last given.
    level: u64,
}

/// How many bytes the unexpected queue holds, in all and for each peer.
pub struct Budget {
    limit: usize,
    held: usize,
    accounts: Vec<Account>,
    /// While the budget is spent: the time of the last poll, and how long the rank has polled in vain.
    stall: Option<(Instant, Duration)>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: 0, accounts: Vec::new(), stall: None }
    }

    /// The level for the peers that are not exempt: 1 from a quarter of the limit on, and [`SPENT`] at the limit.
    fn level(&self) -> u64 {
        u64::from(self.held >= self.limit / 4) + u64::from(self.held >= self.limit)
    }

    /// Whether senders may be held back, in which case each poll must call [`Self::note_poll`].
    pub fn is_spent(&self) -> bool {
        self.held >= self.limit && self.held > 0
    }

    /// Records that the queue holds `bytes` more for `peer`, or fewer if `bytes` is negative. `tell` is called for each
    /// peer whose backpressure level changes, with the old level and the new.
    #[inline]
    pub fn change(&mut self, peer: PeerId, bytes: isize, tell: impl FnMut(PeerId, u64, u64)) {
        let (before, account) = (self.level(), entry(&mut self.accounts, peer));
        account.held = account.held.wrapping_add_signed(bytes);
        self.held = self.held.wrapping_add_signed(bytes);
        if before < SPENT || (bytes < 0 && account.level == SPENT) {
            self.stall = None;
        }
        match (before, self.level()) {
            (FREE, FREE) => {}
            (before, now) if before == now => self.review(peer.index()..peer.index() + 1, tell),
            _ => self.review(0..self.accounts.len(), tell),
        }
    }

    /// Records a poll made while the budget is spent, and raises the limit after [`STALL_LIMIT`] of such polls.
    pub fn note_poll(&mut self, now: Instant, tell: impl FnMut(PeerId, u64, u64)) {
        let (last_poll, polled) = self.stall.get_or_insert((now, Duration::ZERO));
        *polled += (now - std::mem::replace(last_poll, now)).min(LONGEST_GAP);
        if *polled >= STALL_LIMIT {
            (self.limit, self.stall) = (2 * self.held.max(MAX_PAYLOAD), None);
            self.review(0..self.accounts.len(), tell);
        }
    }

    /// Works out the level of each of `peers` again, and calls `tell` for those whose level has changed.
    fn review(&mut self, peers: std::ops::Range<usize>, mut tell: impl FnMut(PeerId, u64, u64)) {
        let (common, share) = (self.level(), self.limit / EXEMPT_SHARE_DIVISOR);
        for index in peers {
            let account = &mut self.accounts[index];
            let level = if account.held > share { common } else { FREE };
            let before = std::mem::replace(&mut account.level, level);
            if before != level {
                tell(PeerId(index as u32), before, level);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    const TIGHT: u64 = FREE + 1;

    use super::*;

    #[test]
    fn those_that_fill_the_queue_are_held_back_until_it_empties() {
        let mut budget = Budget::new(12_800);
        let mut change = |peer, bytes| {
            let mut told = Vec::new();
            budget.change(PeerId(peer), bytes, |peer, _, level| told.push((peer.0, level)));
            told
        };
        assert_eq!([change(1, 100), change(2, 1000)], [[], []]);
        assert_eq!(change(3, 3000), [(2, TIGHT), (3, TIGHT)]);
        assert_eq!(change(3, 9000), [(2, SPENT), (3, SPENT)]);
        assert_eq!(change(1, 1), [(1, SPENT)]);
        assert_eq!(change(3, -12_000), [(1, FREE), (2, FREE), (3, FREE)]);
    }

    #[test]
    fn it_gives_way_to_a_rank_that_only_polls_and_not_to_one_that_receives_or_computes() {
        let polls_to_give_way = |gap_ms: u64, receives: bool| {
            let (mut budget, start) = (Budget::new(1 << 20), Instant::now());
            budget.change(PeerId(1), 2 << 20, |_, _, _| {});
            (0..1000).find(|poll| {
                budget.change(PeerId(1), -isize::from(receives), |_, _, _| {});
                budget.note_poll(start + Duration::from_millis(poll * gap_ms), |_, _, _| {});
                !budget.is_spent()
            })
        };
        assert_eq!(polls_to_give_way(1, false), Some(100));
        assert_eq!(polls_to_give_way(1000, false), Some(10));
        assert_eq!(polls_to_give_way(1, true), None);
    }
}
