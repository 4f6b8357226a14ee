//! What keeps a job from rsamsh's components above the BTL.

use config::{Cause, Diagnosis};
use opal_sys::*;

const OTHER_LAYOUT: &str = "this Open MPI's structs are not those that the plugin was built for";

fn check(cause: Cause, ignored: &[rsamsh_obstacle]) -> Result<(), Diagnosis> {
    // SAFETY: it only reads libmpi's statics.
    Err(cause.of(match unsafe { rsamsh_pml_obstacle() } {
        obstacle if obstacle == RSAMSH_NO_OBSTACLE || ignored.contains(&obstacle) => return Ok(()),
        RSAMSH_NOT_OB1 => "another PML than ob1 was selected",
        RSAMSH_DIRECT_CALL => "this Open MPI was built to call ob1 directly",
        RSAMSH_FAULT_TOLERANCE => "the job uses fault tolerance",
        RSAMSH_ACCELERATOR => "a buffer may be on a GPU",
        RSAMSH_OBSERVER => "the job monitors or logs its messages",
        _ => OTHER_LAYOUT,
    }))
}

/// Says why the PML that has just been selected must be left alone, if it must.
pub fn check_messages() -> Result<(), Diagnosis> {
    check(Cause::NoPml, &[])
}

/// Says why windows must be left to others, if they must. The PML must have been selected.
pub fn check_windows() -> Result<(), Diagnosis> {
    check(Cause::NoOsc, &[RSAMSH_DIRECT_CALL, RSAMSH_FAULT_TOLERANCE])?;
    // SAFETY: it only reads a class's description.
    if unsafe { rsamsh_windows_fit() } { Ok(()) } else { Err(Cause::NoOsc.of(OTHER_LAYOUT)) }
}

/// Says why collectives must be left to others, if they must. Their framework's parameters must be registered.
pub fn check_collectives() -> Result<(), Diagnosis> {
    // SAFETY: these only read a class's description and a parameter.
    match unsafe { (rsamsh_coll_fits(), rsamsh_has_tuned_rules()) } {
        (false, _) => Err(Cause::NoColl.of(OTHER_LAYOUT)),
        (_, true) => Err(Cause::NoColl.of("coll_tuned_use_dynamic_rules is set")),
        _ => Ok(()),
    }
}
