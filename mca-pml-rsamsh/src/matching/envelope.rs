//! The envelope by which MPI matches a message with a receive: communicator, source and tag.

use shm::PeerId;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const ANY_TAG: u64 = u32::MAX as u64;
const ANY_SOURCE: u64 = (Envelope::PEERS as u64) << 32;
const CONTEXT_SHIFT: u32 = 47;

/// For each kind of pattern, the bits that it leaves open: none, the tag, the source, or both.
pub(super) const WILDCARDS: [u64; 4] = [0, ANY_TAG, ANY_SOURCE, ANY_TAG | ANY_SOURCE];

/// One more kind of index after those of [`WILDCARDS`]. It gives all messages of a communicator one key, even those
/// with negative tags, so that they can be found when the communicator is freed.
pub(super) const BY_CONTEXT: usize = WILDCARDS.len();

/// A 17-bit context, a 15-bit source and a 32-bit tag in one word, so that an exact match is one comparison. In a
/// receive's pattern, a source or a tag of all ones is a wildcard.
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
// The tests bring a `PartialEq` that counts comparisons.
#[cfg_attr(not(test), derive(PartialEq))]
#[repr(transparent)]
pub struct Envelope(pub(super) u64);

impl Envelope {
    /// Peer ids must be below this, since the source has 15 bits and all ones means any source.
    pub const PEERS: usize = (1 << 15) - 1;
    /// Contexts below this are Open MPI's context ids, and the others are [aliases](crate::aliases).
    pub const FIRST_ALIAS: u32 = opal::communicator::Communicator::SHORT_CONTEXTS;
    pub const CONTEXTS: u32 = 1 << (u64::BITS - CONTEXT_SHIFT);

    /// A `source` of `None` stands for `MPI_ANY_SOURCE`, and the `tag` -1 is `MPI_ANY_TAG`.
    pub fn new(context: u32, source: Option<PeerId>, tag: i32) -> Self {
        let source = source.map_or(ANY_SOURCE, |peer| u64::from(peer.0) << 32 & ANY_SOURCE);
        Self(u64::from(context) << CONTEXT_SHIFT | source | u64::from(tag as u32))
    }

    /// This envelope with `peer` as its source. The receiver fills that in, since each process numbers its peers in its
    /// own way.
    pub fn sent_by(self, peer: PeerId) -> Self {
        Self::new(self.context(), Some(peer), self.tag())
    }

    pub fn context(self) -> u32 {
        (self.0 >> CONTEXT_SHIFT) as u32
    }

    pub fn source(self) -> PeerId {
        PeerId(((self.0 & ANY_SOURCE) >> 32) as u32)
    }

    pub fn tag(self) -> i32 {
        self.0 as i32
    }

    /// The envelope's bucket in a hash table of `buckets`. Under this Fibonacci hashing, consecutive tags seldom
    /// collide.
    pub(super) fn bucket(self, buckets: usize) -> usize {
        ((u128::from(self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * buckets as u128) >> u64::BITS)
            as usize
    }

    /// The index in [`WILDCARDS`] of the wildcards that this pattern has.
    pub(super) fn kind(self) -> usize {
        usize::from(self.0 & ANY_TAG == ANY_TAG)
            | usize::from(self.0 & ANY_SOURCE == ANY_SOURCE) << 1
    }

    /// The pattern of this `kind` that matches this envelope. A negative tag is never widened to `MPI_ANY_TAG`, since
    /// such tags belong to Open MPI's collectives.
    #[inline(always)]
    pub(super) fn widened(self, kind: usize) -> Self {
        match WILDCARDS.get(kind) {
            Some(open) => Self(self.0 | open & if self.tag() < 0 { ANY_SOURCE } else { u64::MAX }),
            None => Self(self.0 | ANY_TAG | ANY_SOURCE),
        }
    }

    /// Whether a receive with `pattern` may take the message that has this envelope.
    #[inline(always)]
    pub(super) fn matches(self, pattern: Self) -> bool {
        self == pattern || self.widened(pattern.kind()) == pattern
    }
}
