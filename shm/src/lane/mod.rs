//! Messages of any size, in order, to and from all peers.

mod distance;
mod inbound;
mod outbound;
mod pool;
mod queue;
mod receiver;
mod record;
mod sender;
mod turn;

#[cfg(any(test, fuzzing))]
pub(crate) use inbound::Inbound;
pub use outbound::Reservation;
pub use pool::Buffer;
pub use queue::{Fate, Parcel, Queue};
pub use receiver::Receiver;
pub use sender::Sender;
pub(crate) use turn::Turn;

use crate::sync::ring;
use crate::{PeerId, Source};

/// The longest message that travels in one cache line.
pub const INLINE: usize = ring::PAYLOAD;

/// The longest message: the largest payload and room for a header.
pub const MAX_MESSAGE: usize = config::MAX_PAYLOAD + 128;

/// Order holds within a lane, and a full lane does not hold up the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Two-sided messages.
    Messages,
    /// One-sided requests.
    Requests,
    /// Their replies.
    Replies,
}

impl Lane {
    pub(crate) const ALL: [Self; 3] = [Self::Messages, Self::Requests, Self::Replies];

    /// The lane on which a message from this one is likely to be followed by one going back.
    fn answer(self) -> Self {
        match self {
            Self::Messages => Self::Messages,
            Self::Requests => Self::Replies,
            Self::Replies => Self::Requests,
        }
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
    /// The sender's word for its kind.
    pub tag: u8,
    /// Its content.
    pub bytes: Source<'a>,
}

/// Why a message cannot be sent now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The peer has yet to connect, or to read what it was sent before.
    Full,
    /// Others hold all bulk buffers, so waiting for this peer will not help. A [`Queue`] gets the
    /// message through all the same.
    Starved,
    /// The peer has left or is lost.
    Gone,
}
