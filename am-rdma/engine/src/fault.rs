//! The errors of one-sided operations, and of the messages that carry them.

/// Why an operation failed. The discriminant is the code that a `FAILED` reply carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The target has no region with that key.
    Key = 1,
    /// The bytes do not all lie in the region.
    Bounds,
    /// The region's rights do not allow the operation.
    Rights,
    /// An atomic's address is not aligned for its type.
    Misaligned,
    /// The atomic's operation is not defined for its type.
    Unsupported,
    /// The target has no handler with that number.
    NoHandler,
    /// The handler panicked.
    Panic,
    /// The handler's reply is too long for one message.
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

/// The error for a message that no correct engine sends. The transport then disconnects its sender.
pub struct Malformed;

impl Fault {
    /// Decodes the value of a `FAILED` reply. `Gone` is no valid code, since only an origin can conclude that.
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        use Fault::*;
        let sent = [Key, Bounds, Rights, Misaligned, Unsupported, NoHandler, Panic, LongReply];
        sent.into_iter().find(|fault| *fault as u64 == code)
    }
}
