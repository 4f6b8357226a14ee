//! Installs the wrappers around the PML, and records which other jobs share a communicator with this process.

use std::ffi::c_void;
use std::sync::Mutex;

use opal_sys::*;
use shm::lock;

/// The address of a communicator and a job id, for each other job that has processes in that communicator.
static JOINED: Mutex<Vec<(usize, u32)>> = Mutex::new(Vec::new());

/// Called from `pml_add_comm`, for each other job in the new communicator.
extern "C" fn joined(communicator: *const c_void, job: u32) {
    let (mut joined, pair) = (lock(&JOINED), (communicator.addr(), job));
    if !joined.contains(&pair) {
        joined.push(pair);
    }
}

/// Called from `pml_del_comm`, when a communicator ends.
extern "C" fn freed(communicator: *const c_void) {
    lock(&JOINED).retain(|(known, _)| *known != communicator.addr());
}

/// Keeps the wrappers around the selected PML's functions installed until it is dropped.
pub struct PmlHooks {
    /// False if libmpi's groups cannot be read, in which case `JOINED` stays empty and proves nothing.
    knows_communicators: bool,
}

impl PmlHooks {
    /// # Safety
    /// Open MPI must have selected its PML. No other thread may be inside Open MPI, either during this call or when the
    /// result is dropped.
    pub unsafe fn new() -> Self {
        // SAFETY: the caller guarantees that `mca_pml` is filled, and that no other thread calls through the tables
        // that are patched.
        Self { knows_communicators: unsafe { rsamsh_hook_pml(Some(joined), Some(freed)) } }
    }

    /// Whether no communicator contains a process of `job`, so that a death in that job does not concern this rank.
    /// Returns false if that is unknown.
    pub fn is_disconnected_from(&self, job: u32) -> bool {
        self.knows_communicators && lock(&JOINED).iter().all(|(_, joined)| *joined != job)
    }
}

impl Drop for PmlHooks {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` guaranteed that no other thread is inside Open MPI while the tables are restored.
        unsafe { rsamsh_unhook_pml() };
        lock(&JOINED).clear();
    }
}
