//! The messages. Each has a kind, a header from this file, and sometimes data after it.

use static_assertions::const_assert;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::place::{Extent, Key, Location};

/// The kinds of request. Any that has a ticket may be answered by `FAILED` instead.
pub mod request {
    /// A [`Place`](super::Place), and all the data. Answered by `DONE`.
    pub const PUT: u8 = 1;
    /// A [`Span`](super::Span). Answered by as many `DATA` as it takes.
    pub const GET: u8 = 2;
    /// A [`WordAt`](super::WordAt). Answered by `DONE`.
    pub const WORD: u8 = 3;
    /// A [`Call`](super::Call), and the handler's input. Answered by `NEXT`.
    pub const CALL: u8 = 4;
    /// An [`Offer`](super::Offer) to share a get. Each claim is answered by `DATA`.
    pub const SHARE_STREAM: u8 = 5;
    /// An [`Offer`](super::Offer) to share a get. Each claim is answered by `COPIED` or `UNABLE`.
    pub const SHARE_GET: u8 = 6;
    /// Likewise for a put.
    pub const SHARE_PUT: u8 = 7;
    /// A [`Part`](super::Part), and its data. Only the last is answered, by `DONE`.
    pub const PUT_PART: u8 = 8;
    /// A [`Part`](super::Part), and a word with its length. Answered by as many `NEXT` as it takes.
    pub const GET_PART: u8 = 9;
    /// A [`Part`](super::Part), a word with the action's code below its length, and its input.
    /// Answered by `NEXT` if it fetches, and else like a put.
    pub const VECTOR_PART: u8 = 10;

    /// A [`Loan`](super::Loan) of the origin's bytes, for the target to copy by DMA. Answered by `COPIED`
    /// or `UNABLE`.
    pub const LEND: u8 = 11;
    /// A [`Loan`](super::Loan) that asks for the target's bytes instead. Answered by `WINDOW` or `UNABLE`.
    pub const BORROW: u8 = 12;
    /// A [`Reply`](super::Reply) that ends such a loan. Its value is 1 if the bytes were copied. Answered by
    /// `COPIED` or `UNABLE`, once the window has gone.
    pub const RETURN: u8 = 13;

    /// A [`Post`](super::Post), and all the data of a put or of a vector that fetches nothing. Never answered.
    pub const POST: u8 = 14;

    /// Marks the last part of an operation.
    pub const LAST: u8 = 0x10;
    /// Marks a part whose header ends in a word of completion data.
    pub const WITH_DATA: u8 = 0x20;
    /// Marks a part whose bytes have gaps. Its offset is the number of [`Run`](shm::Run)s that follow its header.
    pub const STRIDED: u8 = 0x40;
    pub const MARKS: u8 = LAST | WITH_DATA | STRIDED;
}

/// A request's place in its operation, for a channel that has to restore some order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// It is all of it.
    Alone,
    /// More follow. The parts of a put may be served in any order.
    Part,
    /// It must be served after the others.
    Last,
}

impl Position {
    /// Replies count as alone.
    pub fn of_request(kind: u8) -> Self {
        match kind & !request::MARKS {
            request::PUT_PART..=request::VECTOR_PART if kind & request::LAST != 0 => Self::Last,
            request::PUT_PART..=request::VECTOR_PART => Self::Part,
            _ => Self::Alone,
        }
    }
}

/// Whether a request is a whole put or get, which its origin must wait for before it can tell anyone of it.
pub fn is_plain_transfer(kind: u8) -> bool {
    matches!(kind, request::PUT | request::GET)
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
    /// The value is a fault's code. Only more of these follow for that operation.
    pub const FAILED: u8 = 5;
    /// Data follows, which goes after what came before.
    pub const NEXT: u8 = 6;
    /// The value is the offset of the bytes that the target lends.
    pub const WINDOW: u8 = 7;
}

/// Stands for an operation at its origin, which trusts no pointer from the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Ticket(pub u64);

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Place {
    pub ticket: Ticket,
    key: u64,
    address: u64,
}

impl Place {
    #[inline(always)]
    pub fn new(ticket: Ticket, start: Location) -> Self {
        Self { ticket, key: start.key.to_bits(), address: start.address }
    }

    #[inline(always)]
    pub fn extent(self, len: usize) -> Extent {
        Extent { start: Location { key: Key::from_bits(self.key), address: self.address }, len }
    }
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Span {
    pub place: Place,
    pub len: usize,
}

impl Span {
    #[inline(always)]
    pub fn new(ticket: Ticket, whole: Extent) -> Self {
        Self { place: Place::new(ticket, whole.start), len: whole.len }
    }

    #[inline(always)]
    pub fn extent(self) -> Extent {
        self.place.extent(self.len)
    }
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Part {
    pub whole: Span,
    pub offset: usize,
}

/// A [`Part`] and the words that may follow it. Only those in use are sent.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub struct PartHead {
    pub part: Part,
    pub words: [u64; 2],
}

/// Where the length starts in the word that follows a vector's [`Part`].
pub const VECTOR_LEN_SHIFT: u32 = 32;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct WordAt {
    pub place: Place,
    pub action: u64,
    pub operand: u64,
    pub compare: u64,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Post {
    /// The code of a vector's action, or [`Self::PUT`].
    pub action: u64,
    pub key: u64,
    pub address: u64,
}

impl Post {
    pub const PUT: u64 = u64::MAX;
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Call {
    pub ticket: Ticket,
    pub handler: u64,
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
    pub chunk: usize,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Reply {
    pub ticket: Ticket,
    pub value: u64,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Loan {
    pub span: Span,
    /// The offset of the origin's bytes.
    pub window: u64,
    pub is_put: u64,
}

/// The longest header of any message. Runs count as its data.
pub const LONGEST_HEAD: usize = size_of::<PartHead>();

const_assert!(size_of::<usize>() == 8);
// Requests without data, and puts of up to 32 bytes, take one cache line.
const_assert!(size_of::<Offer>() <= LONGEST_HEAD && size_of::<WordAt>() <= LONGEST_HEAD);
const_assert!(LONGEST_HEAD <= shm::INLINE && size_of::<Place>() + 32 <= shm::INLINE);
const_assert!(LONGEST_HEAD + config::MAX_PAYLOAD <= shm::MAX_MESSAGE);
