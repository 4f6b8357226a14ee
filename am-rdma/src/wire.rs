//! The messages. Each has a kind, a header from this file, and sometimes data after it.

use static_assertions::const_assert;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Atomic, Error, Key, Remote};

/// The kinds of request.
pub mod request {
    /// A [`Place`](super::Place), and all the data. Answered by `DONE`.
    pub const PUT: u8 = 1;
    /// A [`Part`](super::Part), and its data. Only the last is answered, by `DONE`.
    pub const PUT_PART: u8 = 2;
    /// A [`Span`](super::Span). Answered by as many `DATA` as it takes.
    pub const GET: u8 = 3;
    /// An [`AtomicAt`](super::AtomicAt). Answered by `DONE`.
    pub const ATOMIC: u8 = 4;
    /// An [`Offer`](super::Offer) to share a get. Each claim is answered by `DATA`.
    pub const SHARE_STREAM: u8 = 5;
    /// An [`Offer`](super::Offer) to share a get. Each claim is answered by `COPIED` or `UNABLE`.
    pub const SHARE_GET: u8 = 6;
    /// Likewise for a put.
    pub const SHARE_PUT: u8 = 7;
}

/// The kinds of [`Reply`], by what its value means.
pub mod reply {
    /// The operation has taken effect. The value is what an atomic found.
    pub const DONE: u8 = 1;
    /// Data follows, and the value is its offset.
    pub const DATA: u8 = 2;
    /// The target claimed and copied this many bytes.
    pub const COPIED: u8 = 3;
    /// The target claimed this many bytes and could not copy them.
    pub const UNABLE: u8 = 4;
    /// Nothing was done, and the value is the error's code.
    pub const FAILED: u8 = 5;
}

/// Stands for an operation at its origin, which trusts no pointer from the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Ticket {
    pub slot: u32,
    pub generation: u32,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Place {
    pub ticket: Ticket,
    key: u64,
    address: u64,
}

impl Place {
    #[inline(always)]
    pub fn new(ticket: Ticket, remote: Remote) -> Self {
        Self { ticket, key: remote.key.0, address: remote.address }
    }

    #[inline(always)]
    pub fn remote(self) -> Remote {
        Remote { key: Key(self.key), address: self.address }
    }
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Span {
    pub place: Place,
    pub len: u64,
}

/// Each part names the whole put, so that one that is out of bounds changes nothing.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Part {
    pub whole: Span,
    pub offset: u64,
}

#[derive(Clone, Copy, Immutable, IntoBytes)]
#[repr(C)]
pub struct AtomicAt {
    pub place: Place,
    pub atomic: Atomic,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Offer {
    pub span: Span,
    /// Where the transfer starts on the pair's claim counter.
    pub start: u64,
    /// The address of the origin's bytes.
    pub origin: u64,
    /// How much to claim at a time for a direct copy.
    pub chunk: u64,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Reply {
    pub ticket: Ticket,
    pub value: u64,
}

// Requests without data, and puts of up to 32 bytes, take one cache line.
const_assert!(size_of::<Offer>() <= shm::INLINE);
const_assert!(size_of::<AtomicAt>() <= shm::INLINE);
const_assert!(size_of::<Place>() + 32 <= shm::INLINE);
const_assert!(size_of::<Part>() + config::MAX_PAYLOAD <= shm::MAX_MESSAGE);

impl Error {
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        [Self::Key, Self::Bounds, Self::Misaligned].into_iter().find(|error| *error as u64 == code)
    }
}
