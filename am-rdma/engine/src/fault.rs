//! How operations and messages go wrong.

/// Why an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The target has no region with that key.
    Key = 1,
    /// The bytes do not all lie in the region.
    Bounds,
    /// The region does not allow that.
    Rights,
    /// An atomic's address does not suit its type.
    Misaligned,
    /// The target has no such atomic.
    Unsupported,
    /// The target has no handler with that number.
    NoHandler,
    /// The handler panicked.
    Panic,
    /// Its reply does not fit a message.
    LongReply,
    /// The target left or was lost before it answered.
    Gone,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Gone => write!(f, "it closed before it answered"),
            _ => write!(f, "it refused a one-sided operation ({self:?})"),
        }
    }
}

impl From<kernels::Error> for Fault {
    fn from(error: kernels::Error) -> Self {
        match error {
            kernels::Error::Misaligned => Self::Misaligned,
            kernels::Error::Unsupported => Self::Unsupported,
        }
    }
}

/// A message that no engine sends.
pub struct Malformed;

impl Fault {
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        use Fault::*;
        let sent = [Key, Bounds, Rights, Misaligned, Unsupported, NoHandler, Panic, LongReply];
        sent.into_iter().find(|fault| *fault as u64 == code)
    }
}
