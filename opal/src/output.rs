//! Prints a rank's warnings, errors and verbose lines.

use std::ffi::CString;
use std::fmt::Display;
use std::io::Write;
use std::sync::Mutex;

use config::{Cause, Diagnosis, PREFIX, RECORDS};
use opal_sys::{rsamsh_is_verbose, rsamsh_print_verbose};

use crate::process::Proc;

/// The first diagnosis of each cause.
static DIAGNOSES: Mutex<Vec<Diagnosis>> = Mutex::new(Vec::new());

/// Prints `line` in one write, so that the lines of different ranks do not mix. An error is ignored, since there is
/// nowhere else to report it.
fn print(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints `message` on standard error, after "rsamsh: ".
pub fn say(message: impl Display) {
    print(format_args!("rsamsh: {message}"));
}

/// Returns the sentence that tells the user of `diagnosis`. Under `rsamsh doctor`, which sets [`RECORDS`], it also
/// prints a record for the doctor to parse.
pub fn diagnose(diagnosis: &Diagnosis) -> String {
    if std::env::var_os(RECORDS).is_some() {
        print(diagnosis.to_record());
    }
    if diagnosed(diagnosis.cause).is_none() {
        shm::lock(&DIAGNOSES).push(diagnosis.clone());
    }
    diagnosis.sentence(PREFIX)
}

/// What `cause` has first led to, if it has been [diagnosed](diagnose).
pub fn diagnosed(cause: Cause) -> Option<String> {
    shm::lock(&DIAGNOSES).iter().find(|known| known.cause == cause).map(|known| known.what.clone())
}

/// Tells the user that this rank goes without all of rsamsh, and `why`.
pub fn decline(why: &Diagnosis) {
    say(format_args!("not used: {}", diagnose(why)));
}

/// Prints this rank's name followed by `predicate`, if `btl_base_verbose` is above 0.
pub fn explain(predicate: impl Display) {
    // SAFETY: the function only reads the verbosity of the BTL framework, a static of OPAL's.
    if unsafe { rsamsh_is_verbose() }
        && let Ok(line) = CString::new(format!("rsamsh: {} {predicate}", Proc::own().name()))
    {
        // SAFETY: `line` ends with a NUL, and `opal_output` does not keep the pointer.
        unsafe { rsamsh_print_verbose(line.as_ptr()) };
    }
}
