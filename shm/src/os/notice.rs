//! A file without a path in which a process leaves text for the user's other processes. They open it through `/proc`,
//! which needs nothing of its owner, and which the kernel allows to no other user.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use super::fork::PrivateFd;
use super::memfd::{self, User};

/// The owner's handle on the file. Only the pages that have been written take memory.
pub struct Notice(PrivateFd);

impl Notice {
    /// Creates a file of `len` zeros, which `/proc` shows as `/memfd:NAME (deleted)`.
    pub fn create(name: &str, len: usize) -> io::Result<Self> {
        memfd::create_named(name, User::Transport, len).map(Self)
    }

    /// Overwrites the start of the file. A reader may meanwhile see a mixture of the old and the new bytes.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        Ok(rustix::io::pwrite(&self.0, bytes, 0).map(drop)?)
    }

    /// The file's number among this process's descriptors.
    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
