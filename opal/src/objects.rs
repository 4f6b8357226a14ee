//! The executable and the libraries that this process has loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct Loaded {
    pub path: PathBuf,
    /// What the loader has added to the addresses in the file.
    pub base: usize,
    /// The length of each segment, which tells whether the file is still the one that was loaded.
    pub segments: Vec<u64>,
}

/// All objects in the order of their loading, of which the first is the executable. Unlike `dladdr`, this does not wait for
/// a thread that is in a library's constructor.
pub fn loaded() -> Vec<Loaded> {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live description, with a C string and so many headers, and `all` is the vector below.
        let (object, name, headers, all) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (
                object,
                CStr::from_ptr(object.dlpi_name).to_bytes(),
                headers,
                &mut *all.cast::<Vec<_>>(),
            )
        };
        if all.is_empty() || name.contains(&b'/') {
            all.push(Loaded {
                path: if all.is_empty() {
                    "/proc/self/exe".into()
                } else {
                    OsStr::from_bytes(name).into()
                },
                base: object.dlpi_addr as usize,
                segments: headers.iter().map(|header| header.p_filesz).collect(),
            });
        }
        0
    }
    let mut all = Vec::<Loaded>::new();
    // SAFETY: `add` takes its last argument for this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}
