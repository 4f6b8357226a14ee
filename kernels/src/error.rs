//! Why an operation could not be applied.

/// Why a kernel left its elements unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The element's address is not a multiple of its size, which the processor's atomic instructions need.
    Misaligned,
    /// The operation is not defined for the type, such as a bitwise operation on floats.
    Unsupported,
}
