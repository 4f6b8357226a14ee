//! A list in order of arrival, with indexes that find the oldest entry under a key.
//!
//! An index costs nothing until it is asked. It then takes in the entries that it lacks, each just once.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Envelope;

/// No entry.
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Links {
    older: u32,
    newer: u32,
}

const UNLINKED: Links = Links { older: END, newer: END };

struct Node<T, const INDEXES: usize> {
    envelope: Envelope,
    number: u64,
    order: Links,
    /// In each index that has it, the circle of entries with its key.
    circles: [Links; INDEXES],
    value: T,
}

#[derive(Default)]
struct Index {
    oldest: FxHashMap<Envelope, u32>,
    /// It has exactly the entries whose numbers are below this.
    bound: u64,
    /// A bit for each kind of pattern that may be among the keys.
    kinds: u8,
}

/// The key of an entry in the index `kind` is its envelope, widened to that kind.
pub struct List<T, const INDEXES: usize> {
    nodes: Slab<Node<T, INDEXES>>,
    /// The newest entry and the oldest, as if this were one more that closed the circle.
    ends: Links,
    count: u64,
    indexes: [Index; INDEXES],
}

impl<T, const INDEXES: usize> Default for List<T, INDEXES> {
    fn default() -> Self {
        let indexes = std::array::from_fn(|_| Index::default());
        Self { nodes: Slab::new(), ends: UNLINKED, count: 0, indexes }
    }
}

impl<T, const INDEXES: usize> List<T, INDEXES> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.ends.newer == END
    }

    #[inline(always)]
    fn order(&mut self, key: u32) -> &mut Links {
        self.nodes.get_mut(key as usize).map_or(&mut self.ends, |node| &mut node.order)
    }

    /// Returns the entry's key, which holds until it is removed.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) -> usize {
        let (number, order) = (self.count, Links { older: self.ends.older, newer: END });
        let key =
            self.nodes.insert(Node { envelope, number, order, circles: [UNLINKED; _], value });
        assert!(key < END as usize, "a queue has fewer than four billion entries");
        self.count += 1;
        self.order(order.older).newer = key as u32;
        self.ends.older = key as u32;
        key
    }

    #[inline(always)]
    pub fn get(&mut self, key: usize) -> Option<(Envelope, &mut T)> {
        self.nodes.get_mut(key).map(|node| (node.envelope, &mut node.value))
    }

    #[inline(always)]
    pub fn remove(&mut self, key: usize) -> T {
        let number = self.nodes[key].number;
        for kind in 0..INDEXES {
            if number < self.indexes[kind].bound {
                self.unindex(kind, key);
            }
        }
        let Node { order, value, .. } = self.nodes.remove(key);
        self.order(order.older).newer = order.newer;
        self.order(order.newer).older = order.older;
        value
    }

    /// Whether an index has taken in even the newest entry, so that asking it costs no more than a look.
    #[inline(always)]
    pub fn is_indexed(&self, kind: usize) -> bool {
        self.indexes[kind].bound == self.count
    }

    /// The keys and envelopes, oldest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, Envelope)> {
        let mut next = self.ends.newer as usize;
        std::iter::from_fn(move || {
            let node = self.nodes.get(next)?;
            Some((std::mem::replace(&mut next, node.order.newer as usize), node.envelope))
        })
    }

    /// Of the oldest entry with each of these keys, the oldest.
    #[inline(never)]
    pub fn look_up(&mut self, kind: usize, keys: impl Iterator<Item = Envelope>) -> Option<usize> {
        if !self.is_indexed(kind) {
            self.update(kind);
        }
        let Index { oldest, kinds, .. } = &self.indexes[kind];
        let found =
            keys.filter(|key| kinds & 1 << key.kind() != 0).filter_map(|key| oldest.get(&key));
        let number = |key: usize| self.nodes[key].number;
        found
            .map(|key| *key as usize)
            .reduce(|one, other| if number(one) < number(other) { one } else { other })
    }

    /// The oldest entry with just this envelope that `fits`.
    pub fn find_among(&mut self, envelope: Envelope, fits: impl Fn(&T) -> bool) -> Option<usize> {
        let oldest = self.look_up(0, std::iter::once(envelope))?;
        let next = |key: &usize| {
            Some(self.nodes[*key].circles[0].newer as usize).filter(|next| *next != oldest)
        };
        std::iter::successors(Some(oldest), next).find(|key| fits(&self.nodes[*key].value))
    }

    fn update(&mut self, kind: usize) {
        let (index, nodes) = (&mut self.indexes[kind], &mut self.nodes);
        let (mut next, mut older) = (END, self.ends.older);
        while let Some(node) = nodes.get(older as usize).filter(|node| node.number >= index.bound) {
            (next, older) = (older, node.order.older);
        }
        index.bound = self.count;
        if index.oldest.is_empty() {
            index.kinds = 0;
        }
        while let Some(node) = nodes.get_mut(next as usize) {
            let key = std::mem::replace(&mut next, node.order.newer);
            let envelope = node.envelope.widened(kind);
            index.kinds |= 1 << envelope.kind();
            match index.oldest.entry(envelope) {
                Entry::Vacant(place) => {
                    place.insert(key);
                    node.circles[kind] = Links { older: key, newer: key };
                }
                Entry::Occupied(place) => {
                    let oldest = *place.get();
                    let newest =
                        std::mem::replace(&mut nodes[oldest as usize].circles[kind].older, key);
                    nodes[newest as usize].circles[kind].newer = key;
                    nodes[key as usize].circles[kind] = Links { older: newest, newer: oldest };
                }
            }
        }
    }

    #[inline(never)]
    fn unindex(&mut self, kind: usize, key: usize) {
        let (node, oldest) = (&self.nodes[key], &mut self.indexes[kind].oldest);
        let (envelope, Links { older, newer }) = (node.envelope.widened(kind), node.circles[kind]);
        if newer as usize == key {
            oldest.remove(&envelope);
            return;
        }
        self.nodes[older as usize].circles[kind].newer = newer;
        self.nodes[newer as usize].circles[kind].older = older;
        oldest.entry(envelope).and_modify(|oldest| {
            if *oldest as usize == key {
                *oldest = newer;
            }
        });
    }
}
