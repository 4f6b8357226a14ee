//! What the MPI call that this thread is in is doing: whether it waits, and what type it accumulates.

use opal_sys::*;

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
pub enum ElementKind {
    Signed,
    Unsigned,
    Complex,
}

impl ElementKind {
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
