//! The header in front of each message of the emulation.

use shm::Source;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The first bytes of every header. They tell these messages from those of Open MPI's C emulation, and of another
/// version of this one.
const MARK: [u8; 3] = *b"rs1";
/// The `kind` of the reply by which a target says that it could not parse a request.
pub const REFUSAL: u8 = 0xff;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    pub mark: [u8; 3],
    /// The engine's tag for the request or reply, or [`REFUSAL`].
    pub kind: u8,
    /// The number that the origin gave this link. Replies carry the same number.
    pub link: u32,
    /// In a part of a put, the put's sequence number on its link.
    pub put: u32,
    /// In a part of a put, how many of that put's parts were sent earlier.
    pub parts_before: u32,
    /// How many bytes follow, up to the next header of a batch.
    pub len: u32,
}

impl Header {
    /// The header with which the link numbered `link` starts. Each send fills in `kind` and `len`.
    pub fn first(link: u32) -> Self {
        Self { mark: MARK, kind: 0, link, put: 0, parts_before: 0, len: 0 }
    }

    /// Moves on to the link's next put, after the last part of a put or after a failure.
    pub fn start_next_put(&mut self) {
        (self.put, self.parts_before) = (self.put.wrapping_add(1), 0);
    }

    /// Splits the first header and its message off `bytes`. Returns `None` if the mark is wrong or the message is cut
    /// short.
    pub fn take<'a>(bytes: &mut Source<'a>) -> Option<(Self, Source<'a>)> {
        let header = bytes.take().filter(|header: &Self| header.mark == MARK)?;
        let message = bytes.get(0..header.len as usize)?;
        *bytes = bytes.slice(message.len()..bytes.len());
        Some((header, message))
    }
}
