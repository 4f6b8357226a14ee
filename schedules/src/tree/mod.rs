//! The tree along which a team reduces and broadcasts.
//!
//! Ranks that share a last-level cache are joined first, then those of a NUMA node, and then those of a socket, so that
//! few edges are long. The tree has several roots, which all read each other.

#[cfg(test)]
mod tests;

use policy::tuning;

/// Numbers for the L3 cache, the NUMA node and the socket that a rank is bound to. Two ranks share level `n` if their
/// numbers are equal from index `n` on.
pub type Locality = [u32; 3];

/// The edges between the members of a team, which are named by their index in the team.
pub struct Tree {
    pub roots: Vec<usize>,
    parents: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
}

impl Tree {
    /// The tree for members at `places`. If those are all equal, it combines the members in their order.
    pub fn new(places: &[Locality]) -> Self {
        let ranks = places.len();
        let mut tree = Self {
            roots: (0..ranks).collect(),
            parents: vec![None; ranks],
            children: vec![Vec::new(); ranks],
        };
        // The levels are the cache, the NUMA node and the socket, and then the whole host, for which the key is empty.
        for level in 0..=Locality::default().len() {
            let key = |rank: &usize| &places[*rank][level..];
            // Up to four roots simply read each other, wherever they run, which saves a level.
            if tree.roots.len() <= tuning::TREE_RADIX / 2 {
                break;
            }
            let mut unjoined = std::mem::take(&mut tree.roots);
            unjoined.sort_by_key(key);
            for group in unjoined.chunk_by(|one, other| key(one) == key(other)) {
                let max_roots = if group.len() == unjoined.len() { tuning::TREE_RADIX } else { 1 };
                let leaders = tree.join(group.to_vec(), max_roots);
                tree.roots.extend(leaders);
            }
            tree.roots.sort_unstable();
        }
        tree
    }

    /// Makes adjacent `ranks` children of the first of their group, level by level, until at most `max_roots` have no
    /// parent. Returns those ranks.
    fn join(&mut self, mut ranks: Vec<usize>, max_roots: usize) -> Vec<usize> {
        while ranks.len() > max_roots {
            // This picks the fewest levels that `TREE_RADIX` allows, and then the smallest width that fits, so that no
            // level is much wider than another.
            let levels =
                (1..).find(|levels| tuning::TREE_RADIX.pow(*levels) >= ranks.len()).unwrap_or(1);
            let width = (2..)
                .find(|width: &usize| width.pow(levels) >= ranks.len())
                .unwrap_or(tuning::TREE_RADIX);
            for group in ranks.chunks(width) {
                group[1..].iter().for_each(|child| self.parents[*child] = Some(group[0]));
                self.children[group[0]].extend(&group[1..]);
            }
            ranks = ranks.into_iter().step_by(width).collect();
        }
        ranks
    }

    pub fn parent(&self, rank: usize) -> Option<usize> {
        self.parents[rank]
    }

    /// Whether every member is a root.
    pub fn is_flat(&self) -> bool {
        self.roots.len() == self.parents.len()
    }

    /// The children of `rank`, in the order in which a reduction combines their values.
    pub fn children(&self, rank: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.children[rank].iter().copied()
    }

    /// The parent of `rank`, or else the other roots.
    #[inline(always)]
    pub fn above(&self, rank: usize) -> impl Iterator<Item = usize> + Clone {
        let above =
            if self.parents[rank].is_some() { self.parents[rank].as_slice() } else { &self.roots };
        above.iter().copied().filter(move |other| *other != rank)
    }

    /// The neighbour from which `rank` receives a broadcast that starts at another rank, `source`. That is the child
    /// whose subtree holds `source` if there is one, else the parent, or for a root the root above `source`.
    #[inline(always)]
    pub fn upstream(&self, rank: usize, mut source: usize) -> usize {
        while let Some(parent) = self.parents[source].filter(|parent| *parent != rank) {
            source = parent;
        }
        if self.parents[source].is_some() { source } else { self.parents[rank].unwrap_or(source) }
    }

    /// The neighbours to which `rank` passes a broadcast that it gets from `upstream`, or that starts with it.
    #[inline(always)]
    pub fn downstream(
        &self,
        rank: usize,
        upstream: Option<usize>,
    ) -> impl Iterator<Item = usize> + Clone {
        let goes_up = upstream.is_none_or(|upstream| self.parents[upstream] == Some(rank));
        let children = self.children(rank).filter(move |child| Some(*child) != upstream);
        self.above(rank).take_while(move |_| goes_up).chain(children)
    }
}
