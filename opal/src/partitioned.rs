//! What partitioned communication needs to know of the job.

use opal_sys::rsamsh_part_is_offered;

use crate::process::{Name, Proc, job_size};

/// Whether this process is going to offer rsamsh's part component. Call it while Open MPI starts.
pub fn is_offered() -> bool {
    // SAFETY: the function checks that libmpi is loaded, and Open MPI starts on one thread.
    !crate::gpu::may_hold_buffers() && unsafe { rsamsh_part_is_offered() }
}

/// The names of all processes of this job.
pub fn job() -> impl Iterator<Item = Name> {
    let own = Proc::own().name();
    (0..job_size()).map(move |rank| own.with_rank(rank))
}
