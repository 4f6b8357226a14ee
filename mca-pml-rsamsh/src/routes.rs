//! Which ranks of each communicator this PML carries messages for, and which are left to the inner PML. Both ends of a
//! pair must reach the same answer, since a send through one PML never meets a receive in the other.

use rustc_hash::FxHashSet;
use shm::PeerId;

use crate::aliases::Name;

/// How envelopes name a communicator.
#[derive(Clone, Copy)]
pub struct Naming {
    /// The context id that all ranks have, or else this process's alias.
    pub context: u32,
    /// What the alias stands for, if it is one.
    pub name: Option<Name>,
}

/// Maps between the ranks that this PML carries in one communicator and their peer ids.
pub struct Routes {
    /// The carried ranks, sorted by rank, for finding the peer of a send or a receive.
    by_rank: Box<[(i32, PeerId)]>,
    first_rank: i32,
    /// The inner PML carries some ranks of the communicator, so a receive from any source must ask it too.
    pub is_mixed: bool,
    pub naming: Naming,
    /// The same pairs sorted by peer, for finding the `MPI_SOURCE` of a receive from any source.
    by_peer: Box<[(i32, PeerId)]>,
    /// The peers that know the alias.
    pub introduced: FxHashSet<PeerId>,
}

impl Routes {
    /// The routes of a communicator whose remote group is `ranks`, each with its peer if it is a neighbour. `None` leaves
    /// all of them to the inner PML, since this process has no neighbour there but itself.
    pub fn new(ranks: impl Iterator<Item = Option<PeerId>>, naming: Naming) -> Option<Self> {
        let (mut by_rank, mut is_mixed) = (Vec::new(), false);
        for (rank, peer) in (0..).zip(ranks) {
            match peer {
                Some(peer) => by_rank.push((rank, peer)),
                None => is_mixed = true,
            }
        }
        let is_of_use = !is_mixed || by_rank.iter().any(|(_, peer)| *peer != PeerId::OWN);
        let first_rank = by_rank.first().filter(|_| is_of_use)?.0;
        let mut by_peer = by_rank.clone();
        by_peer.sort_unstable_by_key(|(_, peer)| peer.0);
        let (by_rank, by_peer) = (by_rank.into(), by_peer.into());
        Some(Self { by_rank, first_rank, is_mixed, naming, by_peer, introduced: <_>::default() })
    }

    /// The peer that has this `rank`, or `None` if the inner PML carries that rank.
    #[inline(always)]
    pub fn peer(&self, rank: i32) -> Option<PeerId> {
        // The ranks of a host are usually consecutive, so the offset from `first_rank` usually spares the search.
        match self.by_rank.get(rank.wrapping_sub(self.first_rank) as usize) {
            Some(&(found, peer)) if found == rank => Some(peer),
            _ => self.search(rank),
        }
    }

    #[inline(never)]
    fn search(&self, rank: i32) -> Option<PeerId> {
        let at = self.by_rank.binary_search_by_key(&rank, |(rank, _)| *rank).ok()?;
        Some(self.by_rank[at].1)
    }

    /// The rank that `peer` has in the communicator, if this PML carries it.
    pub fn rank(&self, peer: PeerId) -> Option<i32> {
        let at = self.by_peer.binary_search_by_key(&peer.0, |(_, peer)| peer.0).ok()?;
        Some(self.by_peer[at].0)
    }

    /// Whether `peer` can tell the communicator from an envelope.
    #[inline(always)]
    pub fn is_known_to(&self, peer: PeerId) -> bool {
        self.naming.name.is_none() || self.introduced.contains(&peer)
    }
}

/// The routes of all communicators, by their index in this process. `None` leaves a whole communicator to the inner PML.
#[derive(Default)]
pub struct RouteTable(Vec<Option<Routes>>);

impl RouteTable {
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&Routes> {
        self.0.get(index as usize)?.as_ref()
    }

    /// The index of the communicator that envelopes name by `context`.
    pub fn index_of(&self, context: u32) -> Option<u32> {
        let has_it = |index: &u32| self.get(*index).is_some_and(|it| it.naming.context == context);
        [context].into_iter().chain(0..self.0.len() as u32).find(has_it)
    }

    pub fn get_mut(&mut self, index: u32) -> Option<&mut Routes> {
        self.0.get_mut(index as usize)?.as_mut()
    }

    pub fn insert(&mut self, index: u32, routes: Routes) {
        self.0.resize_with(self.0.len().max(index as usize + 1), || None);
        self.0[index as usize] = Some(routes);
    }

    pub fn remove(&mut self, index: u32) -> Option<Routes> {
        self.0.get_mut(index as usize)?.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each rank, whether the rank `own` sends to it through this PML. Each of `hosts` is the host of a rank.
    fn carried(hosts: &[u8], own: usize) -> Vec<bool> {
        let peer = |rank| PeerId(((own + hosts.len() - rank) % hosts.len()) as u32);
        let peers = (0..hosts.len()).map(|rank| (hosts[rank] == hosts[own]).then_some(peer(rank)));
        let routes = Routes::new(peers, Naming { context: 0, name: None });
        let is_carried = |rank: usize| {
            let found =
                routes.as_ref().and_then(|routes| Some((routes, routes.peer(rank as i32)?)));
            found
                .inspect(|(routes, found)| {
                    assert_eq!((*found, routes.rank(*found)), (peer(rank), Some(rank as i32)))
                })
                .is_some()
        };
        let carried: Vec<_> = (0..hosts.len()).map(is_carried).collect();
        assert!(routes.is_none_or(|routes| routes.is_mixed == carried.contains(&false)));
        carried
    }

    #[test]
    fn both_ends_choose_alike() {
        for code in 0..3_u32.pow(5) {
            let hosts = Vec::from_iter((0..5).map(|rank| (code / 3_u32.pow(rank) % 3) as u8));
            let all: Vec<_> = (0..5).map(|own| carried(&hosts, own)).collect();
            assert!(
                (0..25).all(|pair| all[pair / 5][pair % 5] == all[pair % 5][pair / 5]),
                "{hosts:?}"
            );
        }
    }

    #[test]
    fn a_host_keeps_its_own_ranks_wherever_they_stand() {
        let hosts = [1, 0, 1, 0, 0, 2];
        assert_eq!(carried(&hosts, 1), [false, true, false, true, true, false]);
        assert_eq!(carried(&hosts, 5), [false; 6]);
    }
}
