//! Giving a forked child its own copy of shared memory that the program takes for private, such as that of
//! `MPI_Alloc_mem`. The handlers here are registered by `fork.rs`.
//!
//! The kernel cannot copy a shared mapping on write, so the pages in use are copied just before the fork. `system`,
//! `popen` and `posix_spawn` run no fork handlers, and so cost nothing.

use std::cell::Cell;
use std::ffi::c_void;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

use crate::lock;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// A shared mapping of a whole file, of which children must get a copy.
struct Shared {
    start: *mut c_void,
    len: usize,
    file: Box<dyn AsFd + Send>,
    /// The private copy of the mapping, which exists only during a fork.
    snapshot: Option<*mut c_void>,
    /// True in a child once the mapping has been made private, after which the kernel copies it on write as usual.
    is_private: bool,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: both pointers are to mappings, which any thread may use, and the other fields are `Send`.
unsafe impl Send for Shared {}

static MAPPINGS: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

thread_local! {
    /// Keeps `MAPPINGS` locked from the handler before a fork to the one after it, so the child's list is consistent.
    static FORKING: Cell<Option<MutexGuard<'static, Vec<Shared>>>> = const { Cell::new(None) };
}

impl Shared {
    /// Copies the mapping into new private memory. The file's holes are skipped, since reading would allocate them.
    fn copy(&self) -> rustix::io::Result<*mut c_void> {
        // SAFETY: the address is null, so the kernel picks one and no existing mapping is replaced.
        let copy = unsafe { mm::mmap_anonymous(ptr::null_mut(), self.len, ACCESS, PRIVATE)? };
        let mut end = 0;
        while end < self.len {
            let start = match seek(&self.file, SeekFrom::Data(end as u64)) {
                Err(Errno::NXIO) => break,
                found => found.map_or(end, |at| at as usize),
            };
            end = seek(&self.file, SeekFrom::Hole(start as u64)).map_or(self.len, |at| at as usize);
            // SAFETY: `start..end` lies in the file, which is sealed at `self.len`, the length of both mappings.
            unsafe {
                ptr::copy_nonoverlapping(self.start.add(start), copy.add(start), end - start)
            };
        }
        Ok(copy)
    }

    /// In a child, moves the snapshot to the mapping's address. If there is no snapshot, maps the file privately, which
    /// still keeps the child's stores from reaching the parent.
    fn make_private(&mut self) {
        let (start, len) = (self.start, self.len);
        // If both ways fail the range is unmapped, since a crash in the child is better than corrupting the parent.
        // SAFETY: the child has only this thread, and the replacement has the same address, length and bytes.
        unsafe {
            let replace = |copy| mm::mremap_fixed(copy, len, len, MremapFlags::MAYMOVE, start).ok();
            if self.snapshot.take().and_then(replace).is_none()
                && mm::mmap(start, len, ACCESS, PRIVATE | MapFlags::FIXED, &self.file, 0).is_err()
            {
                let _ = mm::munmap(start, len);
            }
        }
        self.is_private = true;
    }
}

/// Runs before a fork, and makes a snapshot of each shared mapping.
pub(super) fn take() {
    let mut mappings = lock(&MAPPINGS);
    for shared in mappings.iter_mut().filter(|shared| !shared.is_private) {
        shared.snapshot = shared.copy().ok();
    }
    // A thread that forks while it exits has lost its thread-local variables, and then its child gets no snapshots.
    let _ = FORKING.try_with(|forking| forking.set(Some(mappings)));
}

fn after_fork(each: impl FnMut(&mut Shared)) {
    if let Ok(Some(mut mappings)) = FORKING.try_with(Cell::take) {
        mappings.iter_mut().filter(|shared| !shared.is_private).for_each(each);
    }
}

pub(super) fn drop_in_parent() {
    after_fork(|shared| {
        // SAFETY: `copy` is the whole mapping that `Shared::copy` made, and `take` removed the only pointer to it.
        shared.snapshot.take().map(|copy| unsafe { mm::munmap(copy, shared.len) });
    });
}

pub(super) fn use_in_child() {
    after_fork(Shared::make_private);
}

/// While this value exists, forked children get a private copy of the mapping that starts at the address in it.
pub struct PrivateInChild(usize);

impl PrivateInChild {
    /// Registers a mapping for snapshots. `file` must be a `PrivateFd`, since making one installs the fork handlers.
    ///
    /// # Safety
    /// The `len` bytes at `start` must map all of `file`, which must be sealed, and stay mapped until `owner` is
    /// dropped.
    pub unsafe fn new(
        start: *mut u8,
        len: usize,
        file: Box<dyn AsFd + Send>,
        owner: Box<dyn Send + Sync>,
    ) -> Self {
        lock(&MAPPINGS).push(Shared {
            start: start.cast(),
            len,
            file,
            snapshot: None,
            is_private: false,
            _owner: owner,
        });
        Self(start.addr())
    }
}

impl Drop for PrivateInChild {
    fn drop(&mut self) {
        lock(&MAPPINGS).retain(|shared| shared.start.addr() != self.0);
    }
}
