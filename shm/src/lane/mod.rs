//! Messages of any size, in order, to and from all peers.

mod inbound;
mod outbound;
mod pattern;
mod poll_set;
mod pool;
mod queue;
mod receiver;
mod record;
mod ring_pool;
mod sender;

#[cfg(any(test, fuzzing))]
pub(crate) use inbound::Inbound;
pub use inbound::{Malformed, Verdict};
pub use outbound::Reservation;
pub(crate) use pattern::Pattern;
pub use poll_set::PollSet;
pub use pool::Buffer;
pub use queue::{Parcel, Queue, SendOutcome};
pub use receiver::Receiver;
pub use sender::Sender;

use config::Lane;

use crate::id::PeerId;
use crate::os::bytes::Source;
use crate::sync::ring;

/// The longest message that travels in one cache line.
pub const INLINE: usize = ring::PAYLOAD;

/// The longest message: the largest payload and room for a header.
pub const MAX_MESSAGE: usize = config::MAX_PAYLOAD + 128;

/// How a user means to use the lane that it opens.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The lane.
    pub lane: Lane,
    /// The lane on which a message from this one is likely to be followed by one going back.
    pub answered_on: Lane,
    /// Every message is answered, and while it is being delivered.
    pub is_answered_at_once: bool,
    /// A delivery may poll the lane again.
    pub is_reentrant: bool,
    /// How many bytes of bulk buffers one peer may hold.
    pub quota: usize,
}

impl Usage {
    /// For a lane that carries both sides of a conversation.
    pub fn two_way(lane: Lane, quota: usize) -> Self {
        Self { lane, answered_on: lane, is_answered_at_once: false, is_reentrant: false, quota }
    }
}

/// Both ends of one lane.
pub struct Ends {
    /// Writes to all peers.
    pub sender: Sender,
    /// Reads from all peers.
    pub receiver: Receiver,
}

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

/// Why a message cannot be sent now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The peer has yet to connect, or to read what it was sent before.
    Full,
    /// Others hold so many bulk buffers that waiting for this peer will not help. The message can still go in
    /// shorter pieces, by [`Sender::reserve_up_to`].
    Starved,
    /// The peer has left or is lost.
    Gone,
}
