//! A message as the user of a lane sees it, and the limits on its length.

use std::ops::ControlFlow;

use crate::id::PeerId;
use crate::os::bytes::Source;
use crate::sync::ring;

/// The longest message that fits in a ring slot, and so costs its reader a single cache miss: 56 bytes.
pub const INLINE: usize = ring::PAYLOAD;

/// The longest message that may be spread over consecutive slots.
pub const SPREAD_MAX: usize = policy::tuning::SPREAD_SLOTS_MAX * INLINE;

/// The longest message on any lane: `config::MAX_PAYLOAD`, and 128 bytes for the header of the layer above.
pub const MAX_MESSAGE: usize = config::MAX_PAYLOAD + 128;

/// A message that is being delivered. Its bytes may lie in shared memory that the sender reuses afterwards, so a
/// handler must copy what it wants to keep.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// The peer that sent the message.
    pub from: PeerId,
    /// The kind of message, which selects its handler. Each lane's user has its own numbers. This is not MPI's tag.
    pub tag: u8,
    /// The whole message, including any header of the layer above.
    pub bytes: Source<'a>,
}

/// A description of a message that no correct peer sends. The receiver disconnects that peer, and reports this text.
pub type Malformed = &'static str;
/// A handler's result: `Continue` to go on with the same sender's next message, or `Break` to leave that message for
/// the next poll.
pub type Verdict = Result<ControlFlow<()>, Malformed>;
