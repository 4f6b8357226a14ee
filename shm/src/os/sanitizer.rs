//! Telling AddressSanitizer which of the program's bytes rsamsh reads and writes.
//!
//! In a program that is built with it, the sanitizer checks the C library's copies, and so those of Open MPI's own
//! components. It cannot see rsamsh's inline copies or a peer's stores, so rsamsh asks for the checks explicitly.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// `__asan_loadN`, `__asan_storeN` and `__asan_region_is_poisoned`, or nulls if the sanitizer is absent. An [`Access`]
/// indexes the first two.
static CHECKS: [AtomicPtr<c_void>; 3] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 3];

/// The kind of access that rsamsh makes to a buffer of the program's.
#[derive(Clone, Copy)]
pub enum Access {
    /// rsamsh reads the buffer, as for a send.
    Load,
    /// rsamsh or a peer writes the buffer, as for a receive.
    Store,
}

impl Access {
    /// Has AddressSanitizer report this access if any of the `len` bytes at `start` is poisoned. Without the sanitizer,
    /// this costs one load and one branch.
    #[inline(always)]
    pub fn check(self, start: *const u8, len: usize) {
        let check = CHECKS[self as usize].load(Relaxed);
        if !check.is_null() {
            call(check, start, len);
        }
    }
}

#[cold]
#[inline(never)]
fn call(check: *mut c_void, start: *const u8, len: usize) {
    type Search = extern "C" fn(*const u8, usize) -> *const u8;
    // SAFETY: `find_sanitizer` stored the sanitizer's functions, which have these signatures. They accept any address,
    // since they read only shadow memory.
    unsafe {
        // The report is named after the first byte that is checked, so the check starts at the first poisoned byte.
        let first = std::mem::transmute::<*mut c_void, Search>(CHECKS[2].load(Relaxed))(start, len);
        if !first.is_null() {
            std::mem::transmute::<*mut c_void, extern "C" fn(*const u8, usize)>(check)(
                first,
                len - (first.addr() - start.addr()),
            );
        }
    }
}

/// Looks up AddressSanitizer's functions for [`Access::check`], and returns whether this process has them.
pub fn find_sanitizer() -> bool {
    const NAMES: [&CStr; 3] = [c"__asan_loadN", c"__asan_storeN", c"__asan_region_is_poisoned"];
    for (check, name) in CHECKS.iter().zip(NAMES) {
        // SAFETY: `name` is a `CStr`, so it has the terminating zero that `dlsym` needs.
        check.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }, Relaxed);
    }
    is_sanitized()
}

/// Whether [`find_sanitizer`] has found AddressSanitizer in this process.
pub fn is_sanitized() -> bool {
    !CHECKS[0].load(Relaxed).is_null()
}
