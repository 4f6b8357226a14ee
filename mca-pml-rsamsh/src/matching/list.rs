//! A list in order of arrival, with hash indexes that find the oldest entry with a given envelope.
//!
//! An index costs nothing until a look-up uses it. It then adds the entries that it lacks, or is rebuilt if it must
//! grow. Its chains run through the entries themselves, which is a tenth to a fifth faster than a separate `HashMap`.

use policy::tuning;
use slab::Slab;

use super::envelope::Envelope;

/// The key that stands for no entry, at the end of a list or a chain.
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Links {
    older: u32,
    newer: u32,
}

const UNLINKED: Links = Links { older: END, newer: END };

struct Entry<T, const INDEXES: usize> {
    envelope: Envelope,
    /// How many entries were pushed before this one, so the lower of two numbers is the older entry.
    number: u64,
    /// The entry's neighbours in order of arrival.
    order: Links,
    /// For each index, the entry's neighbours in its circle: the ring of the entries that have the same index key, in
    /// order of arrival.
    circles: [Links; INDEXES],
    /// For each index in which the entry is the oldest of its circle, the oldest entry of the next circle in the same
    /// bucket.
    chains: [u32; INDEXES],
    value: T,
}

#[derive(Default)]
struct Index {
    /// For each bucket, the oldest entry of its first circle. The length is 0 or a power of two.
    buckets: Vec<u32>,
    /// The index holds exactly those entries whose `number` is below this.
    bound: u64,
    /// One bit for each kind of pattern that may be among the keys, so that a look-up skips the other kinds.
    kinds: u8,
}

/// The place that points to the oldest entry of a circle: a bucket, or the oldest entry of the circle before it.
#[derive(Clone, Copy)]
enum ChainLink {
    Bucket(usize),
    After(u32),
}

/// A queue of values, each under an envelope. The index number `kind` files an entry under `envelope.widened(kind)`.
pub struct List<T, const INDEXES: usize> {
    entries: Slab<Entry<T, INDEXES>>,
    /// `older` is the newest entry and `newer` the oldest, as if this were an entry that closed the list into a ring.
    ends: Links,
    count: u64,
    indexes: [Index; INDEXES],
}

impl<T, const INDEXES: usize> Default for List<T, INDEXES> {
    fn default() -> Self {
        let indexes = std::array::from_fn(|_| Index::default());
        Self { entries: Slab::new(), ends: UNLINKED, count: 0, indexes }
    }
}

impl<T, const INDEXES: usize> List<T, INDEXES> {
    pub fn is_empty(&self) -> bool {
        self.ends.newer == END
    }

    /// The links of the entry `key`, or the list's own `ends` if `key` is [`END`].
    fn order(&mut self, key: u32) -> &mut Links {
        self.entries.get_mut(key as usize).map_or(&mut self.ends, |entry| &mut entry.order)
    }

    /// The key that the next [`Self::push`] will return.
    pub fn next_key(&self) -> usize {
        self.entries.vacant_key()
    }

    /// Appends an entry, and returns a key that names it until it is removed.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) -> usize {
        let (number, order) = (self.count, Links { older: self.ends.older, newer: END });
        let key = self.entries.insert(Entry {
            envelope,
            number,
            order,
            circles: [UNLINKED; _],
            chains: [END; _],
            value,
        });
        assert!(key < END as usize, "a matching queue has overflowed its four billion entries");
        self.count += 1;
        self.order(order.older).newer = key as u32;
        self.ends.older = key as u32;
        key
    }

    pub fn get(&mut self, key: usize) -> Option<(Envelope, &mut T)> {
        self.entries.get_mut(key).map(|entry| (entry.envelope, &mut entry.value))
    }

    /// The values in no order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, entry)| &entry.value)
    }

    pub fn newest(&self) -> Option<&T> {
        self.entries.get(self.ends.older as usize).map(|entry| &entry.value)
    }

    #[inline(always)]
    pub fn remove(&mut self, key: usize) -> T {
        let number = self.entries[key].number;
        for kind in 0..INDEXES {
            if number < self.indexes[kind].bound {
                self.unindex(kind, key);
            }
        }
        let Entry { order, value, .. } = self.entries.remove(key);
        self.order(order.older).newer = order.newer;
        self.order(order.newer).older = order.older;
        value
    }

    /// Whether the index `kind` holds every entry, so that a look-up need not update it first.
    pub fn is_indexed(&self, kind: usize) -> bool {
        self.indexes[kind].bound == self.count
    }

    /// The key and the envelope of each entry, oldest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, Envelope)> {
        let mut next = self.ends.newer as usize;
        std::iter::from_fn(move || {
            let entry = self.entries.get(next)?;
            Some((std::mem::replace(&mut next, entry.order.newer as usize), entry.envelope))
        })
    }

    /// The oldest entry that the index `kind` files under any of `keys`.
    #[inline(never)]
    pub fn look_up(&mut self, kind: usize, keys: impl Iterator<Item = Envelope>) -> Option<usize> {
        if !self.is_indexed(kind) {
            self.update(kind);
        }
        let kinds = self.indexes[kind].kinds;
        let found =
            keys.filter(|key| kinds & 1 << key.kind() != 0).map(|key| self.seek(kind, key).1);
        let number = |key: usize| self.entries[key].number;
        found
            .filter(|key| *key != END)
            .map(|key| key as usize)
            .reduce(|one, other| if number(one) < number(other) { one } else { other })
    }

    /// Finds the circle of `envelope` in the index `kind`, and returns the link to it and its oldest entry. If there is
    /// no such circle, it returns the bucket's last link and [`END`].
    #[inline(always)]
    fn seek(&self, kind: usize, envelope: Envelope) -> (ChainLink, u32) {
        let buckets = &self.indexes[kind].buckets;
        let bucket = envelope.bucket(buckets.len());
        let (mut link, mut key) = (ChainLink::Bucket(bucket), buckets[bucket]);
        while let Some(entry) =
            self.entries.get(key as usize).filter(|entry| entry.envelope.widened(kind) != envelope)
        {
            (link, key) = (ChainLink::After(key), entry.chains[kind]);
        }
        (link, key)
    }

    fn set(&mut self, kind: usize, link: ChainLink, key: u32) {
        match link {
            ChainLink::Bucket(at) => self.indexes[kind].buckets[at] = key,
            ChainLink::After(other) => self.entries[other as usize].chains[kind] = key,
        }
    }

    /// Adds to the index `kind` the entries that were pushed since its last use, or all entries if it has to grow.
    fn update(&mut self, kind: usize) {
        let index = &mut self.indexes[kind];
        let buckets = (tuning::BUCKETS_PER_ENTRY * self.entries.len()).next_power_of_two();
        if index.buckets.len() < buckets {
            (index.buckets, index.bound) = (vec![END; buckets], 0);
        }
        let has_none = self
            .entries
            .get(self.ends.newer as usize)
            .is_some_and(|oldest| oldest.number >= index.bound);
        let (mut next, mut older) =
            if has_none { (self.ends.newer, END) } else { (END, self.ends.older) };
        while let Some(entry) =
            self.entries.get(older as usize).filter(|entry| entry.number >= index.bound)
        {
            (next, older) = (older, entry.order.older);
        }
        index.bound = self.count;
        if older == END {
            index.kinds = 0;
        }
        while let Some(entry) = self.entries.get(next as usize) {
            self.index(kind, std::mem::replace(&mut next, entry.order.newer));
        }
    }

    /// Adds the entry `key` to the index `kind`, as the newest of its circle.
    #[inline(always)]
    fn index(&mut self, kind: usize, key: u32) {
        let envelope = self.entries[key as usize].envelope.widened(kind);
        self.indexes[kind].kinds |= 1 << envelope.kind();
        let circle = match self.seek(kind, envelope) {
            (link, END) => {
                self.set(kind, link, key);
                Links { older: key, newer: key }
            }
            (_, oldest) => {
                let newest =
                    std::mem::replace(&mut self.entries[oldest as usize].circles[kind].older, key);
                self.entries[newest as usize].circles[kind].newer = key;
                Links { older: newest, newer: oldest }
            }
        };
        let entry = &mut self.entries[key as usize];
        (entry.circles[kind], entry.chains[kind]) = (circle, END);
    }

    /// Takes the entry `key` out of the index `kind`. If it was the oldest of its circle, the next oldest takes its
    /// place in the bucket's chain.
    #[inline(never)]
    fn unindex(&mut self, kind: usize, key: usize) {
        let entry = &self.entries[key];
        let (Links { older, newer }, mut successor) = (entry.circles[kind], entry.chains[kind]);
        let (link, oldest) = self.seek(kind, entry.envelope.widened(kind));
        if newer as usize != key {
            self.entries[older as usize].circles[kind].newer = newer;
            self.entries[newer as usize].circles[kind].older = older;
            if oldest as usize != key {
                return;
            }
            self.entries[newer as usize].chains[kind] = std::mem::replace(&mut successor, newer);
        }
        self.set(kind, link, successor);
    }
}
