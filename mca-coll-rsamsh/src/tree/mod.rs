//! The tree by which a team reduces and broadcasts. Ranks that share a cache meet first, then those of a NUMA node,
//! and then those of a socket. It has several roots, which all read each other.

#[cfg(test)]
mod model;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use policy::tuning;
use shm::lock;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Where a rank runs. Two share a level if they have the same numbers from that one on.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Locality(pub [u64; 3]);

impl Locality {
    /// From Open MPI's description, such as `SK0:L32:L25:L15:CR5:HT10-11:NM1`.
    pub fn parse(text: &str) -> Self {
        Self(["L3", "NM", "SK"].map(|level| {
            let mut hasher = DefaultHasher::new();
            text.split(':').find(|field| field.starts_with(level)).hash(&mut hasher);
            hasher.finish()
        }))
    }
}

pub struct Tree {
    pub roots: Vec<usize>,
    parents: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
}

impl Tree {
    /// The tree for ranks in these places. Teams share it with the one before where they can, as the copies of a
    /// communicator do.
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
        // The last level is the whole host.
        for level in 0..=Locality::default().0.len() {
            let key = |rank: &usize| &places[*rank].0[level..];
            // So few may as well all read each other, wherever they are.
            if tree.roots.len() <= tuning::TREE_RADIX / 2 {
                break;
            }
            let mut left = std::mem::take(&mut tree.roots);
            left.sort_by_key(key);
            for group in left.chunk_by(|one, other| key(one) == key(other)) {
                let most = if group.len() == left.len() { tuning::TREE_RADIX } else { 1 };
                let leaders = tree.join(group.to_vec(), most);
                tree.roots.extend(leaders);
            }
            tree.roots.sort_unstable();
        }
        tree
    }

    /// Joins neighbours among `ranks` under leaders, until at most `most` are left.
    fn join(&mut self, mut ranks: Vec<usize>, most: usize) -> Vec<usize> {
        while ranks.len() > most {
            // As few levels as can be, and all alike in width.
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

    #[inline(always)]
    pub fn parent(&self, rank: usize) -> Option<usize> {
        self.parents[rank]
    }

    /// In the order in which their values are combined.
    #[inline(always)]
    pub fn children(&self, rank: usize) -> &[usize] {
        &self.children[rank]
    }

    /// Those that may read what `rank` publishes for the tree. A root is among its own.
    #[inline(always)]
    pub fn neighbours(&self, rank: usize) -> impl Iterator<Item = usize> {
        let above =
            if self.parents[rank].is_some() { self.parents[rank].as_slice() } else { &self.roots };
        above.iter().chain(&self.children[rank]).copied()
    }

    /// The neighbour by which `rank` hears from `source`, which is another.
    #[inline(always)]
    pub fn upstream(&self, rank: usize, mut source: usize) -> usize {
        while let Some(parent) = self.parents[source].filter(|parent| *parent != rank) {
            source = parent;
        }
        if self.parents[source].is_some() { source } else { self.parents[rank].unwrap_or(source) }
    }

    /// Whether `rank`, which hears from `upstream`, has anyone to tell.
    #[inline(always)]
    pub fn forwards(&self, rank: usize, upstream: usize) -> bool {
        !self.children[rank].is_empty()
            && self.neighbours(rank).any(|other| other != rank && other != upstream)
    }
}
