//! Why an operation could not be applied.

/// Why a kernel left its elements unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The element's address does not suit the processor's atomic for its type.
    Misaligned,
    /// The operation is not defined for the type, as a bitwise one is not for floats.
    Unsupported,
}
