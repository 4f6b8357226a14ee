//! Checks that the running Open MPI lays its structs out like the one that the plugin was built for. Open MPI's loader
//! does not check, so each component calls [`check`] before it touches any such struct.

use config::{Cause, Diagnosis};
use opal_sys::{
    OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION, OPAL_RELEASE_VERSION, rsamsh_header_layout,
    rsamsh_layout, rsamsh_running_layout,
};

/// Fails with a sentence for the user if the two differ in series, in debug mode or in struct sizes.
pub fn check() -> Result<(), Diagnosis> {
    if cfg!(feature = "in-tree") {
        return Ok(());
    }
    // SAFETY: both functions read only class descriptions, which have the same layout in all series, and the bounds of
    // the static `opal_datatype_int4`.
    let (running, built) = unsafe { (rsamsh_running_layout(), rsamsh_header_layout()) };
    let rest =
        |layout: rsamsh_layout| [layout.descriptor, layout.convertor, layout.proc_, layout.int_end];
    let problem = if running.is_since_5_0 != built.is_since_5_0 {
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
    Err(Cause::OtherBuild.of(format_args!(
        "this plugin was built for Open MPI {OPAL_MAJOR_VERSION}.{OPAL_MINOR_VERSION}.\
         {OPAL_RELEASE_VERSION}, and the running one {problem}"
    )))
}
