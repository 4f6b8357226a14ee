//! The reasons why a sender cannot take a message.

/// Why a message cannot be sent now, which tells the caller whether to retry, to split the message or to give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The peer has not connected yet, or must read earlier messages first. The caller should retry later.
    Full,
    /// No bulk buffer is free, and this peer has none to release, so waiting for it will not help. The message can
    /// still go in shorter pieces, by [`Sender::reserve_up_to`](crate::Sender::reserve_up_to).
    Starved,
    /// The peer has closed or died, so no retry will succeed.
    Gone,
}
