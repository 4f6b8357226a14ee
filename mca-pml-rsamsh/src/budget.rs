//! Bounding the memory of the unexpected queue, by telling the peers that fill it to hold back.

use engine::entry;
use shm::PeerId;

/// Every send is eager that its size allows.
pub const FREE: u64 = 0;
/// Non-blocking sends of some size are to wait for their receive, as their callers keep the data anyway.
pub const TIGHT: u64 = 1;
/// All sends are.
pub const SPENT: u64 = 2;

/// A peer is left alone while it has at most this fraction of the budget.
const SHARES: usize = 128;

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
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: 0, accounts: Vec::new() }
    }

    fn level(&self) -> u64 {
        u64::from(self.held >= self.limit / 4) + u64::from(self.held >= self.limit)
    }

    /// Notes that `bytes` more or fewer are held for `peer`, and has `tell` pass on each level that has changed.
    #[inline]
    pub fn change(&mut self, peer: PeerId, bytes: isize, mut tell: impl FnMut(PeerId, u64)) {
        let (before, account) = (self.level(), entry(&mut self.accounts, peer));
        account.held = account.held.wrapping_add_signed(bytes);
        self.held = self.held.wrapping_add_signed(bytes);
        let now = self.level();
        let affected = match (before, now) {
            (FREE, FREE) => return,
            _ if before == now => peer.index()..peer.index() + 1,
            _ => 0..self.accounts.len(),
        };
        for index in affected {
            let account = &mut self.accounts[index];
            let level = if account.held > self.limit / SHARES { now } else { FREE };
            if std::mem::replace(&mut account.level, level) != level {
                tell(PeerId(index as u32), level);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_fill_the_queue_are_held_back_until_it_empties() {
        let mut budget = Budget::new(12_800);
        let mut change = |peer, bytes| {
            let mut told = Vec::new();
            budget.change(PeerId(peer), bytes, |peer, level| told.push((peer.0, level)));
            told
        };
        assert_eq!([change(1, 100), change(2, 1000)], [[], []]);
        assert_eq!(change(3, 3000), [(2, TIGHT), (3, TIGHT)]);
        assert_eq!(change(3, 9000), [(2, SPENT), (3, SPENT)]);
        assert_eq!(change(1, 1), [(1, SPENT)]);
        assert_eq!(change(3, -12_000), [(1, FREE), (2, FREE), (3, FREE)]);
    }
}
