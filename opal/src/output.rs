//! What a rank prints.

use std::ffi::CString;
use std::fmt::Display;
use std::io::Write;

use config::{Diagnosis, PREFIX, RECORDS};
use opal_sys::{rsamsh_is_verbose, rsamsh_print_verbose};

use crate::process::Proc;

/// In one write, so that ranks do not mix their lines. With standard error closed there is nobody to tell.
fn print(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints one line on standard error.
pub fn say(message: impl Display) {
    print(format_args!("rsamsh: {message}"));
}

/// Passes a diagnosis to the doctor, if that is listening, and returns the sentence for the user.
pub fn diagnose(diagnosis: &Diagnosis) -> String {
    if std::env::var_os(RECORDS).is_some() {
        print(diagnosis.to_record());
    }
    diagnosis.sentence(PREFIX)
}

/// Prints a sentence about this rank, if `btl_base_verbose` asks for that.
pub fn explain(predicate: impl Display) {
    // SAFETY: it only reads the framework's level.
    if unsafe { rsamsh_is_verbose() }
        && let Ok(line) = CString::new(format!("rsamsh: {} {predicate}", Proc::own().name()))
    {
        // SAFETY: the line is a C string, and is printed at once.
        unsafe { rsamsh_print_verbose(line.as_ptr()) };
    }
}
