//! Tables with an entry for each peer, and the backlog of what could not be sent to a peer yet.

use std::collections::VecDeque;

use crate::id::PeerId;

/// The entry for `peer` in a table that grows on demand, so that a job pays only for the peers that it uses.
#[inline(always)]
pub fn entry<T: Default>(table: &mut Vec<T>, peer: PeerId) -> &mut T {
    if table.len() <= peer.index() {
        table.resize_with(peer.index() + 1, T::default);
    }
    &mut table[peer.index()]
}

/// A first-in, first-out queue for each peer, for work that found no free slot in that peer's ring.
///
/// It lists the peers whose queue is not empty, so a poll costs nothing for the others, however many they are.
pub struct Backlogs<T> {
    backlogs: Vec<Backlog<T>>,
    waiting: Vec<PeerId>,
}

struct Backlog<T> {
    items: VecDeque<T>,
    /// The peer's index in [`Backlogs::waiting`] while it has items, so that it can be removed without a search.
    listed_at: usize,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), listed_at: 0 }
    }
}

impl<T> Default for Backlogs<T> {
    fn default() -> Self {
        Self { backlogs: Vec::new(), waiting: Vec::new() }
    }
}

impl<T> Backlogs<T> {
    /// Whether no item waits for any peer, so that a poll can skip the backlogs.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether any item waits for `to`, in which case a new message must queue behind it to keep the order.
    #[inline(always)]
    pub fn has_waiting(&self, to: PeerId) -> bool {
        !self.is_empty() && self.len(to) > 0
    }

    /// How many items wait for `to`. A peer that never had a backlog has no table entry, and counts as 0.
    pub fn len(&self, to: PeerId) -> usize {
        self.backlogs.get(to.index()).map_or(0, |backlog| backlog.items.len())
    }

    /// The peers whose queue is not empty, in no particular order.
    pub fn waiting(&self) -> &[PeerId] {
        &self.waiting
    }

    /// The oldest item for `to`, which is the next to send. It is mutable so that the caller can record partial
    /// progress.
    pub fn front(&mut self, to: PeerId) -> Option<&mut T> {
        self.backlogs.get_mut(to.index())?.items.front_mut()
    }

    /// The item that was queued last for `to`, or `None` if nothing waits for that peer.
    pub fn back(&self, to: PeerId) -> Option<&T> {
        self.backlogs.get(to.index())?.items.back()
    }

    /// Queues `item` behind all others for `to`, which keeps messages in the order of their sends.
    pub fn push_back(&mut self, to: PeerId, item: T) {
        self.listed(to).push_back(item);
    }

    /// Queues `item` ahead of all others for `to`, so that it is the next to be sent.
    pub fn push_front(&mut self, to: PeerId, item: T) {
        self.listed(to).push_front(item);
    }

    /// Removes the oldest item for `to`. A peer whose queue becomes empty leaves [`Self::waiting`].
    pub fn pop_front(&mut self, to: PeerId) -> Option<T> {
        self.pop(to, VecDeque::pop_front)
    }

    /// Removes the newest item for `to`. A peer whose queue becomes empty leaves [`Self::waiting`].
    pub fn pop_back(&mut self, to: PeerId) -> Option<T> {
        self.pop(to, VecDeque::pop_back)
    }

    /// Drops the items for a peer that has gone, and frees their memory.
    pub fn forget(&mut self, peer: PeerId) {
        self.pop(peer, |items| std::mem::take(items).pop_front());
    }

    /// Starts a [`Round`], which visits each peer whose queue is not empty.
    pub fn round(&self) -> Round {
        Round { left: self.waiting.len(), at: 0, last: None }
    }

    /// The queue for `to`, after adding `to` to `waiting` if need be. The caller must push an item, since only peers
    /// with items may be listed.
    fn listed(&mut self, to: PeerId) -> &mut VecDeque<T> {
        let backlog = entry(&mut self.backlogs, to);
        if backlog.items.is_empty() {
            backlog.listed_at = self.waiting.len();
            self.waiting.push(to);
        }
        &mut backlog.items
    }

    /// Removes an item for `to` by calling `pop`, and removes `to` from `waiting` if its queue is then empty.
    fn pop(&mut self, to: PeerId, pop: impl FnOnce(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        let Backlog { items, listed_at } = self.backlogs.get_mut(to.index())?;
        let (item, at) = (pop(items)?, *listed_at);
        if items.is_empty() {
            self.waiting.swap_remove(at);
            if let Some(moved) = self.waiting.get(at) {
                self.backlogs[moved.index()].listed_at = at;
            }
        }
        Some(item)
    }
}

/// An iterator over the peers of a [`Backlogs`] that have items. It borrows nothing, so its user can send and remove a
/// peer's items before it asks for the next peer.
pub struct Round {
    /// How many more peers may be visited. This bounds the round, since a peer that gets new items meanwhile is listed
    /// again.
    left: usize,
    /// The index in `Backlogs::waiting` at which `last`, the peer visited last, was found.
    at: usize,
    last: Option<PeerId>,
}

impl Round {
    /// The next peer that has items in `backlogs`, or `None` at the end of the round.
    pub fn next<T>(&mut self, backlogs: &Backlogs<T>) -> Option<PeerId> {
        self.left = self.left.checked_sub(1)?;
        // If the last peer's queue was emptied, `swap_remove` has moved an unvisited peer to `at`, so the index must
        // stay.
        if backlogs.waiting.get(self.at).copied() == self.last {
            self.at += 1;
        }
        self.last = backlogs.waiting.get(self.at).copied();
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_visits_each_waiting_peer_once_and_items_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut backlogs, mut model) = (Backlogs::default(), vec![VecDeque::new(); 9]);
        for item in 0..5000 {
            let to = PeerId(random.u32(..9));
            backlogs.push_back(to, item);
            model[to.index()].push_back(item);
            if random.u8(..50) == 0 {
                backlogs.forget(to);
                model[to.index()].clear();
            }
            if random.u8(..4) > 0 {
                continue;
            }
            let waiting = Vec::from_iter((0..9).filter(|peer| !model[*peer].is_empty()));
            let (mut round, mut visited) = (backlogs.round(), Vec::new());
            while let Some(to) = round.next(&backlogs) {
                visited.push(to.index());
                for _ in 0..random.u8(..3) {
                    assert_eq!(backlogs.pop_front(to), model[to.index()].pop_front());
                }
            }
            visited.sort_unstable();
            assert_eq!(visited, waiting);
        }
    }
}
