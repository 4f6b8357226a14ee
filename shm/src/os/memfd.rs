//! The files behind shared segments: sealed `memfd`s, which have no name and so cannot outlive the job.

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::LazyLock;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::fork::{PrivateFd, without_forks};
use super::pages::HUGE_PAGE;

/// Who uses a mapping, which decides how it behaves in `fork` and `munmap`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// rsamsh uses the memory. A forked child does not inherit it. It is unmapped by a raw system call that Open MPI's
    /// memory hooks do not see, since the service thread must not call Open MPI.
    Transport,
    /// The program uses the memory. A forked child inherits it. It is unmapped through the C library, so that Open
    /// MPI's memory hooks can drop it from a network's registration cache.
    Program,
}

/// Whether `vm.overcommit_memory` is 2. Such a kernel raises SIGBUS for a page fault that it has no memory for, so
/// pages must be allocated when memory is handed out. In other modes they can wait until they are first used.
pub(super) static NEVER_OVERCOMMITS: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
});

fn system_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

/// Creates the zeroed file of a segment, sealed at `len` bytes.
pub(super) fn create(user: User, len: usize) -> io::Result<PrivateFd> {
    create_named("rsamsh", user, len)
}

/// Like [`create`], for a file that `/proc` shows under `name`.
pub(super) fn create_named(name: &str, user: User, len: usize) -> io::Result<PrivateFd> {
    // `ftruncate` beyond `ulimit -f` would raise SIGXFSZ, so that case is made an error here.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
        return Err(Errno::FBIG.into());
    }
    // A sparse file can have any size, so a request that `malloc` would refuse must be refused here.
    if user == User::Program && len > system_memory() {
        return Err(Errno::NOMEM.into());
    }
    let file = PrivateFd::open(|| {
        fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
    })?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Returns the length of a segment's file. Fails unless the file is sealed against shrinking, since its owner could
/// otherwise cause SIGBUS in this process.
pub(crate) fn sealed_len(file: impl AsFd) -> io::Result<usize> {
    if !fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK) {
        return Err(io::Error::other("the segment is not sealed"));
    }
    Ok(fs::fstat(&file)?.st_size as usize)
}

/// Maps the `len` bytes at `offset` in `file`, shared and writable. The caller must unmap them.
pub(super) fn map_shared(
    user: User,
    file: impl AsFd,
    offset: usize,
    len: usize,
) -> io::Result<*mut u8> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // A huge page can be mapped only at an aligned address, so the program's long segments start at one.
    let slack = if user == User::Program && len >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    // SAFETY: the kernel picks the address of the first mapping, so only that one is ever replaced. `madvise` and
    // `munmap` cover only the new mapping, to which nothing refers yet.
    without_forks(|| unsafe {
        let map = |at, len, flags| mm::mmap(at, len, access, flags, &file, offset as u64);
        let mut start = map(ptr::null_mut(), len + slack, MapFlags::SHARED)?;
        if slack > 0 {
            let (whole, before) = (start, start.cast::<u8>().align_offset(HUGE_PAGE));
            start = map(whole.byte_add(before), len, MapFlags::SHARED | MapFlags::FIXED)
                .inspect_err(|_| _ = mm::munmap(whole, len + slack))?;
            let end = start.byte_add(len.next_multiple_of(page_size()));
            for (spare, len) in [(whole, before), (end, slack - before)] {
                // This fails only for an empty stretch.
                let _ = mm::munmap(spare, len);
            }
        }
        if user == User::Transport {
            mm::madvise(start, len, Advice::LinuxDontFork)
                .inspect_err(|_| _ = mm::munmap(start, len))?;
        }
        Ok(start.cast())
    })
}

/// Allocates the pages of `range` in `file` at once if the kernel never overcommits, so that a lack of memory is an
/// error here and not a SIGBUS later.
pub(crate) fn reserve(file: impl AsFd, range: Range<usize>) -> io::Result<()> {
    let (offset, len) = (range.start as u64, range.len() as u64);
    if *NEVER_OVERCOMMITS && len > 0 {
        retry_on_intr(|| fs::fallocate(&file, FallocateFlags::empty(), offset, len))?;
    }
    Ok(())
}
