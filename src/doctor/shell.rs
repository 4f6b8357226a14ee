//! Helpers for writing the doctor's fixes. A fix is a shell command that a user can paste as it is, so it has no
//! placeholder and no comment.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::geteuid;

/// Quotes `word` so that a shell takes it as one literal argument.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).expect("a path or an MCA parameter contains a NUL byte").into_owned()
}

/// The quoted full path of this command, for a fix that must work even if `rsamsh` is not on `PATH`.
pub fn rsamsh() -> String {
    quoted(env::current_exe().unwrap_or_else(|_| "rsamsh".into()))
}

/// The first folder on `PATH` that has `command`.
pub fn folder_of(command: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join(command).exists())
}

/// The prefix for a command that needs root: `sudo `, or nothing if this user is root.
pub fn as_root() -> &'static str {
    if geteuid().is_root() { "" } else { "sudo " }
}

/// The prefix for a command that writes to `folder` or creates it: `sudo `, or nothing if this user may do so.
pub fn as_owner(folder: &Path) -> &'static str {
    let nearest = folder.ancestors().find(|folder| folder.exists());
    if nearest.is_none_or(|folder| access(folder, Access::WRITE_OK).is_ok()) {
        ""
    } else {
        as_root()
    }
}

/// The command that applies the `sed` script to `file`, and leaves it where it is even if it is a link.
pub fn editing(file: &Path, script: &str) -> String {
    let sudo = file.parent().map_or("", as_owner);
    format!("{sudo}sed -i --follow-symlinks {} {}", quoted(script), quoted(file))
}
