//! Installs the wrappers around the PML, and records which other jobs share a communicator with this process.

use std::ffi::c_void;
use std::sync::Mutex;

use opal_sys::*;
use shm::lock;

/// Each communicator that has processes of other jobs, with each of those jobs.
static JOINED: Mutex<Vec<(usize, u32)>> = Mutex::new(Vec::new());

extern "C" fn joined(communicator: *const c_void, job: u32) {
    let (mut joined, pair) = (lock(&JOINED), (communicator.addr(), job));
    if !joined.contains(&pair) {
        joined.push(pair);
    }
}

extern "C" fn freed(communicator: *const c_void) {
    lock(&JOINED).retain(|(known, _)| *known != communicator.addr());
}

/// The wrappers around the PML, until this is dropped.
pub struct PmlHooks {
    knows_communicators: bool,
}

impl PmlHooks {
    /// # Safety
    /// The PML must have been selected, and no other thread may be in Open MPI, now or when this is dropped.
    pub unsafe fn new() -> Self {
        // SAFETY: the caller's promise.
        Self { knows_communicators: unsafe { rsamsh_hook_pml(Some(joined), Some(freed)) } }
    }

    /// Whether it is certain that no communicator has a process of that other job.
    pub fn is_disconnected_from(&self, job: u32) -> bool {
        self.knows_communicators && lock(&JOINED).iter().all(|(_, joined)| *joined != job)
    }
}

impl Drop for PmlHooks {
    fn drop(&mut self) {
        // SAFETY: the promise to `new`.
        unsafe { rsamsh_unhook_pml() };
        lock(&JOINED).clear();
    }
}
