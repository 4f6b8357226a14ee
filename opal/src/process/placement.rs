//! What the launcher says about where this job's ranks run. A node is a host here.

use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::NonNull;

use opal_sys::*;

/// Returns how many ranks of this job run on this host, including the caller.
pub fn ranks_on_node() -> usize {
    // SAFETY: the function reads `opal_process_info`, a static that Open MPI fills before it opens any component.
    unsafe { rsamsh_ranks_on_node() as usize }
}

/// Whether all ranks of this job run on this host. Returns false if the launcher does not tell the job's size.
pub fn job_is_on_one_node() -> bool {
    job_size() as usize == ranks_on_node()
}

/// Returns the number of ranks in this job, or 0 if the launcher does not tell.
pub fn job_size() -> u32 {
    // SAFETY: the function only queries the launcher, to which Open MPI connects before it starts any BTL.
    unsafe { rsamsh_job_size() }
}

/// Returns the launcher's number for this host, and then hashes of the L3 cache, the NUMA node and the socket that this
/// process is bound to. Processes for which the launcher does not name one of those all get the same hash for it.
pub fn placement() -> [u32; 4] {
    let text = locality().unwrap_or_default();
    let [cache, node, socket] = ["L3", "NM", "SK"].map(|level| {
        let mut hasher = DefaultHasher::new();
        text.split(':').find(|field| field.starts_with(level)).hash(&mut hasher);
        hasher.finish() as u32
    });
    // SAFETY: the function only queries the launcher, to which Open MPI connects before it opens any component.
    [unsafe { rsamsh_host_number() }, cache, node, socket]
}

/// Returns the sockets and caches that this process is bound to, such as `SK0:L32:L25:NM1`, if the launcher tells.
fn locality() -> Option<String> {
    // SAFETY: `rsamsh_locality` returns null, or a C string from `malloc` that its caller must free.
    unsafe {
        let text = NonNull::new(rsamsh_locality())?;
        let copy = CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned();
        libc::free(text.as_ptr().cast());
        Some(copy)
    }
}
