//! What the MPI call that this thread is in is doing: whether it waits, and what type it accumulates.

use opal_sys::*;

/// The kind of MPI call from which a thread runs progress, which decides whether an idle thread may sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Caller {
    /// A call that must return soon, such as `MPI_Test`. Any call that is not known to block counts as this.
    Test = RSAMSH_TEST,
    /// A blocking call of Open MPI's, which returns only once a message has come or gone.
    OpenMpiWait = RSAMSH_OPEN_MPI_WAIT,
    /// A wait in rsamsh's own code.
    OwnWait = RSAMSH_OWN_WAIT,
}

impl Caller {
    fn place() -> *mut Self {
        // SAFETY: `rsamsh_current_call` returns a static or a thread-local, so the pointer is valid. No reference is
        // made.
        unsafe { (&raw mut (*rsamsh_current_call()).caller).cast() }
    }

    /// Returns the kind of call that this thread is in.
    pub fn current() -> Self {
        // SAFETY: the field is thread-local if Open MPI uses threads, and C and Rust store only values of
        // `enum rsamsh_caller` in it.
        unsafe { Self::place().read() }
    }

    /// Runs `work` with this thread marked as being in this kind of call, and then restores the earlier mark.
    #[inline(always)]
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let place = Self::place();
        // SAFETY: the field is thread-local if Open MPI uses threads, and otherwise only one thread is inside MPI.
        let before = unsafe { place.replace(self) };
        let outcome = work();
        // SAFETY: this thread is still in the same MPI call, so no other thread uses the field at `place`.
        unsafe { place.write(before) };
        outcome
    }
}

/// What the elements of an accumulate are. The BTL interface tells only their size, and whether they are floats.
#[derive(Clone, Copy)]
pub enum ElementKind {
    Signed,
    Unsigned,
    Complex,
}

impl ElementKind {
    /// Returns the kind of elements of the accumulate that this thread is in, if it is known. The hooks record it only
    /// on Open MPI 4.1.
    pub fn current() -> Option<Self> {
        // SAFETY: the struct is thread-local if Open MPI uses threads, and otherwise only one thread is inside MPI.
        match unsafe { (*rsamsh_current_call()).element } {
            RSAMSH_SIGNED => Some(Self::Signed),
            RSAMSH_UNSIGNED => Some(Self::Unsigned),
            RSAMSH_COMPLEX => Some(Self::Complex),
            _ => None,
        }
    }
}
