//! The description of one copy between two processes, and the system calls that make it.

use std::io;
use std::ops::Range;

use libc::{iovec, pid_t};
use policy::Direction;

use super::bytes::{Sink, Source};

/// The kernel or the DMA engine did not complete a copy. Any part of the bytes may have been copied.
#[derive(Debug)]
pub struct Refused;

/// A range of a peer's memory that this process may write.
#[derive(Clone, Copy)]
pub struct RemoteSink {
    address: u64,
    len: usize,
}

impl RemoteSink {
    /// Names the `len` bytes at `address` in a peer's address space.
    ///
    /// # Safety
    /// The peer that the result is used with must allow writes to those bytes for as long as the result is used.
    pub unsafe fn new(address: u64, len: usize) -> Self {
        Self { address, len }
    }

    /// The address of the first byte, in the peer's address space.
    pub fn address(self) -> u64 {
        self.address
    }

    /// Returns the bytes in `range`. Panics if `range` does not lie inside.
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "a write goes past the end of a peer's buffer"
        );
        Self { address: self.address.wrapping_add(range.start as u64), len: range.len() }
    }
}

/// One copy between this process's memory and a peer's.
pub enum KernelCopy<'a> {
    /// Fills the sink from this address in the peer.
    Read(u64, Sink<'a>),
    /// Writes the source to the front of the peer's range, which must be at least as long.
    Write(Source<'a>, RemoteSink),
}

impl KernelCopy<'_> {
    /// Returns the direction, the local bytes and the address in the peer. Panics if a write does not fit its range.
    pub(crate) fn parts(&self) -> (Direction, Source<'_>, u64) {
        match self {
            Self::Read(remote, local) => (Direction::Read, local.as_source(), *remote),
            Self::Write(local, remote) => {
                (Direction::Write, *local, remote.slice(0..local.len()).address)
            }
        }
    }
}

/// Makes one call of `process_vm_readv` or `process_vm_writev`, and returns how many bytes it moved.
///
/// # Safety
/// The destination must be free to be overwritten: `local` for a read, or `local.len()` bytes at `remote` in process
/// `pid` for a write.
pub(super) unsafe fn transfer(
    pid: pid_t,
    direction: Direction,
    local: Source<'_>,
    remote: u64,
) -> io::Result<usize> {
    let call = [libc::process_vm_readv, libc::process_vm_writev][direction as usize];
    let [here, there] = [local.as_ptr().cast_mut(), remote as *mut u8]
        .map(|base| iovec { iov_base: base.cast(), iov_len: local.len() });
    // SAFETY: the two `iovec`s outlive the call, and the caller guarantees that the destination may be overwritten.
    match unsafe { call(pid, &here, 1, &there, 1, 0) } {
        moved @ 1.. => Ok(moved as usize),
        _ => Err(io::Error::last_os_error()),
    }
}
