//! Who is at the other end of a Unix socket.

use std::os::fd::{AsRawFd, OwnedFd};

/// The process at the other end, as the kernel names it in our namespaces.
#[derive(Clone, Copy)]
pub struct Neighbour {
    /// `None` if it has no id in our PID namespace.
    pub pid: Option<libc::pid_t>,
}

/// The other end of `socket`, if it belongs to our user. This avoids `rustix`, whose type for
/// credentials cannot hold the id 0 that the kernel gives for a process in another namespace.
pub fn same_user(socket: &OwnedFd) -> Option<Neighbour> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `value` points to `len` writable bytes.
    let status =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut len) };
    (status == 0 && peer.uid == rustix::process::geteuid().as_raw())
        .then_some(Neighbour { pid: (peer.pid > 0).then_some(peer.pid) })
}
