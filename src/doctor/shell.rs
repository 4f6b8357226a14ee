//! Writing fixes, which are commands that a shell runs as they are: with no placeholder and no comment.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::geteuid;

/// A word as a shell needs it.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).expect("paths and parameters have no NUL").into_owned()
}

/// This command, which need not be on `PATH`.
pub fn rsamsh() -> String {
    quoted(env::current_exe().unwrap_or_else(|_| "rsamsh".into()))
}

/// The first folder on `PATH` that has `command`.
pub fn folder_of(command: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join(command).exists())
}

/// What goes before a command that takes root.
pub fn as_root() -> &'static str {
    if geteuid().is_root() { "" } else { "sudo " }
}

/// What goes before a command that changes `folder`, or makes it.
pub fn as_owner(folder: &Path) -> &'static str {
    let nearest = folder.ancestors().find(|folder| folder.exists());
    if nearest.is_none_or(|folder| access(folder, Access::WRITE_OK).is_ok()) {
        ""
    } else {
        as_root()
    }
}
