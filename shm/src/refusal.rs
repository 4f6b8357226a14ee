//! The reasons why a sender cannot take a message.

/// Why a message cannot be sent now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The peer has yet to connect, or to read what it was sent before.
    Full,
    /// Others hold so many bulk buffers that waiting for this peer will not help. The message can still go in
    /// shorter pieces, by [`Sender::reserve_up_to`](crate::Sender::reserve_up_to).
    Starved,
    /// The peer has left or is lost.
    Gone,
}
