//! The format of the engine's messages. Each has a one-byte kind, a header struct from this file, and sometimes data.

use static_assertions::const_assert;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::place::{Extent, Key, Location};

/// The kinds of request, each with its layout and its reply. Any request with a ticket may get `FAILED` instead.
pub mod request {
    /// A put in one message: a [`Start`](super::Start) and all the data. The reply is `DONE`.
    pub const PUT: u8 = 1;
    /// A contiguous get: a [`Span`](super::Span). The target replies with one `DATA` for each chunk.
    pub const GET: u8 = 2;
    /// An atomic on one element: a [`WordAt`](super::WordAt). The reply is `DONE`.
    pub const WORD: u8 = 3;
    /// An active message: a [`Call`](super::Call) and the handler's input. The reply is `NEXT`.
    pub const CALL: u8 = 4;
    /// A [`ShareRequest`](super::ShareRequest) for a pipelined get, which the origin may take over by single copy. The
    /// target sends each chunk that it claims as `DATA`.
    pub const SHARE_STREAM: u8 = 5;
    /// A [`ShareRequest`](super::ShareRequest) for a get that both sides move by single copy. The target replies
    /// `COPIED` or `UNABLE` for each chunk that it claims.
    pub const SHARE_GET: u8 = 6;
    /// A [`ShareRequest`](super::ShareRequest) for a put, with the same replies as `SHARE_GET`.
    pub const SHARE_PUT: u8 = 7;
    /// Part of a put: a [`Part`](super::Part) and its data. Only the last part gets a reply, which is `DONE`.
    pub const PUT_PART: u8 = 8;
    /// Part of a get: a [`Part`](super::Part) and a `u64` with its length. The data comes back in one or more `NEXT`.
    pub const GET_PART: u8 = 9;
    /// Part of a vector atomic: a [`Part`](super::Part), a `u64` with the length above the action's code, and the
    /// operands. The reply is `NEXT` if the action fetches, and otherwise as for `PUT_PART`.
    pub const VECTOR_PART: u8 = 10;

    /// A [`DmaRequest`](super::DmaRequest) that asks the target to copy to or from the origin's registered window. The
    /// reply is `COPIED` or `UNABLE`.
    pub const DMA_COPY: u8 = 11;
    /// A [`DmaRequest`](super::DmaRequest) that asks the target to register its bytes, so that the origin can copy. The
    /// reply is `WINDOW` or `UNABLE`.
    pub const DMA_REGISTER: u8 = 12;
    /// A [`Reply`](super::Reply), sent as a request, that ends a `DMA_REGISTER`. Its value is 1 if the origin's copy
    /// succeeded. The target unregisters its window, and then replies `COPIED` or `UNABLE` to match.
    pub const DMA_UNREGISTER: u8 = 13;

    /// A put, or a vector atomic that fetches nothing, that gets no reply: a [`Post`](super::Post) and all the data.
    pub const POST: u8 = 14;

    /// This bit in a part's kind marks the last part of its operation.
    pub const LAST: u8 = 0x10;
    /// This bit marks a part whose header ends in a `u64` of completion data for the target.
    pub const WITH_DATA: u8 = 0x20;
    /// This bit marks a part with gaps. Its `offset` field then counts the [`Run`](shm::Run)s that follow its header.
    pub const STRIDED: u8 = 0x40;
    pub const MARKS: u8 = LAST | WITH_DATA | STRIDED;
}

/// Where a request stands among the requests of its operation. A channel that may reorder messages uses this to hold
/// the last part back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// The request is the whole operation.
    Alone,
    /// More parts follow. The parts of a put before the last may be served in any order.
    Part,
    /// This part must be served after all other parts of its operation.
    Last,
}

impl Position {
    /// The position of a request of this `kind`. Any reply's kind gives [`Self::Alone`].
    pub fn of_request(kind: u8) -> Self {
        match kind & !request::MARKS {
            request::PUT_PART..=request::VECTOR_PART if kind & request::LAST != 0 => Self::Last,
            request::PUT_PART..=request::VECTOR_PART => Self::Part,
            _ => Self::Alone,
        }
    }
}

/// Whether `kind` is a whole put or get. A channel may delay such a request to batch it, since the origin must wait for
/// its completion before it can tell another rank of it.
pub fn is_plain_transfer(kind: u8) -> bool {
    matches!(kind, request::PUT | request::GET)
}

/// The kinds of [`Reply`], each with the meaning of the reply's `value`.
pub mod reply {
    /// The operation has taken effect. For a fetching word atomic, `value` is the element's old bits.
    pub const DONE: u8 = 1;
    /// A chunk of a get follows the header, and `value` is its offset in the transfer.
    pub const DATA: u8 = 2;
    /// The target has copied the `value` bytes that it claimed, or, for DMA, the whole transfer is copied.
    pub const COPIED: u8 = 3;
    /// The target could not copy the `value` bytes that it claimed, or DMA failed. The origin starts again with
    /// messages.
    pub const UNABLE: u8 = 4;
    /// The operation has failed, and `value` is the `Fault`'s code. Only more `FAILED` can follow for that ticket.
    pub const FAILED: u8 = 5;
    /// Data follows the header, and belongs directly after the data of the operation's earlier replies.
    pub const NEXT: u8 = 6;
    /// The target has registered its bytes for DMA, and `value` is their SCIF offset.
    pub const WINDOW: u8 = 7;
}

/// Identifies an operation at its origin, and comes back in each reply. It is a checked table key, not a pointer, so a
/// damaged reply cannot make the origin touch other memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Ticket(pub u64);

/// An operation's ticket, and the location of its first byte at the target.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Start {
    pub ticket: Ticket,
    key: u64,
    address: u64,
}

impl Start {
    #[inline]
    pub fn new(ticket: Ticket, at: Location) -> Self {
        Self { ticket, key: at.key.to_bits(), address: at.address }
    }

    #[inline]
    pub fn extent(self, len: usize) -> Extent {
        Extent { start: Location { key: Key::from_bits(self.key), address: self.address }, len }
    }
}

/// A [`Start`], and the length in bytes of the operation's whole extent.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Span {
    pub start: Start,
    pub len: usize,
}

impl Span {
    #[inline]
    pub fn new(ticket: Ticket, whole: Extent) -> Self {
        Self { start: Start::new(ticket, whole.start), len: whole.len }
    }

    #[inline]
    pub fn extent(self) -> Extent {
        self.start.extent(self.len)
    }
}

/// The header of one part of an operation. Each part repeats the whole extent, so the target keeps no state for it.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Part {
    pub whole: Span,
    /// Where the part starts in the extent, or the number of its runs if it is `STRIDED`.
    pub offset: usize,
}

/// A [`Part`] and the two words that may follow it: its length, and completion data. Unused words are not sent.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub struct PartHead {
    pub part: Part,
    pub words: [u64; 2],
}

/// In the word after a vector atomic's [`Part`], the length starts at this bit. The action's code lies below it.
pub const VECTOR_LEN_SHIFT: u32 = 32;

/// The header of a `WORD` request: the element's location, and the fields of a `kernels::Word`.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct WordAt {
    pub start: Start,
    pub action: u64,
    pub operand: u64,
    pub compare: u64,
}

/// The header of a `POST` request. It has no ticket, since there is no reply.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Post {
    /// The code of a vector atomic's action, or [`Self::PUT`] for a put.
    pub action: u64,
    pub key: u64,
    pub address: u64,
}

impl Post {
    pub const PUT: u64 = u64::MAX;
}

/// The header of a `CALL` request.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Call {
    pub ticket: Ticket,
    pub handler: u64,
}

/// Asks the target to share a long transfer: both sides then claim chunks of it from a counter in shared memory.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct ShareRequest {
    pub span: Span,
    /// The value of the pair's claim counter at which this transfer starts.
    pub counter_start: u64,
    /// The address of the origin's buffer.
    pub origin: u64,
    /// How many bytes to claim at a time for single copy.
    pub chunk: usize,
}

/// The header of every reply. The reply's kind says what `value` means.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Reply {
    pub ticket: Ticket,
    pub value: u64,
}

/// The header of a `DMA_COPY` or `DMA_REGISTER` request.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct DmaRequest {
    pub span: Span,
    /// For `DMA_COPY`, the SCIF offset of the origin's registered bytes.
    pub window: u64,
    /// This is 1 for a put and 0 for a get.
    pub is_put: u64,
}

/// The size in bytes of the longest header. The runs of a strided part count as data, not as header.
pub const LONGEST_HEAD: usize = size_of::<PartHead>();

const_assert!(size_of::<usize>() == 8);
// A request without data, and a put of up to 32 bytes, must fit one ring slot, which is one cache line.
const_assert!(size_of::<ShareRequest>() <= LONGEST_HEAD && size_of::<WordAt>() <= LONGEST_HEAD);
const_assert!(LONGEST_HEAD <= shm::INLINE && size_of::<Start>() + 32 <= shm::INLINE);
const_assert!(LONGEST_HEAD + config::MAX_PAYLOAD <= shm::MAX_MESSAGE);
