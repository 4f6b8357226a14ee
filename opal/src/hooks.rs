//! What libmpi is doing, which it tells no BTL. Wrappers around its tables of functions find out.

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

    /// Whether this thread is in a call that returns only once a message has come or gone. Others, such as
    /// `MPI_Test` and `MPI_Win_flush`, may poll between pieces of real work.
    pub fn is_waiting(&self) -> bool {
        // SAFETY: it is this thread's own.
        unsafe { (*rsamsh_current_call()).waits > 0 }
    }

    /// Runs `wait` as such a call.
    #[inline(always)]
    pub fn as_wait(wait: impl FnOnce()) {
        // SAFETY: it is this thread's own.
        let waits = unsafe { &raw mut (*rsamsh_current_call()).waits };
        // SAFETY: as above.
        unsafe { *waits += 1 };
        wait();
        // SAFETY: as above.
        unsafe { *waits -= 1 };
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

/// What the elements of an accumulate are, beside their size.
#[derive(Clone, Copy)]
pub enum Element {
    Signed,
    Unsigned,
    Complex,
}

impl Element {
    /// Lets [`Self::current`] know them in the windows that osc/rdma makes from now on. Only 4.1 needs that.
    ///
    /// # Safety
    /// No other thread may be in Open MPI.
    pub unsafe fn watch() {
        // SAFETY: the caller's promise.
        unsafe { rsamsh_hook_accumulates() };
    }

    /// Those of the accumulate that this thread is in, if they are known.
    pub fn current() -> Option<Self> {
        // SAFETY: it is this thread's own.
        match unsafe { (*rsamsh_current_call()).element } {
            RSAMSH_SIGNED => Some(Self::Signed),
            RSAMSH_UNSIGNED => Some(Self::Unsigned),
            RSAMSH_COMPLEX => Some(Self::Complex),
            _ => None,
        }
    }
}
