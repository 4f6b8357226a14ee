//! Bounding the memory of the unexpected queue, by telling the peers that fill it to hold back.
//!
//! That helps only while the rank is receiving. One that polls on without doing so may need a message that is held
//! back, or may itself be sending before it receives, so the bound then gives way.

use std::time::{Duration, Instant};

use config::MAX_PAYLOAD;
use shm::{PeerId, entry};

/// Every send is eager that its size allows.
pub const FREE: u64 = 0;
/// From level 1 on, non-blocking sends of some size wait for their receive, as their callers keep the data anyway. At
/// this level, eager sends wait too, until the level falls.
pub const SPENT: u64 = 2;

/// A peer is left alone while it has at most this fraction of the budget.
const EXEMPT_SHARE_DIVISOR: usize = 128;

/// The bound doubles when the rank has polled for this long with no message of a peer that is held back received.
const STALL_LIMIT: Duration = Duration::from_millis(100);
/// The time between two polls counts up to this. A rank that computes for longer may be about to receive.
const LONGEST_GAP: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Account {
    held: usize,
    /// What the peer was last told.
    level: u64,
}

pub struct Budget {
    limit: usize,
    held: usize,
    accounts: Vec<Account>,
    /// While it is spent: when the rank last polled, and for how long it has done so in vain.
    stall: Option<(Instant, Duration)>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: 0, accounts: Vec::new(), stall: None }
    }

    fn level(&self) -> u64 {
        u64::from(self.held >= self.limit / 4) + u64::from(self.held >= self.limit)
    }

    /// Whether any peer may be held back, so that polls must be [noted](Self::note_poll).
    pub fn is_spent(&self) -> bool {
        self.held >= self.limit && self.held > 0
    }

    /// Notes that `bytes` more or fewer are held for `peer`. `tell` gets each peer whose level has changed, with the
    /// old level and the new.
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

    /// Notes a poll while it is spent, and gives way if that is due.
    pub fn note_poll(&mut self, now: Instant, tell: impl FnMut(PeerId, u64, u64)) {
        let (last_poll, polled) = self.stall.get_or_insert((now, Duration::ZERO));
        *polled += (now - std::mem::replace(last_poll, now)).min(LONGEST_GAP);
        if *polled >= STALL_LIMIT {
            (self.limit, self.stall) = (2 * self.held.max(MAX_PAYLOAD), None);
            self.review(0..self.accounts.len(), tell);
        }
    }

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
