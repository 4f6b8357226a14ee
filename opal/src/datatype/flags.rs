//! What a datatype's flags and bounds say about its layout, without a walk through its description.

use opal_sys::*;

pub const CONTIGUOUS: u64 = OPAL_DATATYPE_FLAG_CONTIGUOUS as u64;
const DENSE: u64 = CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS as u64;
const PREDEFINED: u64 = RSAMSH_DATATYPE_IS_PREDEFINED as u64;

/// Whether it has all of these flags, whose width differs between the series.
///
/// # Safety
/// `datatype` must be live.
#[inline(always)]
pub unsafe fn has_flags(datatype: *const opal_datatype_t, flags: u64) -> bool {
    // SAFETY: the caller's promise.
    u64::from(unsafe { (*datatype).flags }) & flags == flags
}

/// # Safety
/// `datatype` must be live.
#[inline(always)]
pub unsafe fn is_predefined(datatype: *const opal_datatype_t) -> bool {
    // SAFETY: the caller's promise.
    unsafe { has_flags(datatype, PREDEFINED) }
}

/// Whether any number of its elements lie in one piece.
///
/// # Safety
/// `datatype` must be live.
#[inline(always)]
pub unsafe fn is_dense(datatype: *const opal_datatype_t) -> bool {
    // Open MPI keeps its flag for "no gaps" when an empty member of a struct widens the extent.
    // SAFETY: the caller keeps the datatype live, and these fields do not change once it is committed.
    unsafe {
        has_flags(datatype, DENSE) && (*datatype).ub - (*datatype).lb == (*datatype).size as isize
    }
}

/// The size of an element, if it starts at its address and any number of them lie in one piece.
///
/// # Safety
/// `datatype` must be live.
#[inline(always)]
pub unsafe fn plain_size(datatype: *const opal_datatype_t) -> Option<usize> {
    // SAFETY: the caller's promise.
    unsafe { (is_dense(datatype) && (*datatype).true_lb == 0).then(|| (*datatype).size) }
}
