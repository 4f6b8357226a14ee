//! Lanes, which carry ordered messages of up to [`MAX_MESSAGE`] bytes to and from all peers.
//!
//! A message travels as one or more records, each in one slot of a ring. A message of up to [`INLINE`] bytes lies in
//! the slot itself, and a longer one in a bulk buffer or a migratory one that the slot names.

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

/// The sending and the receiving end of one lane. They share no state, so different threads may own them.
pub struct Ends {
    /// The end that writes to all peers.
    pub sender: Sender,
    /// The end that reads from all peers.
    pub receiver: Receiver,
}
