//! What a datatype's flags and bounds say about its layout, without a walk through its description.

use opal_sys::*;

/// The bytes of one element are contiguous. There may still be gaps between elements.
pub const CONTIGUOUS: u64 = OPAL_DATATYPE_FLAG_CONTIGUOUS as u64;
/// The bytes of one element are contiguous, and Open MPI sees no gap between elements either.
const DENSE: u64 = CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS as u64;
const PREDEFINED: u64 = RSAMSH_DATATYPE_IS_PREDEFINED as u64;

/// Whether `datatype` has all of `flags`. They are widened to 64 bits, since the field's width differs between series.
///
/// # Safety
/// `datatype` must point to a live datatype.
pub unsafe fn has_flags(datatype: *const opal_datatype_t, flags: u64) -> bool {
    // SAFETY: the caller keeps `datatype` alive during this read.
    u64::from(unsafe { (*datatype).flags }) & flags == flags
}

/// Whether `datatype` is one of MPI's predefined types, which are never freed.
///
/// # Safety
/// `datatype` must point to a live datatype.
pub unsafe fn is_predefined(datatype: *const opal_datatype_t) -> bool {
    // SAFETY: the caller keeps `datatype` alive, which is all that `has_flags` needs.
    unsafe { has_flags(datatype, PREDEFINED) }
}

/// Whether any number of elements of `datatype` are contiguous.
///
/// # Safety
/// `datatype` must point to a live, committed datatype.
#[inline(always)]
pub unsafe fn is_dense(datatype: *const opal_datatype_t) -> bool {
    // The extent is compared too, since Open MPI leaves "no gaps" set when an empty member of a struct widens it.
    // SAFETY: the caller keeps the datatype live, and these fields do not change once it is committed.
    unsafe {
        has_flags(datatype, DENSE) && (*datatype).ub - (*datatype).lb == (*datatype).size as isize
    }
}

/// Returns the size of one element, if the datatype is [dense](is_dense) and its data starts at the buffer's address.
///
/// # Safety
/// `datatype` must point to a live, committed datatype.
#[inline(always)]
pub unsafe fn plain_size(datatype: *const opal_datatype_t) -> Option<usize> {
    // SAFETY: the caller keeps `datatype` alive, and its size and bounds are fixed once it is committed.
    unsafe { (is_dense(datatype) && (*datatype).true_lb == 0).then(|| (*datatype).size) }
}
