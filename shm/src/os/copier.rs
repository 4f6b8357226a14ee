//! Copies by the kernel, straight between the memories of two processes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use config::{Counter, SingleCopy};
use libc::{iovec, pid_t};
use rustix::process::{PTracer, set_ptracer};

use super::bytes::{Sink, Source};
use crate::journal::{Event, Journal, NoSingleCopy};

/// Which way bytes move, as the process that copies them sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer.
    Read,
    /// To the peer.
    Write,
}

impl Direction {
    /// As the other process sees it.
    pub fn reversed(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }

    pub(crate) fn is_allowed_by(self, mode: SingleCopy) -> bool {
        [SingleCopy::Auto, if self == Self::Read { SingleCopy::Get } else { SingleCopy::Put }]
            .contains(&mode)
    }
}

/// The kernel or the device did not copy everything. Any part of the bytes may have moved.
#[derive(Debug)]
pub struct Refused;

/// Reaches into one other process.
pub struct Copier {
    pid: pid_t,
    /// The one in that process's address.
    label: u64,
    allowed: [AtomicBool; 2],
    journal: Arc<Journal>,
}

/// Lets this user's other processes reach into this one where Yama would admit only ancestors.
pub fn admit_peers() {
    // Without Yama the call fails, and is not needed.
    let _ = set_ptracer(PTracer::Any);
}

impl Copier {
    pub(crate) fn new(pid: pid_t, label: u64, mode: SingleCopy, journal: Arc<Journal>) -> Self {
        let allowed =
            [Direction::Read, Direction::Write].map(|way| AtomicBool::new(way.is_allowed_by(mode)));
        Self { pid, label, allowed, journal }
    }

    /// Whether a copy is worth trying.
    #[inline]
    pub fn can(&self, direction: Direction) -> bool {
        self.allowed[direction as usize].load(Relaxed)
    }

    /// Fills `local` from the peer's address `remote`.
    pub fn read(&self, remote: u64, local: Sink<'_>) -> Result<(), Refused> {
        self.copy(Direction::Read, local.as_ptr(), remote, local.len())
    }

    /// Copies `local` to the peer's address `remote`.
    pub fn write(&self, remote: u64, local: Source<'_>) -> Result<(), Refused> {
        self.copy(Direction::Write, local.as_ptr().cast_mut(), remote, local.len())
    }

    /// Stops all copying, since the id may soon be another process's.
    pub(crate) fn disable(&self) {
        self.allowed.iter().for_each(|allowed| allowed.store(false, Relaxed));
    }

    fn copy(&self, way: Direction, local: *mut u8, remote: u64, len: usize) -> Result<(), Refused> {
        let call = match way {
            Direction::Read => libc::process_vm_readv,
            Direction::Write => libc::process_vm_writev,
        };
        // One call stops just short of 2 GiB.
        let mut done = 0;
        while done < len {
            if !self.can(way) {
                return Err(Refused);
            }
            let [here, there] = [local, remote as *mut u8].map(|base| iovec {
                iov_base: base.wrapping_add(done).cast(),
                iov_len: len - done,
            });
            // SAFETY: `here` lies in the caller's sink or source, and `there` in another process.
            match unsafe { call(self.pid, &here, 1, &there, 1, 0) } {
                moved @ 1.. => done += moved as usize,
                _ => return Err(self.note_refusal(way, io::Error::last_os_error())),
            }
        }
        // A copy may complete an operation with no message to order it before what the caller does next.
        fence(SeqCst);
        self.journal.counts.add(Counter::SingleCopies, 1);
        Ok(())
    }

    /// Memory that the kernel cannot pin, such as a device's, says nothing about the next buffer.
    fn note_refusal(&self, way: Direction, error: io::Error) -> Refused {
        if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOMEM | libc::EINTR))
            && self.allowed[way as usize].swap(false, Relaxed)
        {
            let call = ["process_vm_readv", "process_vm_writev"][way as usize];
            self.journal
                .report(Event::NoSingleCopy(self.label, NoSingleCopy::Refused(call, error)));
        }
        self.journal.counts.add(Counter::SingleCopyRefusals, 1);
        Refused
    }
}
