//! Which ranks of each communicator this PML carries messages for, and which are left to ob1. Both ends of a pair must
//! reach the same answer, since a send through one PML never meets a receive in the other.

use shm::PeerId;

/// A process of this job, on this host, that also runs rsamsh's PML.
#[derive(Clone, Copy)]
pub struct Neighbour {
    pub peer: PeerId,
    pub has_threads: bool,
}

/// Maps between the ranks that this PML carries in one communicator and their peer ids.
pub struct Routes {
    /// The carried ranks, sorted by rank, for finding the peer of a send or a receive.
    by_rank: Box<[(i32, PeerId)]>,
    /// The same pairs sorted by peer, for finding the `MPI_SOURCE` of a receive from any source.
    by_peer: Box<[(i32, PeerId)]>,
    first_rank: i32,
    /// ob1 carries some ranks of the communicator, so a receive from any source must be posted in ob1 too.
    pub is_mixed: bool,
}

impl Routes {
    /// The routes of a communicator whose remote group is `ranks`, or `None` if ob1 is to carry all of them.
    /// `has_outsiders` says that some member of either group is no neighbour, and `has_threads` that this process uses
    /// `MPI_THREAD_MULTIPLE`.
    pub fn new(
        ranks: impl Iterator<Item = Option<Neighbour>>,
        has_outsiders: bool,
        has_threads: bool,
    ) -> Option<Self> {
        // With outsiders, a receive from any source needs a twin in ob1, and cancelling a twin is not thread-safe. So
        // both ends leave to ob1 any pair in which either process has threads.
        let is_barred = |has_threads| has_outsiders && has_threads;
        let (mut by_rank, mut is_mixed) = (Vec::new(), false);
        for (rank, neighbour) in (0..).zip(ranks) {
            match neighbour.filter(|neighbour| !is_barred(neighbour.has_threads)) {
                Some(neighbour) => by_rank.push((rank, neighbour.peer)),
                None => is_mixed = true,
            }
        }
        let is_of_use = !is_mixed || by_rank.iter().any(|(_, peer)| *peer != PeerId::OWN);
        let first_rank = by_rank.first().filter(|_| is_of_use && !is_barred(has_threads))?.0;
        let mut by_peer = by_rank.clone();
        by_peer.sort_unstable_by_key(|(_, peer)| peer.0);
        Some(Self { by_rank: by_rank.into(), by_peer: by_peer.into(), first_rank, is_mixed })
    }

    /// The peer that has this `rank`, or `None` if ob1 carries that rank.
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
}

/// The routes of all communicators, indexed by context id. `None` leaves a whole communicator to ob1.
#[derive(Default)]
pub struct RouteTable(Vec<Option<Routes>>);

impl RouteTable {
    pub fn get(&self, context: u16) -> Option<&Routes> {
        self.0.get(usize::from(context))?.as_ref()
    }

    pub fn set(&mut self, context: u16, routes: Option<Routes>) {
        self.0.resize_with(self.0.len().max(usize::from(context) + 1), || None);
        self.0[usize::from(context)] = routes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each rank, whether the rank `own` sends to it through this PML. Each of `ranks` is the number of a host, and
    /// whether the rank has threads.
    fn carried(ranks: &[(u8, bool)], own: usize) -> Vec<bool> {
        let peer = |rank| PeerId(((own + ranks.len() - rank) % ranks.len()) as u32);
        let neighbours = ranks.iter().enumerate().map(|(rank, &(host, has_threads))| {
            (host == ranks[own].0).then_some(Neighbour { peer: peer(rank), has_threads })
        });
        let has_outsiders = neighbours.clone().any(|neighbour| neighbour.is_none());
        let routes = Routes::new(neighbours, has_outsiders, ranks[own].1);
        let is_carried = |rank: usize| {
            let found =
                routes.as_ref().and_then(|routes| Some((routes, routes.peer(rank as i32)?)));
            found
                .inspect(|(routes, found)| {
                    assert_eq!((*found, routes.rank(*found)), (peer(rank), Some(rank as i32)))
                })
                .is_some()
        };
        let carried: Vec<_> = (0..ranks.len()).map(is_carried).collect();
        assert!(routes.is_none_or(|routes| routes.is_mixed == carried.contains(&false)
            && !(routes.is_mixed && ranks[own].1)));
        carried
    }

    #[test]
    fn both_ends_choose_alike_and_no_rank_with_threads_needs_a_twin() {
        for code in 0..1 << 10 {
            let ranks: Vec<_> = (0..5)
                .map(|rank| ((code >> rank & 1) as u8, code >> (5 + rank) & 1 == 1))
                .collect();
            let all: Vec<_> = (0..5).map(|own| carried(&ranks, own)).collect();
            assert!(
                (0..25).all(|pair| all[pair / 5][pair % 5] == all[pair % 5][pair / 5]),
                "{ranks:?}"
            );
        }
    }

    #[test]
    fn a_host_keeps_its_own_ranks_wherever_they_stand() {
        let ranks = [(1, false), (0, false), (1, false), (0, false), (0, true), (2, false)];
        assert_eq!(carried(&ranks, 1), [false, true, false, true, false, false]);
        assert_eq!(carried(&ranks, 5), [false; 6]);
        assert_eq!(carried(&[(0, true), (0, false)], 0), [true; 2]);
    }
}
