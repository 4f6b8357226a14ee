//! Giving a forked child its own copy of shared memory that the program takes for private, as it was at the fork.
//!
//! The kernel cannot copy a shared mapping on write, so the pages that are in use are copied just before the fork.
//! `system`, `popen` and `posix_spawn` run no fork handlers, and pay nothing.

use std::cell::Cell;
use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

use super::fork::PrivateFd;
use crate::lock;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// A shared mapping of all of a file.
struct Shared {
    start: *mut c_void,
    len: usize,
    file: PrivateFd,
    /// Its copy, during a fork.
    snapshot: Option<*mut c_void>,
    /// This process is a child, in which the copy has taken its place.
    is_private: bool,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Shared {}

static MAPPINGS: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

thread_local! {
    /// The forking thread holds the lock from before the fork until after it, in both processes.
    static FORKING: Cell<Option<MutexGuard<'static, Vec<Shared>>>> = const { Cell::new(None) };
}

impl Shared {
    /// Copies the pages that the file has. Reading the others would make it have them.
    fn copy(&self) -> rustix::io::Result<*mut c_void> {
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let copy = unsafe { mm::mmap_anonymous(ptr::null_mut(), self.len, ACCESS, PRIVATE)? };
        let mut end = 0;
        while end < self.len {
            let start = match seek(&self.file, SeekFrom::Data(end as u64)) {
                Err(Errno::NXIO) => break,
                found => found.map_or(end, |at| at as usize),
            };
            end = seek(&self.file, SeekFrom::Hole(start as u64)).map_or(self.len, |at| at as usize);
            // SAFETY: both mappings are as long as the file, which is sealed at that length.
            unsafe {
                ptr::copy_nonoverlapping(self.start.add(start), copy.add(start), end - start)
            };
        }
        Ok(copy)
    }

    /// Puts the snapshot in its place. Without one, the child's stores are still kept from the parent.
    fn make_private(&mut self) {
        let (start, len) = (self.start, self.len);
        // SAFETY: what replaces the mapping has the same bytes. If all fails, a crash is better than a store that
        // reaches the parent.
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

pub(super) extern "C" fn take() {
    let mut mappings = lock(&MAPPINGS);
    for shared in mappings.iter_mut().filter(|shared| !shared.is_private) {
        shared.snapshot = shared.copy().ok();
    }
    // A thread that forks while it ends has lost its variables, and its child goes without.
    let _ = FORKING.try_with(|forking| forking.set(Some(mappings)));
}

fn after_fork(each: impl FnMut(&mut Shared)) {
    if let Ok(Some(mut mappings)) = FORKING.try_with(Cell::take) {
        mappings.iter_mut().filter(|shared| !shared.is_private).for_each(each);
    }
}

pub(super) extern "C" fn drop_in_parent() {
    after_fork(|shared| {
        // SAFETY: the snapshot is a whole mapping, and nothing refers to it.
        shared.snapshot.take().map(|copy| unsafe { mm::munmap(copy, shared.len) });
    });
}

pub(super) fn use_in_child() {
    after_fork(Shared::make_private);
}

/// Has children get a copy of the mapping at this address, until it is dropped.
pub struct PrivateInChild(usize);

impl PrivateInChild {
    /// # Safety
    /// The `len` bytes at `start` must be all of `file`, which is sealed, and stay mapped until `owner` is dropped.
    pub unsafe fn new(
        start: *mut u8,
        len: usize,
        file: BorrowedFd<'_>,
        owner: Box<dyn Send + Sync>,
    ) -> Option<Self> {
        let (start, file) = (start.cast(), file.try_clone_to_owned().ok()?.into());
        lock(&MAPPINGS).push(Shared {
            start,
            len,
            file,
            snapshot: None,
            is_private: false,
            _owner: owner,
        });
        Some(Self(start.addr()))
    }
}

impl Drop for PrivateInChild {
    fn drop(&mut self) {
        lock(&MAPPINGS).retain(|shared| shared.start.addr() != self.0);
    }
}
