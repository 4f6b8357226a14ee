//! Where the ranks of a communicator run, as one of them sees it. Every rank derives this from what all published at
//! start-up, so they agree without a message.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::steps::longest_share;
use crate::tree::{Locality, Tree};

/// The numbers below `size` but for `own`, in rising order, which is how readers find their part of a step.
#[inline(always)]
fn others(own: usize, size: usize) -> impl Iterator<Item = usize> + Clone {
    (0..size - 1).map(move |other| other + usize::from(other >= own))
}

/// Like [`others`], but starting after `own`, so that not all ranks turn to the same one first.
#[inline(always)]
fn others_in_turn(own: usize, size: usize) -> impl Iterator<Item = usize> + Clone {
    (own + 1..own + size).map(move |at| if at < size { at } else { at - size })
}

/// Where one rank runs.
#[derive(Clone, Copy)]
pub struct Placement {
    /// A number that only the ranks of one host share.
    pub host: u32,
    pub locality: Locality,
}

/// A set of ranks that take steps together. Schedules name them by their index, and call them members.
pub struct Shape {
    /// The rank in the communicator of each member, in rising order.
    pub ranks: Box<[usize]>,
    /// The index of this rank.
    pub own: usize,
    /// The longest piece that a step can have for each of the other members.
    pub(crate) longest_share: usize,
    tree: Tree,
    ordered_tree: OnceLock<Tree>,
}

impl Shape {
    fn new(ranks: &[usize], own: usize, localities: &[Locality]) -> Self {
        Self {
            ranks: ranks.into(),
            own,
            longest_share: longest_share(ranks.len()),
            tree: Tree::new(localities),
            ordered_tree: OnceLock::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    /// The tree that follows the machine.
    pub(crate) fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The tree for a reduction. One that does not commute needs a tree that combines the members in their order.
    #[inline(always)]
    pub(crate) fn tree_for(&self, is_commutative: bool) -> &Tree {
        if is_commutative { &self.tree } else { self.ordered_tree() }
    }

    #[inline(never)]
    fn ordered_tree(&self) -> &Tree {
        self.ordered_tree.get_or_init(|| Tree::new(&vec![Locality::default(); self.size()]))
    }

    /// The other members, in order.
    pub(crate) fn others(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        others(self.own, self.size())
    }

    /// The other members, starting after this one.
    pub(crate) fn others_in_turn(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        others_in_turn(self.own, self.size())
    }
}

/// How the ranks of a communicator that spans hosts are divided into teams.
pub struct Hosts {
    /// The ranks of each host, in rising order. The first is the host's leader.
    pub teams: Vec<Vec<usize>>,
    /// The index in `teams` of each rank's host.
    pub host_of: Vec<usize>,
    /// The index in `teams` of this rank's host.
    pub own: usize,
    /// The number of ranks on the host that has fewest.
    pub smallest_team: usize,
    /// Each host has consecutive ranks, so that reducing host by host keeps the ranks' order.
    pub is_in_order: bool,
    whole: OnceLock<Shape>,
    apart: OnceLock<Box<Layout>>,
}

pub struct Layout {
    /// The ranks on this rank's host.
    pub team: Shape,
    /// This is `None` if the whole communicator is on one host.
    pub(crate) hosts: Option<Hosts>,
}

impl Layout {
    /// The layout of ranks at `placements`, as the rank `own` sees it.
    pub fn new(placements: &[Placement], own: usize) -> Self {
        let (mut teams, mut indices) = (Vec::<Vec<usize>>::new(), HashMap::new());
        let seat = |(rank, placement): (usize, &Placement)| {
            let host = *indices.entry(placement.host).or_insert(teams.len());
            teams.resize(teams.len().max(host + 1), Vec::new());
            teams[host].push(rank);
            host
        };
        let host_of = Vec::from_iter(placements.iter().enumerate().map(seat));
        let (host, ranks) = (host_of[own], &teams[host_of[own]]);
        let localities = Vec::from_iter(ranks.iter().map(|rank| placements[*rank].locality));
        let team = Shape::new(ranks, ranks.partition_point(|rank| *rank < own), &localities);
        let (is_in_order, (whole, apart)) = (host_of.is_sorted(), Default::default());
        let smallest_team = teams.iter().map(Vec::len).min().unwrap_or(0);
        let hosts = Hosts { teams, host_of, own: host, smallest_team, is_in_order, whole, apart };
        Self { team, hosts: Some(hosts).filter(|hosts| hosts.teams.len() > 1) }
    }

    /// The layout as if each rank had a host of its own.
    pub(crate) fn apart(&self) -> &Self {
        let Some(hosts) = &self.hosts else { return self };
        hosts.apart.get_or_init(|| {
            let place = |rank| Placement { host: rank as u32, locality: Default::default() };
            Box::new(Self::new(&Vec::from_iter((0..self.size()).map(place)), self.rank()))
        })
    }

    /// This rank in the communicator.
    pub fn rank(&self) -> usize {
        self.team.ranks[self.team.own]
    }

    /// The number of ranks in the communicator.
    pub fn size(&self) -> usize {
        self.hosts.as_ref().map_or(self.team.size(), |hosts| hosts.host_of.len())
    }

    /// The other ranks of the communicator, in order.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        others(self.rank(), self.size())
    }

    /// The other ranks of the communicator, starting after this one.
    #[inline(always)]
    pub fn others_in_turn(&self) -> impl Iterator<Item = usize> + use<> {
        others_in_turn(self.rank(), self.size())
    }

    pub fn host_count(&self) -> usize {
        self.hosts.as_ref().map_or(1, |hosts| hosts.teams.len())
    }

    /// All ranks of the communicator as one set, for the calls that cannot be split into two levels.
    pub(crate) fn whole(&self) -> &Shape {
        let Some(hosts) = &self.hosts else { return &self.team };
        hosts.whole.get_or_init(|| {
            let ranks = Vec::from_iter(0..self.size());
            Shape::new(&ranks, self.rank(), &vec![Locality::default(); ranks.len()])
        })
    }
}
