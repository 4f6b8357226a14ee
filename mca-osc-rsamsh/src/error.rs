//! The MPI errors with which a call on a window can fail.

use std::ffi::c_int;

use opal_sys::*;

/// The failure of a call on a window. Each variant's value is the MPI error class that the program gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Error {
    Attach = RSAMSH_ERR_RMA_ATTACH,
    Base = RSAMSH_ERR_BASE,
    Flavor = RSAMSH_ERR_RMA_FLAVOR,
    Group = RSAMSH_ERR_GROUP,
    Op = RSAMSH_ERR_OP,
    ProcessFailed = RSAMSH_ERR_PROC_FAILED,
    Range = RSAMSH_ERR_RMA_RANGE,
    Rank = RSAMSH_ERR_RANK,
    Sync = RSAMSH_ERR_RMA_SYNC,
    Truncate = RSAMSH_ERR_TRUNCATE,
    Type = RSAMSH_ERR_TYPE,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// Fails with this error unless the condition `holds`.
    pub fn unless(self, holds: bool) -> Result {
        if holds { Ok(()) } else { Err(self) }
    }
}

/// The status that an entry point returns to Open MPI.
pub fn code(outcome: Result) -> c_int {
    outcome.map_or_else(|error| error as c_int, |()| OPAL_SUCCESS)
}
