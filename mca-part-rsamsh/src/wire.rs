//! What a sender tells its receiver. A change needs a new version of the segments' layout.
//!
//! The first message of a request is its [`Offer`], under [`OFFER_TAG`]. All later ones have the tag that the offer
//! names, so they arrive in order, and those of one epoch before the next. They are batches of [`Piece`]s. The data of
//! a short piece follows it in the batch, and that of each long one is a message of its own after the batch.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most data that a piece carries within its batch. Up to here, two more copies cost less than a second message.
const LONGEST_INLINE: usize = 2048;
/// The most bytes in a batch. Up to here, a send to a receiver that has fallen behind does not turn to rendezvous.
pub const LONGEST_BATCH: usize = 4096;

/// The number of the tag for all offers. No transfer gets it.
pub const OFFER_TAG: u32 = 0;

/// Which of the requests between two ranks on one communicator is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Identity {
    /// The program's tag.
    pub tag: i32,
    /// How many requests with that tag the same end had made before, in that direction. It wraps round.
    pub serial: u32,
}

/// How one end divides its data.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Shape {
    pub parts: usize,
    /// The bytes of one partition, when packed.
    pub part_len: usize,
}

impl Shape {
    pub fn len(self) -> usize {
        self.parts * self.part_len
    }

    /// Where `parts` lie in the packed data.
    pub fn bytes(self, parts: &Range<usize>) -> Range<usize> {
        parts.start * self.part_len..parts.end * self.part_len
    }

    /// How many bytes of `parts` go within their batch, or `None` if they go as a message of their own.
    pub fn inline_len(self, parts: &Range<usize>) -> Option<usize> {
        Some(self.bytes(parts).len()).filter(|len| *len <= LONGEST_INLINE)
    }

    /// The length of the longest batch that a sender of this shape can make.
    pub fn longest_batch(self) -> usize {
        let for_each_part = size_of::<Piece>() + self.inline_len(&(0..1)).unwrap_or(0);
        self.parts.saturating_mul(for_each_part).min(LONGEST_BATCH)
    }
}

/// Introduces a send request to its receiver.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Offer {
    pub identity: Identity,
    pub shape: Shape,
    /// The number of the tag of the request's further messages.
    pub tag: u64,
}

/// Consecutive partitions of the sender that are ready. MPI counts partitions in an `int`, so they fit.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Piece {
    start: u32,
    end: u32,
}

impl Piece {
    pub fn new(parts: &Range<usize>) -> Self {
        Self { start: parts.start as u32, end: parts.end as u32 }
    }

    pub fn parts(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
