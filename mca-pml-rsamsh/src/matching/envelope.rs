//! What a message is matched by.

use shm::PeerId;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const ANY_TAG: u64 = u32::MAX as u64;
const ANY_SOURCE: u64 = (u16::MAX as u64) << 32;

/// The bits that each kind of pattern leaves open.
pub(super) const WILDCARDS: [u64; 4] = [0, ANY_TAG, ANY_SOURCE, ANY_TAG | ANY_SOURCE];

/// The kind of index in which all messages of a communicator have one key, whatever their tags.
pub(super) const BY_CONTEXT: usize = WILDCARDS.len();

/// A context, a source and a tag in one word. In a receive's pattern, a field of all ones is a wildcard.
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
// The tests bring a `PartialEq` that counts comparisons.
#[cfg_attr(not(test), derive(PartialEq))]
#[repr(transparent)]
pub struct Envelope(pub(super) u64);

impl Envelope {
    /// The numbers of peers must be below this.
    pub const PEERS: usize = u16::MAX as usize;

    /// No source stands for any, and so does the tag -1.
    pub fn new(context: u16, source: Option<PeerId>, tag: i32) -> Self {
        let source = source.map_or(ANY_SOURCE, |peer| u64::from(peer.0 as u16) << 32);
        Self(u64::from(context) << 48 | source | u64::from(tag as u32))
    }

    /// As the receiver sees it, since each process numbers its peers in its own way.
    pub fn sent_by(self, peer: PeerId) -> Self {
        Self::new(self.context(), Some(peer), self.tag())
    }

    pub fn context(self) -> u16 {
        (self.0 >> 48) as u16
    }

    pub fn source(self) -> PeerId {
        PeerId(u32::from((self.0 >> 32) as u16))
    }

    pub fn tag(self) -> i32 {
        self.0 as i32
    }

    /// Its place among so many. This is Fibonacci hashing, under which tags in a row seldom collide.
    pub(super) fn bucket(self, buckets: usize) -> usize {
        ((u128::from(self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * buckets as u128) >> u64::BITS)
            as usize
    }

    /// Which of [`WILDCARDS`] a pattern has.
    pub(super) fn kind(self) -> usize {
        usize::from(self.0 & ANY_TAG == ANY_TAG)
            | usize::from(self.0 & ANY_SOURCE == ANY_SOURCE) << 1
    }

    /// The pattern of this kind that matches it. Negative tags are those of collectives, which no wildcard takes.
    #[inline(always)]
    pub(super) fn widened(self, kind: usize) -> Self {
        match WILDCARDS.get(kind) {
            Some(open) => Self(self.0 | open & if self.tag() < 0 { ANY_SOURCE } else { u64::MAX }),
            None => Self(self.0 | ANY_TAG | ANY_SOURCE),
        }
    }

    #[inline(always)]
    pub(super) fn matches(self, pattern: Self) -> bool {
        self == pattern || self.widened(pattern.kind()) == pattern
    }
}
