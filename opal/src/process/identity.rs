//! A process's name, and Open MPI's object for a process.

use std::fmt;
use std::ptr::NonNull;

use opal_sys::*;

/// A job's number above a rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub u64);

impl Name {
    pub fn job(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0 as u32)?;
        if self.job() == Proc::own().name().job() { Ok(()) } else { write!(f, " of another job") }
    }
}

/// An `opal_proc_t`. It is used within one call from Open MPI, and never kept.
#[derive(Clone, Copy)]
pub struct Proc(NonNull<opal_proc_t>);

impl Proc {
    /// # Safety
    /// `raw` must be null or a live process.
    pub unsafe fn from_raw(raw: *mut opal_proc_t) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    pub fn own() -> Self {
        // SAFETY: Open MPI always has a live object for the own process.
        unsafe { Self::from_raw(rsamsh_own_proc()) }.expect("there is an own process")
    }

    pub fn named(name: Name) -> Option<Self> {
        // SAFETY: the look-up takes any name, and gives null or a live process.
        unsafe { Self::from_raw(rsamsh_proc_for_name(name.0)) }
    }

    pub fn as_ptr(self) -> *mut opal_proc_t {
        self.0.as_ptr()
    }

    pub fn name(self) -> Name {
        // SAFETY: the process is live.
        Name(unsafe { rsamsh_proc_name(self.as_ptr()) })
    }

    pub fn is_on_node(self) -> bool {
        // SAFETY: the process is live.
        unsafe { rsamsh_proc_is_on_node(self.as_ptr()) }
    }

    /// Whether it is of this job and host.
    pub fn is_neighbour(self) -> bool {
        let own = Self::own().name();
        self.name() == own || (self.name().job() == own.job() && self.is_on_node())
    }
}
