//! A search tree of disjoint regions in shared words: a treap, whose depth is logarithmic in any order of insertion.
//!
//! A node is named by its offset, and 0 names none. The first node's room holds only the link to the root.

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

/// So many bytes of nodes. Loads acquire and stores release, as the generation count around them needs.
pub struct Tree<M> {
    pub words: M,
    pub len: usize,
}

impl<M: Memory> Tree<M> {
    fn get(&self, at: usize) -> u64 {
        self.words.load(at, Acquire)
    }

    fn follow(&self, link: usize) -> usize {
        self.get(link) as usize
    }

    fn point(&self, link: usize, node: usize) {
        self.words.store(link, node as u64, Release);
    }

    /// A node lies above all whose priority is lower. This is a hash, so that no pattern of addresses is bad.
    fn priority(&self, node: usize) -> u64 {
        fastrand::Rng::with_seed(self.get(node + START)).u64(..)
    }

    /// The link from `node` towards `address`.
    fn towards(&self, node: usize, address: u64) -> usize {
        node + if address < self.get(node + START) { LOWER } else { HIGHER }
    }

    /// Starts as a copy of `old`, or else empty.
    pub fn fill(&self, old: Option<&Self>) {
        match old {
            Some(old) => {
                (0..old.len).step_by(WORD).for_each(|at| self.words.store(at, old.get(at), Release))
            }
            None => self.point(ROOT, 0),
        }
    }

    /// The last region that starts at or below `address`. If the words change meanwhile, or are no tree at all, the
    /// result is worthless, but the search still ends and stays within them.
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

    /// Adds `region`, which must overlap no other, in the unused node `new`.
    pub fn insert(&self, new: usize, region: Range<u64>) {
        self.words.store(new + START, region.start, Release);
        self.words.store(new + END, region.end, Release);
        let (mut link, priority) = (ROOT, self.priority(new));
        while self.follow(link) != 0 && self.priority(self.follow(link)) > priority {
            link = self.towards(self.follow(link), region.start);
        }
        // The subtree whose place it takes is split into its two children.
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

    /// Takes out the region that starts at `start`, and returns its node.
    pub fn remove(&self, start: u64) -> Option<usize> {
        let mut link = ROOT;
        let removed = loop {
            let node = Some(self.follow(link)).filter(|node| *node != 0)?;
            if self.get(node + START) == start {
                break node;
            }
            link = self.towards(node, start);
        };
        // Its two children are merged in its place.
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
