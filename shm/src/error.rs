//! What can go wrong. A [`Diagnosis`] made from an error adds its cure.

use std::io;
use std::time::Duration;

use config::{Cause, Diagnosis};

use crate::version::VERSION;

/// Why a node could not open, or a peer was lost.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused something.
    #[error("cannot {action}: {cause}")]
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
    #[error("cannot use SCIF: {0}")]
    NoScif(io::Error),
    /// Every SCIF connect to the peer was refused.
    #[error("it refused every SCIF connect; check whether it had already finalized or ended")]
    Refused,
    /// The driver would not register a pair's queues.
    #[error("cannot register memory with SCIF: {0}")]
    Unregistered(io::Error),
    /// The peer did not answer the handshake.
    #[error("it did not answer within {0:?}")]
    TimedOut(Duration),
    /// The handshake showed that the pair cannot talk.
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    /// The peer shares no segment of that name.
    #[error("it has no such segment, or shares no memory with this process")]
    NoSegment,
    /// The peer wrote something that no rsamsh writes.
    #[error("it sent {0}; check that process for stray writes to memory")]
    Protocol(&'static str),
}

/// Why two processes cannot talk. Both come to the same answer.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    /// The two run releases with different segment layouts.
    #[error(
        "it uses segment layout {0} and this process layout {VERSION}; give all ranks the same \
         release of rsamsh"
    )]
    Version(u32),
    /// The bytes are not an address.
    #[error("its address is damaged")]
    Damaged,
    /// They have different numbers of lanes.
    #[error("it uses rsamsh for another purpose")]
    Lanes,
    /// They run on different kernels.
    #[error("it is on another host")]
    Host,
    /// They belong to different users.
    #[error("it belongs to another user; run all ranks as one user")]
    User,
    /// Neither can see the other's socket.
    #[error("it is in another network namespace; let the ranks share one")]
    Namespace,
    /// One insists on SCIF, and the other has none.
    #[error("only one of the two has SCIF")]
    Transport,
    /// Whoever has its SCIF port on this machine did not say who it is.
    #[error("nothing answered in time at its SCIF node and port; check whether it is stopped")]
    Unanswered,
}

/// Why the kernel does not copy for a pair.
#[derive(Debug, thiserror::Error)]
pub enum NoSingleCopy {
    /// There is no number to name the peer by.
    #[error("it has no id in this PID namespace")]
    Nameless,
    /// The process with the peer's supposed id does not hold the peer's secret.
    #[error("the id that the kernel gives for it is another process's")]
    WrongId,
    /// This call failed, and is not tried again.
    #[error("the kernel refuses {0}: {1}")]
    Refused(&'static str, io::Error),
}

impl From<&Error> for Diagnosis {
    fn from(error: &Error) -> Self {
        let cause = match error {
            Error::System { cause, .. } => match cause.raw_os_error() {
                Some(libc::EMFILE | libc::ETOOMANYREFS) => Cause::OpenFiles,
                Some(libc::ENOMEM) => Cause::AddressSpace,
                Some(libc::ENOSPC) => Cause::Memory,
                Some(libc::ENOENT) => Cause::NoProc,
                Some(libc::EFBIG) => Cause::FileSize,
                Some(libc::EAGAIN) => Cause::Threads,
                Some(libc::ENODEV) => Cause::ScifNode,
                _ => Cause::Other,
            },
            Error::NoScif(_) => Cause::NoScif,
            Error::Unregistered(_) => Cause::LockedMemory,
            Error::TimedOut(_) => Cause::Timeout,
            Error::Unreachable(Unreachable::Transport) => Cause::Transport,
            _ => Cause::Other,
        };
        cause.of(error)
    }
}

impl From<&NoSingleCopy> for Diagnosis {
    fn from(why: &NoSingleCopy) -> Self {
        let cause = match why {
            NoSingleCopy::Nameless | NoSingleCopy::WrongId => Cause::NoProcessId,
            NoSingleCopy::Refused(_, error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Cause::CopyForbidden
            }
            NoSingleCopy::Refused(..) => Cause::CopyFailed,
        };
        cause.of(why)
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
