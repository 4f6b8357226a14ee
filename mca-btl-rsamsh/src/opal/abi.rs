//! Whether the running Open MPI is laid out like the one that we were built for. Its loader does not
//! check, so this comes before any of its structs is touched.

use std::ffi::CStr;

use opal_sys::{
    OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION, OPAL_RELEASE_VERSION, rsamsh_header_layout,
    rsamsh_layout, rsamsh_running_layout,
};

/// Came with 5.0, along with a new signature for receive callbacks.
const SINCE_5_0: &CStr = c"opal_btl_base_am_rdma_create";

pub fn check() -> Result<(), String> {
    // SAFETY: the name is a C string, and the result is only compared.
    let runs_5 = !unsafe { libc::dlsym(libc::RTLD_DEFAULT, SINCE_5_0.as_ptr()) }.is_null();
    // SAFETY: both read only class descriptions, which are alike in all series, and a word of a datatype.
    let (running, built) = unsafe { (rsamsh_running_layout(), rsamsh_header_layout()) };
    let rest =
        |layout: rsamsh_layout| [layout.descriptor, layout.convertor, layout.proc_, layout.int_end];
    let problem = if runs_5 != (OPAL_MAJOR_VERSION >= 5) {
        "is of another series"
    } else if running.object > built.object {
        "is a debug build"
    } else if running.object < built.object {
        "is not a debug build, as that was"
    } else if rest(running) != rest(built) {
        "is of another series or was configured differently"
    } else {
        return Ok(());
    };
    Err(format!(
        "this plugin was built for Open MPI {OPAL_MAJOR_VERSION}.{OPAL_MINOR_VERSION}.\
         {OPAL_RELEASE_VERSION}, and the running one {problem}; build it for this one with \
         scripts/install --openmpi <its prefix>"
    ))
}
