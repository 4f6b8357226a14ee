//! Telling AddressSanitizer of the program's bytes that rsamsh reads and writes.
//!
//! A program that is built with it checks the copies of the C library, and so those of Open MPI's own components. It
//! cannot see rsamsh's inline copies, nor the stores of a peer.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The sanitizer's checks of a load and of a store and its search for a bad byte, or nulls.
static CHECKS: [AtomicPtr<c_void>; 3] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 3];

/// What is done to some of the program's bytes.
#[derive(Clone, Copy)]
pub enum Access {
    /// They are read.
    Load,
    /// They are written.
    Store,
}

impl Access {
    /// Has the sanitizer report it, if there is one and the `len` bytes at `start` are not all the program's.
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
    // SAFETY: `find_sanitizer` stored functions of these types, which take any address and read only their own books.
    unsafe {
        // The sanitizer names the fault after the first byte that it is told of.
        let first = std::mem::transmute::<*mut c_void, Search>(CHECKS[2].load(Relaxed))(start, len);
        if !first.is_null() {
            std::mem::transmute::<*mut c_void, extern "C" fn(*const u8, usize)>(check)(
                first,
                len - (first.addr() - start.addr()),
            );
        }
    }
}

/// Looks for AddressSanitizer in this process, and returns whether it is there.
pub fn find_sanitizer() -> bool {
    const NAMES: [&CStr; 3] = [c"__asan_loadN", c"__asan_storeN", c"__asan_region_is_poisoned"];
    for (check, name) in CHECKS.iter().zip(NAMES) {
        // SAFETY: the name ends with a zero.
        check.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }, Relaxed);
    }
    is_sanitized()
}

/// What [`find_sanitizer`] found.
#[inline(always)]
pub fn is_sanitized() -> bool {
    !CHECKS[0].load(Relaxed).is_null()
}
