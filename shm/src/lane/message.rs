//! A message as the user of a lane sees it, and the limits on its length.

use std::ops::ControlFlow;

use crate::id::PeerId;
use crate::os::bytes::Source;
use crate::sync::ring;

/// The longest message that travels in one cache line.
pub const INLINE: usize = ring::PAYLOAD;

/// The longest message: the largest payload and room for a header.
pub const MAX_MESSAGE: usize = config::MAX_PAYLOAD + 128;

/// A message that has arrived. Its bytes may lie in shared memory.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// Who sent it.
    pub from: PeerId,
    /// Its kind, as the lane's user numbers them.
    pub tag: u8,
    /// Its content.
    pub bytes: Source<'a>,
}

/// What a peer sent that no rsamsh sends.
pub type Malformed = &'static str;
/// Whether a poll is to go on with the same sender's next message, unless this one is malformed.
pub type Verdict = Result<ControlFlow<()>, Malformed>;
