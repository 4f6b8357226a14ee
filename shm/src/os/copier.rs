//! Single copy with one peer: deciding whether the kernel may copy between the two processes, and by which process id.
//!
//! The id that the kernel reports for a peer may be wrong: gVisor reports the caller's own. A copy by that id would
//! succeed on the wrong bytes. So before the first copy, the peer's random secret is read from the address that it
//! announced. That proof is repeated after `PROOF_LASTS`, since the peer may have died and its id been reused.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use config::{Counter, SingleCopy};
use libc::pid_t;
use policy::Direction;
use rustix::process::{PTracer, set_ptracer};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::bytes::Sink;
use super::kernel_copy::{KernelCopy, Refused, transfer};
use crate::error::NoSingleCopy;
use crate::journal::{Event, Journal};
use crate::nonce::Nonce;
use crate::page_kinds::PageKinds;

/// The name of the system call for each `Direction`, for messages.
const CALLS: [&str; 2] = ["process_vm_readv", "process_vm_writev"];
/// How long a proven process id is trusted. The kernel assigns ids in sequence, and takes far longer to reuse one.
const PROOF_LASTS: Duration = Duration::from_millis(50);

/// What a process sends in its greeting, so that a peer can find its process id and prove that the id is right.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Identity {
    secret_address: u64,
    /// The secret with every bit flipped, so that the secret itself is never in the memory of another process.
    complement: Nonce,
    /// The process's id in its own PID namespace, which is tried if the id from the kernel is wrong.
    pid: pid_t,
    /// Not 0 if peers must not write to the process, because it runs under Valgrind's memcheck.
    is_read_only: u32,
}

impl Identity {
    /// Describes this process. `secret` must stay at its address, since peers read it from there.
    pub fn new(secret: &Nonce) -> Self {
        Self {
            secret_address: secret.as_ptr() as u64,
            complement: secret.map(|byte| !byte),
            pid: std::process::id() as pid_t,
            is_read_only: is_under_memcheck().into(),
        }
    }
}

/// Whether this process runs under Valgrind's memcheck, which reports bytes that a peer wrote as uninitialised.
pub fn is_under_memcheck() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck"))
}

/// Lets the user's other processes use single copy on this one, where the Yama security module would allow only its
/// ancestors to.
pub fn admit_peers() {
    // On a kernel without Yama, the call fails and is not needed.
    let _ = set_ptracer(PTracer::Any);
}

/// Copies to and from one peer with `process_vm_readv` and `process_vm_writev`.
pub struct Copier {
    /// The peer's process id as the socket's credentials gave it, which may be wrong.
    reported_pid: pid_t,
    identity: Identity,
    /// The id under which the peer's secret was found, or `None` if it was not. The first copy sets this.
    proven: OnceLock<Option<pid_t>>,
    proven_at: Mutex<Option<Instant>>,
    /// The peer's `Address::label`, which names the peer in events.
    label: u64,
    mode: SingleCopy,
    /// For each `Direction`, whether the settings allow the copy and the kernel has not refused it for good.
    allowed: [AtomicBool; 2],
    journal: Arc<Journal>,
    page_kinds: Mutex<PageKinds>,
}

impl Copier {
    pub(crate) fn new(
        reported_pid: pid_t,
        identity: Identity,
        label: u64,
        mode: SingleCopy,
        journal: Arc<Journal>,
    ) -> Self {
        let may_write = Direction::Write.is_allowed_by(mode) && identity.is_read_only == 0;
        let allowed = [Direction::Read.is_allowed_by(mode), may_write].map(AtomicBool::new);
        let (proven, proven_at, page_kinds) = Default::default();
        Self {
            reported_pid,
            identity,
            proven,
            proven_at,
            label,
            mode,
            allowed,
            journal,
            page_kinds,
        }
    }

    /// The offsets of the first stretch of the peer's `len` bytes at `address` that is thought to lie on huge pages.
    pub fn huge_stretch(&self, address: u64, len: usize) -> Range<usize> {
        let pid = self.proven.get().copied().flatten().unwrap_or(self.reported_pid);
        crate::lock(&self.page_kinds).huge_stretch(pid, address, len)
    }

    /// Whether a copy in `direction` is worth trying: it is allowed, and has not been refused for good.
    #[inline]
    pub fn can(&self, direction: Direction) -> bool {
        self.allowed[direction as usize].load(Relaxed)
    }

    /// Makes the whole copy, after proving the peer's process id if this is the first. If the result is [`Refused`],
    /// the caller must move the data in another way.
    pub fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        let (direction, local, remote) = copy.parts();
        let proven = self.can(direction).then(|| *self.proven.get_or_init(|| self.prove()));
        let (pid, mut done) = (proven.flatten().ok_or(Refused)?, 0);
        self.renew_proof(pid);
        // One system call moves at most just under 2 GiB, so a longer copy takes several.
        while done < local.len() {
            if !self.can(direction) {
                return Err(Refused);
            }
            let (rest, there) = (local.slice(done..local.len()), remote.wrapping_add(done as u64));
            // SAFETY: a read writes `rest`, which is part of the `Sink` in `copy`. A write goes to `there`, which
            // `parts` checked to lie in the `RemoteSink`, and `pid` is proven to be that peer.
            let moved = unsafe { transfer(pid, direction, rest, there) };
            done += moved.map_err(|error| self.note_refusal(direction, error))?;
        }
        // The copy may complete an operation without any message, so only this fence orders it before the caller's next
        // access.
        fence(SeqCst);
        self.journal.counts.add(Counter::SingleCopies, 1);
        Ok(())
    }

    /// Refuses all further copies, because the peer's process id is unproven or may soon belong to another process.
    pub(crate) fn disable(&self) {
        self.allowed.iter().for_each(|allowed| allowed.store(false, Relaxed));
    }

    /// Returns the process id under which the peer's secret is found: `reported_pid`, or else the id that the peer
    /// announced. If neither has the secret, disables the copier and reports why.
    #[cold]
    fn prove(&self) -> Option<pid_t> {
        let why = match self.holds_secret(self.reported_pid) {
            Ok(true) => return Some(self.reported_pid),
            _ if self.identity.pid != self.reported_pid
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

    /// Reads the secret again if the last proof is older than `PROOF_LASTS`, and disables the copier if the secret has
    /// gone. If the kernel refuses the read, the copy that follows meets and reports that refusal.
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
        // If the settings rule out `process_vm_readv`, the system may kill a process for calling it, so `/proc` is
        // used.
        let (call, outcome) = if Direction::Read.is_allowed_by(self.mode) {
            // SAFETY: a read writes only the local bytes, which are those of `found`.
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

    /// Counts a failed copy, and turns `direction` off for this peer unless the error concerns only this buffer or
    /// moment. For example, `EFAULT` for device memory that the kernel cannot pin says nothing about the next buffer.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::kernel_copy::RemoteSink;

    /// Makes a copier for a peer that announced `identity`, and whose id according to the kernel is this process's.
    fn copier(identity: Identity, mode: SingleCopy) -> Copier {
        Copier::new(std::process::id() as pid_t, identity, 0, mode, Arc::default())
    }

    #[test]
    fn nothing_is_copied_by_an_id_whose_process_lacks_the_secret() {
        let (secret, mut cell) = (crate::nonce::nonce().unwrap(), [1_u8]);
        let (right, at) = (Identity::new(&secret), cell.as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the "peer" is this process, `at` is the address of `cell`, and nothing borrows `cell` during a copy.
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
        let (mut secret, mut cell) = (crate::nonce::nonce().unwrap(), [0_u8]);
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
