//! Finding out which user and process are at the other end of a Unix socket.

use std::os::fd::{AsRawFd, OwnedFd};

/// The process at the other end of a socket, as `SO_PEERCRED` reports it.
#[derive(Clone, Copy)]
pub struct Credentials {
    /// The process's id, or `None` if the process is not visible in this PID namespace.
    pub pid: Option<libc::pid_t>,
}

/// Returns the process at the other end of `socket`, or `None` if it belongs to another user. This calls `libc`, since
/// rustix's credentials cannot hold the id 0 that the kernel reports for a process in another PID namespace.
pub fn same_user(socket: &OwnedFd) -> Option<Credentials> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `value` points to `peer`, which is writable for `len` bytes and outlives the call.
    let status =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut len) };
    (status == 0 && peer.uid == rustix::process::geteuid().as_raw())
        .then_some(Credentials { pid: (peer.pid > 0).then_some(peer.pid) })
}
