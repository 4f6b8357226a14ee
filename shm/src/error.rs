//! The crate's errors. Converting one into a [`Diagnosis`] adds advice on how to fix it.

use std::io;
use std::time::Duration;

use config::{Cause, Diagnosis};

use crate::version::VERSION;

/// Why a node could not open, or a peer was lost. In the messages, "it" is the peer, which the caller names.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was attempted, worded to follow "cannot".
        action: &'static str,
        /// The error that the system call returned.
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
    /// The peer's SCIF port refused every attempt to connect.
    #[error("it refused every SCIF connect; check whether it had already finalized or ended")]
    Refused,
    /// The SCIF driver refused to register the memory of a pair's rings and buffers.
    #[error("cannot register memory with SCIF: {0}")]
    Unregistered(io::Error),
    /// The peer did not answer a handshake, or a request for a segment, within `connect_timeout`.
    #[error("it did not answer within {0:?}")]
    TimedOut(Duration),
    /// The handshake showed that the pair cannot talk.
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    /// The peer exports no segment with the requested id, or is reached only over SCIF.
    #[error("it has no such segment, or shares no memory with this process")]
    NoSegment,
    /// The peer sent data that breaks the protocol. The text says what was wrong with it.
    #[error("it sent {0}; check that process for stray writes to memory")]
    Protocol(&'static str),
}

/// Why two processes cannot talk to each other.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    /// The peer runs a release with this other `VERSION` of the shared layouts.
    #[error(
        "it uses segment layout {0} and this process layout {VERSION}; give all ranks the same \
         release of rsamsh"
    )]
    Version(u32),
    /// The bytes that the peer published have the wrong length for an address.
    #[error("its address is damaged")]
    Damaged,
    /// The two have different numbers of lanes, as when one uses the MPI plugin and the other the library.
    #[error("it uses rsamsh for another purpose")]
    Lanes,
    /// The two run on different kernels, and SCIF does not connect them.
    #[error("it is on another host")]
    Host,
    /// The two run as different users.
    #[error("it belongs to another user; run all ranks as one user")]
    User,
    /// The two are in different network namespaces, so neither can see the other's abstract socket.
    #[error("it is in another network namespace; let the ranks share one")]
    Namespace,
    /// One of the two is set to use only SCIF, and the other has no SCIF.
    #[error("only one of the two has SCIF")]
    Transport,
    /// The probe of the peer's SCIF port timed out, so whether the peer is on this machine is unknown.
    #[error("nothing answered in time at its SCIF node and port; check whether it is stopped")]
    Unanswered,
}

/// Why single copy (`process_vm_readv` and `process_vm_writev`) does not work with a peer.
#[derive(Debug, thiserror::Error)]
pub enum NoSingleCopy {
    /// The peer is not visible in this PID namespace, so there is no process id to pass to the kernel.
    #[error("it has no id in this PID namespace")]
    Nameless,
    /// The process with the peer's supposed id does not hold the peer's secret.
    #[error("the id that the kernel gives for it is another process's")]
    WrongId,
    /// The named system call failed with this error, and is not tried again for the peer.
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

/// Turns the error of a system call into an [`Error::System`] that says what was attempted.
pub trait Context<T> {
    fn trying_to(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn trying_to(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action, cause: cause.into() })
    }
}
