//! How a collective fails.

use std::ffi::c_int;

/// The outcome of a collective. The error is the MPI error code that the program gets.
pub type Result<T = ()> = std::result::Result<T, c_int>;

/// `MPI_ERR_TRUNCATE`, for a collective in which a sender and its receiver name different numbers of bytes.
pub const MISMATCH: c_int = opal_sys::RSAMSH_ERR_TRUNCATE;
