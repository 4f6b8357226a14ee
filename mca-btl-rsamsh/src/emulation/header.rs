//! The header in front of each message of the emulation.

use shm::Source;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Tells these messages from those of the C emulation, and of any other version.
const MARK: [u8; 3] = *b"rs1";
/// The kind of a reply that says only that a request made no sense.
pub const REFUSAL: u8 = 0xff;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    pub mark: [u8; 3],
    pub kind: u8,
    /// The origin's number for the link, in both directions.
    pub link: u32,
    /// For the parts of a put: which one it is on its link, and how many parts have gone before.
    pub put: u32,
    pub parts_before: u32,
    /// The bytes that follow, up to the next header.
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

    /// Takes one message off the front.
    pub fn take<'a>(bytes: &mut Source<'a>) -> Option<(Self, Source<'a>)> {
        let header = bytes.take().filter(|header: &Self| header.mark == MARK)?;
        let message = bytes.get(0..header.len as usize)?;
        *bytes = bytes.slice(message.len()..bytes.len());
        Some((header, message))
    }
}
