//! The stream that `btl_base_verbose` turns on.

use std::ffi::CString;
use std::fmt::Display;

use opal_sys::{rsamsh_is_verbose, rsamsh_print_verbose};

use super::process::Proc;

/// Prints a sentence about this rank, if the user asked for that.
pub fn explain(predicate: impl Display) {
    // SAFETY: it only reads the framework's level.
    if unsafe { rsamsh_is_verbose() }
        && let Ok(line) = CString::new(format!("rsamsh: {} {predicate}", Proc::own().name()))
    {
        // SAFETY: the line is a C string, and is printed at once.
        unsafe { rsamsh_print_verbose(line.as_ptr()) };
    }
}
