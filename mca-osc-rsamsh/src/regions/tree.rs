//! A search tree of disjoint regions in shared memory. It is a treap, so its expected depth is logarithmic whatever the
//! order of insertion.
//!
//! A node is named by its offset in the table, and 0 means no node. The table's first `NODE` bytes hold only the link
//! to the root.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use shm::Memory;

const WORD: usize = size_of::<u64>();
pub const NODE: usize = 4 * WORD;

const ROOT: usize = 0;
const START: usize = 0;
const END: usize = WORD;
const LOWER: usize = 2 * WORD;
const HIGHER: usize = 3 * WORD;

/// A table of `len` bytes of nodes. Every load acquires and every store releases, which the seqlock around the table
/// relies on.
pub struct Treap<M> {
    pub words: M,
    pub len: usize,
}

impl<M: Memory> Treap<M> {
    fn get(&self, at: usize) -> u64 {
        self.words.load(at, Acquire)
    }

    fn follow(&self, link: usize) -> usize {
        self.get(link) as usize
    }

    fn point(&self, link: usize, node: usize) {
        self.words.store(link, node as u64, Release);
    }

    /// The treap priority of `node`, which lies above all nodes of lower priority. It is a hash of the region's start,
    /// so that regular addresses do not unbalance the tree.
    fn priority(&self, node: usize) -> u64 {
        fastrand::Rng::with_seed(self.get(node + START)).u64(..)
    }

    /// The offset of the child link of `node` that a search for `address` follows.
    fn towards(&self, node: usize, address: u64) -> usize {
        node + if address < self.get(node + START) { LOWER } else { HIGHER }
    }

    /// Initialises a new table as a copy of `old`, or as an empty tree if there is none.
    pub fn fill(&self, old: Option<&Self>) {
        match old {
            Some(old) => {
                (0..old.len).step_by(WORD).for_each(|at| self.words.store(at, old.get(at), Release))
            }
            None => self.point(ROOT, 0),
        }
    }

    /// The last region that starts at or below `address`. The owner may change or free the table meanwhile. The result
    /// is then meaningless, but the search still ends and stays inside the table.
    pub fn last_up_to(&self, address: u64) -> Option<Range<u64>> {
        let (mut link, mut last) = (ROOT, None);
        for _ in 0..self.len / NODE {
            let node = self.follow(link);
            if node == 0 || node >= self.len || !node.is_multiple_of(NODE) {
                break;
            }
            link = self.towards(node, address);
            last = if link == node + HIGHER { Some(node) } else { last };
        }
        last.map(|node| self.get(node + START)..self.get(node + END))
    }

    /// Adds `region`, which must overlap no other, and stores it in the unused node at the offset `new`.
    pub fn insert(&self, new: usize, region: Range<u64>) {
        self.words.store(new + START, region.start, Release);
        self.words.store(new + END, region.end, Release);
        let (mut link, priority) = (ROOT, self.priority(new));
        while self.follow(link) != 0 && self.priority(self.follow(link)) > priority {
            link = self.towards(self.follow(link), region.start);
        }
        // The new node replaces the subtree at `link`, which is split at `region.start` into the new node's two
        // children.
        let (mut node, mut lower, mut higher) = (self.follow(link), new + LOWER, new + HIGHER);
        while node != 0 {
            let next = self.towards(node, region.start);
            let side = if next == node + HIGHER { &mut lower } else { &mut higher };
            self.point(std::mem::replace(side, next), node);
            node = self.follow(next);
        }
        self.point(lower, 0);
        self.point(higher, 0);
        self.point(link, new);
    }

    /// Removes the region that starts at `start`, and returns its node for reuse.
    pub fn remove(&self, start: u64) -> Option<usize> {
        let mut link = ROOT;
        let removed = loop {
            let node = Some(self.follow(link)).filter(|node| *node != 0)?;
            if self.get(node + START) == start {
                break node;
            }
            link = self.towards(node, start);
        };
        // The removed node's two subtrees are merged in its place, the root of higher priority first.
        let (mut lower, mut higher) = (self.follow(removed + LOWER), self.follow(removed + HIGHER));
        while lower != 0 && higher != 0 {
            let is_lower_first = self.priority(lower) > self.priority(higher);
            let (top, inner) =
                if is_lower_first { (&mut lower, HIGHER) } else { (&mut higher, LOWER) };
            self.point(link, *top);
            link = *top + inner;
            *top = self.follow(link);
        }
        self.point(link, lower | higher);
        Some(removed)
    }
}
