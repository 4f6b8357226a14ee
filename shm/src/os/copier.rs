//! Copies by the kernel, straight between the memories of two processes.
//!
//! The id that the kernel gives for a peer may be wrong: gVisor names the caller itself. A copy by that id
//! would succeed, on the wrong bytes. So before the first, the peer's secret is read from where it said.
//! It is read again whenever that is some time ago, as the peer may have ended unnoticed, and its id be another's.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use config::{Counter, SingleCopy};
use libc::{iovec, pid_t};
use policy::Direction;
use rustix::process::{PTracer, set_ptracer};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::bytes::{Sink, Source};
use crate::address::Nonce;
use crate::error::NoSingleCopy;
use crate::journal::{Event, Journal};

const CALLS: [&str; 2] = ["process_vm_readv", "process_vm_writev"];
/// The kernel hands out ids in turn, and takes far longer than this to come round.
const PROOF_LASTS: Duration = Duration::from_millis(50);

/// The kernel or the device did not copy everything. Any part of the bytes may have moved.
#[derive(Debug)]
pub struct Refused;

/// Bytes in a peer that this process may write.
#[derive(Clone, Copy)]
pub struct RemoteSink {
    address: u64,
    len: usize,
}

impl RemoteSink {
    /// # Safety
    /// The peer that it is used on must allow writes to these bytes for as long as it is used.
    pub unsafe fn new(address: u64, len: usize) -> Self {
        Self { address, len }
    }

    /// Where they start.
    pub fn address(self) -> u64 {
        self.address
    }

    /// Those in `range`, which must lie inside.
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "the range lies inside");
        Self { address: self.address.wrapping_add(range.start as u64), len: range.len() }
    }
}

/// One copy between this process and a peer.
pub enum KernelCopy<'a> {
    /// From this address of the peer's.
    Read(u64, Sink<'a>),
    /// To as many bytes of the peer's.
    Write(Source<'a>, RemoteSink),
}

impl KernelCopy<'_> {
    /// Its direction, the local bytes, and the peer's address.
    pub(crate) fn parts(&self) -> (Direction, Source<'_>, u64) {
        match self {
            Self::Read(remote, local) => (Direction::Read, local.as_source(), *remote),
            Self::Write(local, remote) => {
                (Direction::Write, *local, remote.slice(0..local.len()).address)
            }
        }
    }
}

/// What a process tells its peers, so that they can find it and be sure that they have.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Identity {
    secret_address: u64,
    /// The secret with every bit flipped. So no other process holds the secret itself, by any chance.
    complement: Nonce,
    /// Its id as it sees that itself.
    pid: pid_t,
    /// Not 0 if peers must not write to it.
    is_read_only: u32,
}

impl Identity {
    /// For a process that keeps `secret` where it is.
    pub fn new(secret: &Nonce) -> Self {
        Self {
            secret_address: secret.as_ptr() as u64,
            complement: secret.map(|byte| !byte),
            pid: std::process::id() as pid_t,
            is_read_only: is_under_memcheck().into(),
        }
    }
}

/// Whether Valgrind's memcheck runs this process. It takes what another process wrote for uninitialised.
pub fn is_under_memcheck() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck"))
}

/// Lets this user's other processes reach into this one where Yama would admit only ancestors.
pub fn admit_peers() {
    // Without Yama the call fails, and is not needed.
    let _ = set_ptracer(PTracer::Any);
}

/// Reaches into one other process.
pub struct Copier {
    /// The id that the kernel gave for it.
    given: pid_t,
    identity: Identity,
    proven: OnceLock<Option<pid_t>>,
    proven_at: Mutex<Option<Instant>>,
    /// The one in that process's address.
    label: u64,
    mode: SingleCopy,
    allowed: [AtomicBool; 2],
    journal: Arc<Journal>,
}

impl Copier {
    pub(crate) fn new(
        (given, identity): (pid_t, Identity),
        label: u64,
        mode: SingleCopy,
        journal: Arc<Journal>,
    ) -> Self {
        let may_write = Direction::Write.is_allowed_by(mode) && identity.is_read_only == 0;
        let allowed = [Direction::Read.is_allowed_by(mode), may_write].map(AtomicBool::new);
        let (proven, proven_at) = Default::default();
        Self { given, identity, proven, proven_at, label, mode, allowed, journal }
    }

    /// Whether a copy is worth trying.
    #[inline]
    pub fn can(&self, direction: Direction) -> bool {
        self.allowed[direction as usize].load(Relaxed)
    }

    /// Makes a copy.
    pub fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        let (direction, local, remote) = copy.parts();
        let proven = self.can(direction).then(|| *self.proven.get_or_init(|| self.prove()));
        let (pid, mut done) = (proven.flatten().ok_or(Refused)?, 0);
        self.renew_proof(pid);
        // One call stops just short of 2 GiB.
        while done < local.len() {
            if !self.can(direction) {
                return Err(Refused);
            }
            let (rest, there) = (local.slice(done..local.len()), remote.wrapping_add(done as u64));
            // SAFETY: what is written is the rest of the sink, or of the remote sink.
            let moved = unsafe { transfer(pid, direction, rest, there) };
            done += moved.map_err(|error| self.note_refusal(direction, error))?;
        }
        // A copy may complete an operation with no message to order it before what the caller does next.
        fence(SeqCst);
        self.journal.counts.add(Counter::SingleCopies, 1);
        Ok(())
    }

    /// Stops all copying, since the id may soon be another process's.
    pub(crate) fn disable(&self) {
        self.allowed.iter().for_each(|allowed| allowed.store(false, Relaxed));
    }

    /// The id under which the peer's secret is found: the kernel's, or else the peer's own.
    #[cold]
    fn prove(&self) -> Option<pid_t> {
        let why = match self.holds_secret(self.given) {
            Ok(true) => return Some(self.given),
            _ if self.identity.pid != self.given
                && self.holds_secret(self.identity.pid).unwrap_or(false) =>
            {
                return Some(self.identity.pid);
            }
            Ok(false) => NoSingleCopy::WrongId,
            Err(why) => why,
        };
        self.disable();
        self.journal.report(Event::NoSingleCopy(self.label, why));
        self.journal.counts.add(Counter::SingleCopyRefusals, 1);
        None
    }

    /// Where the secret cannot be read at all, the copy itself meets the refusal.
    fn renew_proof(&self, pid: pid_t) {
        let (mut proven_at, now) = (crate::lock(&self.proven_at), Instant::now());
        if now - *proven_at.get_or_insert(now) > PROOF_LASTS {
            *proven_at = Some(now);
            if matches!(self.holds_secret(pid), Ok(false)) {
                self.disable();
            }
        }
    }

    fn holds_secret(&self, pid: pid_t) -> Result<bool, NoSingleCopy> {
        let (mut found, at) = (Nonce::default(), self.identity.secret_address);
        // Who has ruled out the call that reads may be killed for it.
        let (call, outcome) = if Direction::Read.is_allowed_by(self.mode) {
            // SAFETY: what is written is the sink.
            (CALLS[0], unsafe {
                transfer(pid, Direction::Read, Sink::from(&mut found[..]).as_source(), at)
            })
        } else {
            let memory = File::open(format!("/proc/{pid}/mem"));
            (
                "to read its memory in /proc",
                memory.and_then(|memory| memory.read_at(&mut found, at)),
            )
        };
        match outcome {
            Ok(_) => Ok(found.map(|byte| !byte) == self.identity.complement),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EIO)) => {
                Ok(false)
            }
            Err(error) => Err(NoSingleCopy::Refused(call, error)),
        }
    }

    /// Memory that the kernel cannot pin, such as a device's, says nothing about the next buffer.
    fn note_refusal(&self, direction: Direction, error: io::Error) -> Refused {
        if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOMEM | libc::EINTR))
            && self.allowed[direction as usize].swap(false, Relaxed)
        {
            let why = NoSingleCopy::Refused(CALLS[direction as usize], error);
            self.journal.report(Event::NoSingleCopy(self.label, why));
        }
        self.journal.counts.add(Counter::SingleCopyRefusals, 1);
        Refused
    }
}

/// One system call. Returns how many bytes it moved.
///
/// # Safety
/// The side that is written must be writable: `local` for a read, and as many bytes at `remote` for a write.
unsafe fn transfer(
    pid: pid_t,
    direction: Direction,
    local: Source<'_>,
    remote: u64,
) -> io::Result<usize> {
    let call = [libc::process_vm_readv, libc::process_vm_writev][direction as usize];
    let [here, there] = [local.as_ptr().cast_mut(), remote as *mut u8]
        .map(|base| iovec { iov_base: base.cast(), iov_len: local.len() });
    // SAFETY: the caller's promise.
    match unsafe { call(pid, &here, 1, &there, 1, 0) } {
        moved @ 1.. => Ok(moved as usize),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A copier for a peer that says it has `identity`, and for which the kernel names this very process.
    fn copier(identity: Identity, mode: SingleCopy) -> Copier {
        Copier::new((std::process::id() as pid_t, identity), 0, mode, Arc::default())
    }

    #[test]
    fn nothing_is_copied_by_an_id_whose_process_lacks_the_secret() {
        let (secret, mut cell) = (crate::address::nonce().unwrap(), [1_u8]);
        let (right, at) = (Identity::new(&secret), cell.as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the peer is this process, and `cell` is not otherwise used during a copy.
        let write = || KernelCopy::Write([7][..].into(), unsafe { RemoteSink::new(at, 1) });
        for mode in [SingleCopy::Auto, SingleCopy::Put] {
            for wrong in
                [Identity { complement: secret, ..right }, Identity { secret_address: 8, ..right }]
            {
                let copier = copier(wrong, mode);
                assert!(copier.copy(write()).is_err() && !copier.can(Direction::Write));
                let events = copier.journal.take_events();
                assert!(matches!(events[..], [Event::NoSingleCopy(_, NoSingleCopy::WrongId)]));
            }
            assert_eq!(std::hint::black_box(&mut cell), &[1]);
        }
        assert!(copier(right, SingleCopy::Put).copy(write()).is_ok());
        assert_eq!(std::hint::black_box(&mut cell), &[7]);
    }

    #[test]
    fn nothing_is_copied_by_an_id_that_has_passed_to_another_process() {
        let (mut secret, mut cell) = (crate::address::nonce().unwrap(), [0_u8]);
        let copier = copier(Identity::new(&secret), SingleCopy::Auto);
        let mut read =
            || copier.copy(KernelCopy::Read(b"x".as_ptr() as u64, Sink::from(&mut cell[..])));
        assert!(read().is_ok());
        secret.fill(0);
        std::hint::black_box(&secret);
        std::thread::sleep(2 * PROOF_LASTS);
        assert!(read().is_err() && !copier.can(Direction::Write));
    }
}
