//! Finds out whether this job or this Open MPI rules out rsamsh's PML, osc or coll component. The BTL works regardless.

use config::{Cause, Diagnosis};
use opal_sys::*;

use crate::gpu;

const OTHER_LAYOUT: &str = "this Open MPI's structs are not those that the plugin was built for";

/// Fails with `cause` and the first obstacle that `rsamsh_pml_obstacle` finds, unless that one is in `ignored`.
fn check(cause: Cause, ignored: &[rsamsh_obstacle]) -> Result<(), Diagnosis> {
    // SAFETY: the function only reads libmpi's statics and MCA variables, and the components that ask are loaded only
    // by libmpi.
    Err(cause.of(match unsafe { rsamsh_pml_obstacle() } {
        obstacle if obstacle == RSAMSH_NO_OBSTACLE || ignored.contains(&obstacle) => {
            if !gpu::may_hold_buffers() {
                return Ok(());
            }
            "a buffer may be on a GPU"
        }
        RSAMSH_UNTRIED_PML => "the selected PML is not ob1, ucx, or cm with mtl/ofi",
        RSAMSH_FEW_TAGS => "the selected PML has too few tags",
        RSAMSH_DIRECT_CALL => "this Open MPI was built to call its PML directly",
        RSAMSH_FAULT_TOLERANCE => "the job uses fault tolerance",
        RSAMSH_OBSERVER => "the job monitors or logs its messages",
        _ => OTHER_LAYOUT,
    }))
}

/// Fails with the reason if rsamsh must not take over messages from the PML that Open MPI has just selected.
pub fn check_messages() -> Result<(), Diagnosis> {
    check(Cause::NoPml, &[])
}

/// Fails with the reason if windows must be left to other osc components. Open MPI must have selected its PML.
pub fn check_windows() -> Result<(), Diagnosis> {
    check(Cause::NoOsc, &[RSAMSH_DIRECT_CALL, RSAMSH_FAULT_TOLERANCE])?;
    // SAFETY: the function only reads the size in libmpi's static description of the class `ompi_win_t`.
    if unsafe { rsamsh_windows_fit() } { Ok(()) } else { Err(Cause::NoOsc.of(OTHER_LAYOUT)) }
}

/// Fails with the reason if collectives must be left to other coll components. Those must have registered their MCA
/// parameters.
pub fn check_collectives() -> Result<(), Diagnosis> {
    // SAFETY: the functions only read the size in a static class description of libmpi's, and one MCA parameter.
    match unsafe { (rsamsh_coll_fits(), rsamsh_has_tuned_rules()) } {
        (false, _) => Err(Cause::NoColl.of(OTHER_LAYOUT)),
        (_, true) => Err(Cause::NoColl.of("coll_tuned_use_dynamic_rules is set")),
        _ => Ok(()),
    }
}
