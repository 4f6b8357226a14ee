//! The numbers of peers.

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
