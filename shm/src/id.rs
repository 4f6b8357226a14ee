//! The numbers of peers and of lanes.

/// Peers whose numbers differ by a multiple of this share a doorbell bit.
pub(crate) const BELL_BITS: usize = 63;
/// The doorbell bit that tells a receiver of a change among the peers.
pub(crate) const NEWS_BIT: u64 = 1 << BELL_BITS;

/// A peer's number in one node. Numbers are dense and never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The node itself.
    pub const OWN: Self = Self(0);

    /// The number, for indexing.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn bell_bit(self) -> u64 {
        1 << (self.index() % BELL_BITS)
    }
}

/// A lane's number, which is the same in all processes. Order holds within a lane, and a full lane does
/// not hold up the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(u8);

impl Lane {
    /// How many a node can have: the words of its doorbell fill one cache line.
    pub const MOST: usize = 7;

    /// Its word of the doorbell belongs to no lane, and only ends a sleep.
    pub(crate) const WAKING: Self = Self::new(Self::MOST - 1);

    /// The lane with this number, which must be below [`Self::MOST`].
    pub const fn new(number: usize) -> Self {
        assert!(number < Self::MOST);
        Self(number as u8)
    }

    /// The mask spares its users a bounds check.
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) & Self::MOST
    }
}
