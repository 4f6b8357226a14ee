//! How Open MPI passes counts to the coll and the osc. They are `int`s before 6.0, and have 64 bits since.

use std::ffi::c_int;

pub use opal_sys::{rsamsh_count_t as Count, rsamsh_per_rank_t as PerRank, rsamsh_unit_t as Unit};

/// A form of [`PerRank`], the program's array of counts or of displacements.
pub trait Array: Copy {
    /// # Safety
    /// The array must have that entry.
    unsafe fn at(self, rank: usize) -> isize;
}

impl Array for *const c_int {
    #[inline(always)]
    unsafe fn at(self, rank: usize) -> isize {
        // SAFETY: the caller's promise.
        unsafe { self.add(rank).read() as isize }
    }
}

/// That of `opal/util/count_disp_array.h`: an address, whose lowest bit is set if the entries are `int`s.
impl Array for isize {
    #[inline(always)]
    unsafe fn at(self, rank: usize) -> isize {
        let start = std::ptr::with_exposed_provenance::<isize>(self as usize & !1);
        // SAFETY: the caller's promise.
        unsafe {
            if self & 1 == 1 { start.cast::<c_int>().at(rank) } else { start.add(rank).read() }
        }
    }
}
