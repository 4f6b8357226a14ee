//! The types in which Open MPI passes counts to the coll and osc components: `int` before 6.0, and 64 bits from 6.0 on.

use std::ffi::c_int;

pub use opal_sys::{
    rsamsh_count_t as Count, rsamsh_offsets_t as Offsets, rsamsh_per_rank_t as PerRank,
    rsamsh_unit_t as Unit,
};

/// The program's array of one count or displacement for each rank. [`PerRank`] and [`Offsets`] are among the
/// implementing types, depending on the series.
pub trait PerRankArray: Copy {
    /// Returns the entry for `rank`.
    ///
    /// # Safety
    /// The array must be readable, and have more than `rank` entries.
    unsafe fn at(self, rank: usize) -> isize;
}

impl PerRankArray for *const c_int {
    unsafe fn at(self, rank: usize) -> isize {
        // SAFETY: the caller guarantees that the array has more than `rank` entries.
        unsafe { self.add(rank).read() as isize }
    }
}

impl PerRankArray for *const isize {
    unsafe fn at(self, rank: usize) -> isize {
        // SAFETY: the caller guarantees that the array has more than `rank` entries.
        unsafe { self.add(rank).read() }
    }
}

/// The form of 6.0 (`opal/util/count_disp_array.h`): an address whose lowest bit is set if the entries are `int`s, and
/// clear if they have 64 bits.
impl PerRankArray for isize {
    unsafe fn at(self, rank: usize) -> isize {
        let start = std::ptr::with_exposed_provenance::<isize>(self as usize & !1);
        // SAFETY: the caller guarantees more than `rank` entries, and Open MPI's lowest bit gives their width.
        unsafe {
            if self & 1 == 1 { start.cast::<c_int>().at(rank) } else { start.add(rank).read() }
        }
    }
}
