//! Messages of any size, in order, to and from all peers.

mod inbound;
mod message;
mod outbound;
mod poll_set;
mod pool;
mod queue;
mod receiver;
mod record;
mod reservation;
mod ring_pool;
mod sender;
mod usage;

#[cfg(any(test, fuzzing))]
pub(crate) use inbound::Inbound;
pub use message::{INLINE, MAX_MESSAGE, Malformed, Message, Verdict};
pub use poll_set::PollSet;
pub use pool::Buffer;
pub use queue::{Parcel, Queue, SendOutcome};
pub use receiver::Receiver;
pub use reservation::Reservation;
pub use sender::Sender;
pub use usage::Usage;

/// Both ends of one lane.
pub struct Ends {
    /// Writes to all peers.
    pub sender: Sender,
    /// Reads from all peers.
    pub receiver: Receiver,
}
