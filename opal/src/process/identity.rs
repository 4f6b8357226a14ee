//! A process's name, and Open MPI's object for a process.

use std::fmt;
use std::ptr::NonNull;

use opal_sys::*;

/// A process's name: the job id in the high 32 bits, and the rank within that job in the low 32.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub u64);

impl Name {
    pub fn job(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The process's rank in its job's `MPI_COMM_WORLD`.
    pub fn rank(self) -> u32 {
        self.0 as u32
    }

    /// The rank, if the process is of the same job as `other`.
    pub fn rank_beside(self, other: Self) -> Option<u32> {
        (self.job() == other.job()).then_some(self.rank())
    }

    /// The process of the same job that has `rank`.
    pub fn with_rank(self, rank: u32) -> Self {
        Self(u64::from(self.job()) << 32 | u64::from(rank))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.rank())?;
        if self.job() == Proc::own().name().job() { Ok(()) } else { write!(f, " of another job") }
    }
}

/// A pointer to a live `opal_proc_t`. It holds no reference, so it must not be kept beyond the current call from Open
/// MPI.
#[derive(Clone, Copy)]
pub struct Proc(NonNull<opal_proc_t>);

impl Proc {
    /// # Safety
    /// `raw` must be null, or point to a process object that stays alive while the result is used.
    pub unsafe fn from_raw(raw: *mut opal_proc_t) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    pub fn own() -> Self {
        // SAFETY: Open MPI keeps the object of the calling process alive from its start to its end.
        unsafe { Self::from_raw(rsamsh_own_proc()) }
            .expect("Open MPI has no object for this process")
    }

    pub fn named(name: Name) -> Option<Self> {
        // SAFETY: `opal_proc_for_name` accepts any name, and returns null or an object that Open MPI keeps alive.
        unsafe { Self::from_raw(rsamsh_proc_for_name(name.0)) }
    }

    pub fn as_ptr(self) -> *mut opal_proc_t {
        self.0.as_ptr()
    }

    pub fn name(self) -> Name {
        // SAFETY: the caller of `from_raw` keeps the object alive, and only its name is read.
        Name(unsafe { rsamsh_proc_name(self.as_ptr()) })
    }

    pub fn is_on_node(self) -> bool {
        // SAFETY: the caller of `from_raw` keeps the object alive, and only its locality flags are read.
        unsafe { rsamsh_proc_is_on_node(self.as_ptr()) }
    }

    /// Whether this process is in the caller's job and on the caller's host. The caller itself counts.
    pub fn is_neighbour(self) -> bool {
        let own = Self::own().name();
        self.name() == own || (self.name().job() == own.job() && self.is_on_node())
    }
}
