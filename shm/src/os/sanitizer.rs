//! Telling AddressSanitizer of the program's bytes that rsamsh reads and writes.
//!
//! A program that is built with it checks the copies of the C library, and so those of Open MPI's own components. It
//! cannot see rsamsh's inline copies, nor the stores of a peer.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The sanitizer's checks of a load and of a store, or nulls.
static CHECKS: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];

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
    // SAFETY: `find_sanitizer` stored a function of this type, which takes any address and reads only its own books.
    unsafe {
        std::mem::transmute::<*mut c_void, extern "C" fn(*const u8, usize)>(check)(start, len)
    }
}

/// Looks for AddressSanitizer in this process, and returns whether it is there.
pub fn find_sanitizer() -> bool {
    const NAMES: [&CStr; 2] = [c"__asan_loadN", c"__asan_storeN"];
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
