//! What the launcher says about where this job's ranks run. A node is a host here.

use std::ffi::CStr;
use std::ptr::NonNull;

use opal_sys::*;

/// Returns how many ranks of this job run on this host, including the caller.
pub fn ranks_on_node() -> usize {
    // SAFETY: the function reads `opal_process_info`, a static that Open MPI fills before it opens any component.
    unsafe { rsamsh_ranks_on_node() as usize }
}

/// Whether all ranks of this job run on this host. Returns false if the launcher does not tell the job's size.
pub fn job_is_on_one_node() -> bool {
    // SAFETY: the function only queries the launcher, to which Open MPI connects before it starts any BTL.
    unsafe { rsamsh_job_is_on_one_node() }
}

/// Returns the sockets and caches that this process is bound to, such as `SK0:L32:L25:NM1`, if the launcher tells.
pub fn locality() -> Option<String> {
    // SAFETY: `rsamsh_locality` returns null, or a C string from `malloc` that its caller must free.
    unsafe {
        let text = NonNull::new(rsamsh_locality())?;
        let copy = CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned();
        libc::free(text.as_ptr().cast());
        Some(copy)
    }
}
