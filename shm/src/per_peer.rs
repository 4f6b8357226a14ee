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

/// A first-in, first-out queue for each peer, for work that found no room in that peer's ring.
///
/// It lists the peers whose queue is not empty, so a poll costs nothing for the others, however many they are.
pub struct Backlogs<T> {
    backlogs: Vec<Backlog<T>>,
    waiting: Vec<PeerId>,
}

struct Backlog<T> {
    items: VecDeque<T>,
    /// While there are items, the peer's index in [`Backlogs::waiting`].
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
    /// Whether nothing waits for any peer.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether anything waits for `to`, which a new message must then not overtake.
    #[inline(always)]
    pub fn has_waiting(&self, to: PeerId) -> bool {
        !self.is_empty() && self.len(to) > 0
    }

    /// How many items wait for `to`.
    pub fn len(&self, to: PeerId) -> usize {
        self.backlogs.get(to.index()).map_or(0, |backlog| backlog.items.len())
    }

    /// The peers for which anything waits, in no particular order.
    pub fn waiting(&self) -> &[PeerId] {
        &self.waiting
    }

    /// The oldest item for `to`.
    pub fn front(&mut self, to: PeerId) -> Option<&mut T> {
        self.backlogs.get_mut(to.index())?.items.front_mut()
    }

    /// The newest item for `to`.
    pub fn back(&self, to: PeerId) -> Option<&T> {
        self.backlogs.get(to.index())?.items.back()
    }

    /// Queues `item` behind all others for `to`.
    pub fn push_back(&mut self, to: PeerId, item: T) {
        self.listed(to).push_back(item);
    }

    /// Queues `item` ahead of all others for `to`.
    pub fn push_front(&mut self, to: PeerId, item: T) {
        self.listed(to).push_front(item);
    }

    /// Takes out the oldest item for `to`.
    pub fn pop_front(&mut self, to: PeerId) -> Option<T> {
        self.pop(to, VecDeque::pop_front)
    }

    /// Takes out the newest item for `to`.
    pub fn pop_back(&mut self, to: PeerId) -> Option<T> {
        self.pop(to, VecDeque::pop_back)
    }

    /// Drops the items for a peer that has gone, and frees their memory.
    pub fn forget(&mut self, peer: PeerId) {
        self.pop(peer, |items| std::mem::take(items).pop_front());
    }

    /// Starts a round over the peers for which anything waits.
    pub fn round(&self) -> Round {
        Round { left: self.waiting.len(), at: 0, last: None }
    }

    /// The queue for `to`, which is about to get an item and so joins the list.
    fn listed(&mut self, to: PeerId) -> &mut VecDeque<T> {
        let backlog = entry(&mut self.backlogs, to);
        if backlog.items.is_empty() {
            backlog.listed_at = self.waiting.len();
            self.waiting.push(to);
        }
        &mut backlog.items
    }

    /// Takes an item out by `pop`, and the peer off the list if no item is left.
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

/// A visit to each peer of a [`Backlogs`] for which anything waits. It borrows nothing, so that its user can work
/// off a peer's items, with the rest of its own state, before it asks for the next peer.
pub struct Round {
    /// Bounds the round, since a peer that gets new items meanwhile is listed again.
    left: usize,
    at: usize,
    last: Option<PeerId>,
}

impl Round {
    /// The next peer to visit.
    pub fn next<T>(&mut self, backlogs: &Backlogs<T>) -> Option<PeerId> {
        self.left = self.left.checked_sub(1)?;
        // If the last peer has left the list, another has taken its place.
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
