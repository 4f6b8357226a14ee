//! The numbers by which a node refers to its peers, and the doorbell bit of each.

/// How many bits of a doorbell word stand for peers. Peers whose numbers differ by a multiple of this share a bit, so
/// the receiver checks all their rings.
pub(crate) const BELL_BITS: usize = 63;
/// The doorbell bit that stands for no peer. It tells a receiver that a peer has connected or gone, or only ends a
/// sleep.
pub(crate) const NEWS_BIT: u64 = 1 << BELL_BITS;

/// A peer's number within one node. Numbers count up from 0 and are never reused, so they can index tables. They are
/// not MPI ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The node's number for itself, which it reaches through a loopback link.
    pub const OWN: Self = Self(0);

    /// The number as an index into a table with an entry for each peer.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The bit that this peer sets in this node's doorbell when it has sent a record.
    pub(crate) fn bell_bit(self) -> u64 {
        1 << (self.index() % BELL_BITS)
    }
}
