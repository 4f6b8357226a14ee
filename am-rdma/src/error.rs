//! The library's [`Error`], whose messages name the cause and, where there is one, the cure.

use engine::Fault;

use crate::{Datatype, Form, Op};

/// Why a call or an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target has no region with that key. Nothing was changed, unless the region closed during the operation.
    #[error("the target has no region with that key; it may have been closed")]
    Key,
    /// Some bytes lie outside the region or the buffer. Nothing was changed.
    #[error("the bytes do not all lie in the region or buffer; check the address and the length")]
    Bounds,
    /// The region's [`Rights`](crate::Rights) do not allow the operation. Nothing was changed.
    #[error("the region does not allow that; a fetching atomic needs it readable and writable")]
    Rights,
    /// An element's address is not a multiple of [`Datatype::alignment`]. Nothing was changed.
    #[error("an atomic's address must be a multiple of its datatype's alignment")]
    Misaligned,
    /// There is no atomic with this combination of form, operation and type.
    #[error("there is no {0:?} form of {1:?} on {2:?}; Form::largest_count says which exist")]
    InvalidAtomic(Form, Op, Datatype),
    /// The parts of an operation do not fit each other, or a setting is not allowed.
    #[error("{0}")]
    Invalid(String),
    /// A message or its reply is longer than [`Context::largest_message`](crate::Context::largest_message).
    #[error(
        "the message or its reply is longer than Context::largest_message; use a write or read"
    )]
    TooLong,
    /// The target's context has no such handler.
    #[error("the target has no handler with that number; set one with Context::on_message")]
    NoHandler,
    /// The target's handler panicked.
    #[error("the target's handler panicked; see that process's own output")]
    HandlerPanicked,
    /// The bytes or the text are not an address.
    #[error("that is not an address; pass on all the bytes or text of Endpoint::address")]
    BadAddress,
    /// The peer speaks this version of the protocol, which differs from ours.
    #[error("the peer speaks version {0} of the protocol; give all processes the same release")]
    Version(u32),
    /// The peer is not in the context's address vector.
    #[error("the peer is not in the address vector; it may have been removed, or be another's")]
    UnknownPeer,
    /// The peer has only this many contexts.
    #[error("the peer has no such context, only {0}; they are numbered from 0")]
    NoContext(usize),
    /// The address vector cannot be changed, since it came from
    /// [`AddressVector::open_named`](crate::AddressVector::open_named).
    #[error("the address vector is read-only; change it in the process that made it")]
    ReadOnly,
    /// No connection could be made, for this reason. Nothing was sent.
    #[error("the peer cannot be reached: {0}")]
    Unreachable(String),
    /// The peer did not answer the first contact in time. Nothing was sent, and a later operation tries again.
    #[error("the peer did not answer within connect_timeout; raise that, or have it make progress")]
    ConnectTimeout,
    /// The peer closed, died or broke the protocol. The operation may or may not have taken effect.
    #[error("the peer has gone: {0}")]
    Gone(String),
    /// The completion queue has no room for the operation's entry. Nothing was posted.
    #[error("the completion queue is full; make progress, take completions, and post again")]
    Busy,
    /// The wait has timed out. The operations that it waited for are still under way.
    #[error("the wait timed out; check that the peers are making progress")]
    TimedOut,
    /// The wait has timed out while the queue was full of [`Completion::Arrived`](crate::Completion::Arrived) entries.
    /// The context serves no peer until the program takes some of them.
    #[error("the wait timed out while the queue was full of arrivals; take completions")]
    Stalled,
    /// The counter has counted this many failures, which [`Counter::take_errors`](crate::Counter::take_errors) clears.
    #[error("the counter shows {0} failed operations; the completion queue says why")]
    Failures(u64),
    /// The operating system refused a resource, such as memory, a socket or a thread.
    #[error("{0}")]
    System(String),
}

impl Error {
    pub(crate) fn of(fault: Fault) -> Self {
        match fault {
            Fault::Key => Self::Key,
            Fault::Bounds => Self::Bounds,
            Fault::Rights => Self::Rights,
            Fault::Misaligned => Self::Misaligned,
            Fault::Unsupported => Self::Invalid("the target has no such atomic".into()),
            Fault::NoHandler => Self::NoHandler,
            Fault::Panic => Self::HandlerPanicked,
            Fault::LongReply => Self::TooLong,
            Fault::Gone => Self::Gone("it closed before it answered".into()),
        }
    }
}
