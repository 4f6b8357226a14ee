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

/// The kind of call in which a thread runs progress.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Caller {
    /// One that may come between pieces of real work, such as `MPI_Test`. Any that is not known to wait counts as this.
    Test = RSAMSH_TEST,
    /// One of Open MPI's that returns only once a message has come or gone.
    OpenMpiWait = RSAMSH_OPEN_MPI_WAIT,
    /// rsamsh's own wait.
    OwnWait = RSAMSH_OWN_WAIT,
}

impl Caller {
    #[inline(always)]
    fn place() -> *mut Self {
        // SAFETY: the struct is a static or this thread's own variable.
        unsafe { (&raw mut (*rsamsh_current_call()).caller).cast() }
    }

    /// That of this thread.
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: only this thread uses the field now, and it only ever has these values.
        unsafe { Self::place().read() }
    }

    /// Runs `work` as such a call.
    #[inline(always)]
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let place = Self::place();
        // SAFETY: only this thread uses the field until its MPI call returns.
        let before = unsafe { place.replace(self) };
        let outcome = work();
        // SAFETY: that call has not returned yet.
        unsafe { place.write(before) };
        outcome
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
    /// Those of the accumulate that this thread is in, if they are known. Only on 4.1 are they ever.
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
