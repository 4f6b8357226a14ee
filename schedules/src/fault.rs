//! How a collective fails.

/// Why a collective has not given its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A sender and its receiver name different numbers of bytes.
    Length,
    /// The ranks have made different calls.
    Call,
    /// A message has failed with this error code of the network's.
    Network(i32),
}

pub type Result<T = ()> = std::result::Result<T, Fault>;
