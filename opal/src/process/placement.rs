//! What the launcher says about where this job's ranks run. A node is a host here.

use std::ffi::CStr;
use std::ptr::NonNull;

use opal_sys::*;

/// Those of this job, with the own.
pub fn ranks_on_node() -> usize {
    // SAFETY: it reads what the launcher has said before any component opens.
    unsafe { rsamsh_ranks_on_node() as usize }
}

pub fn job_is_on_one_node() -> bool {
    // SAFETY: it only asks the launcher, which is up before any BTL.
    unsafe { rsamsh_job_is_on_one_node() }
}

/// The caches and sockets that this process is bound to, such as `SK0:L32:L25:NM1`, if the launcher tells.
pub fn locality() -> Option<String> {
    // SAFETY: it gives null, or a C string from malloc that is ours.
    unsafe {
        let text = NonNull::new(rsamsh_locality())?;
        let copy = CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned();
        libc::free(text.as_ptr().cast());
        Some(copy)
    }
}
