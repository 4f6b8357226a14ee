//! What can go wrong, in words that name the cause and the cure.

use std::io;
use std::time::Duration;

use crate::Unreachable;

/// Why a node could not open, or a peer was lost.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused something.
    #[error("cannot {action}: {cause}{}", cure(cause))]
    System {
        /// What was tried.
        action: &'static str,
        /// What the system answered.
        cause: io::Error,
    },
    /// The peer's process ended without closing its node.
    #[error("it ended without finalizing; look for that process's own error or signal")]
    Died,
    /// Nobody listens at the peer's address.
    #[error("it had already finalized or ended when it was first contacted")]
    Absent,
    /// libscif or its device is missing.
    #[error(
        "cannot use SCIF: {0}; check the driver and btl_rsamsh_scif_library, or set btl_rsamsh_transport to shm"
    )]
    NoScif(io::Error),
    /// Every SCIF connect to the peer was refused.
    #[error("it refused every SCIF connect; check whether it had already finalized or ended")]
    Refused,
    /// The driver would not register a pair's queues.
    #[error(
        "cannot register memory with SCIF: {0}; raise the limit on locked memory (ulimit -l), or lower btl_rsamsh_scif_bulk_size"
    )]
    Unregistered(io::Error),
    /// The peer did not answer the handshake.
    #[error(
        "it did not answer within {0:?}; if it is only stopped, raise btl_rsamsh_connect_timeout"
    )]
    TimedOut(Duration),
    /// The handshake showed that the pair cannot talk.
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    /// The peer wrote something that no rsamsh writes.
    #[error("it sent {0}; check that process for stray writes to memory")]
    Protocol(&'static str),
}

fn cure(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EMFILE | libc::ETOOMANYREFS) => "; raise the limit on open files (ulimit -n)",
        Some(libc::ENOMEM) => {
            "; raise the limit on memory (ulimit -v), or lower btl_rsamsh_bulk_size"
        }
        Some(libc::ENOSPC) => "; free some memory, or lower btl_rsamsh_bulk_size",
        Some(libc::ENOENT) => "; if this is a container, mount /proc in it",
        Some(libc::EFBIG) => "; raise the limit on file size (ulimit -f)",
        Some(libc::EAGAIN) => "; raise the limit on processes and threads (ulimit -u)",
        Some(libc::ENODEV) => "; a SCIF node is lost, so check the cards",
        _ => "",
    }
}

/// Turns a failed system call into an [`Error`].
pub trait Context<T> {
    fn trying_to(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn trying_to(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action, cause: cause.into() })
    }
}
