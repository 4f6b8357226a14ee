//! The tree along which a team reduces and broadcasts.
//!
//! Ranks that share a last-level cache are joined first, then those of a NUMA node, and then those of a socket, so that
//! few edges are long. The tree has several roots, which all read each other.

#[cfg(test)]
mod model;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use policy::tuning;
use shm::lock;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Hashes of the L3 cache, the NUMA node and the socket that a rank is bound to. Two ranks share level `n` if their
/// hashes are equal from index `n` on.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Locality(pub [u32; 3]);

impl Locality {
    /// Parses Open MPI's locality string, such as `SK0:L32:L25:L15:CR5:HT10-11:NM1`. Ranks whose strings lack a level
    /// all count as sharing it.
    pub fn parse(text: &str) -> Self {
        Self(["L3", "NM", "SK"].map(|level| {
            let mut hasher = DefaultHasher::new();
            text.split(':').find(|field| field.starts_with(level)).hash(&mut hasher);
            hasher.finish() as u32
        }))
    }
}

/// The edges between the members of a team, which are named by their index in the team.
pub struct Tree {
    pub roots: Vec<usize>,
    parents: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
}

impl Tree {
    /// The tree for members at `places`. The last tree is cached, so that duplicates of a communicator share one tree
    /// and do not each build their own.
    pub fn shared(places: Vec<Locality>) -> Arc<Self> {
        static LATEST: Mutex<Option<(Vec<Locality>, Arc<Tree>)>> = Mutex::new(None);
        let mut latest = lock(&LATEST);
        latest.take_if(|(known, _)| *known != places);
        let (_, tree) = latest.get_or_insert_with(|| {
            let tree = Arc::new(Self::new(&places));
            (places, tree)
        });
        Arc::clone(tree)
    }

    fn new(places: &[Locality]) -> Self {
        let ranks = places.len();
        let mut tree = Self {
            roots: (0..ranks).collect(),
            parents: vec![None; ranks],
            children: vec![Vec::new(); ranks],
        };
        // The levels are the cache, the NUMA node and the socket, and then the whole host, for which the key is empty.
        for level in 0..=Locality::default().0.len() {
            let key = |rank: &usize| &places[*rank].0[level..];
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

    /// The children of `rank`, in the order in which a reduction combines their values.
    pub fn children(&self, rank: usize) -> &[usize] {
        &self.children[rank]
    }

    /// The ranks next to `rank` in the tree: its children, and its parent or else all roots. The neighbours of a root
    /// include that root itself.
    pub fn neighbours(&self, rank: usize) -> impl Iterator<Item = usize> {
        let above =
            if self.parents[rank].is_some() { self.parents[rank].as_slice() } else { &self.roots };
        above.iter().chain(&self.children[rank]).copied()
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

    /// Whether `rank` must republish a broadcast that it receives from `upstream`, because another neighbour depends on
    /// it.
    #[inline(always)]
    pub fn forwards(&self, rank: usize, upstream: usize) -> bool {
        !self.children[rank].is_empty()
            && self.neighbours(rank).any(|other| other != rank && other != upstream)
    }
}
