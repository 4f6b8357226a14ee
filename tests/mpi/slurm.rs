//! Tests jobs that `srun --mpi=pmix` starts, with no `mpirun`.

use crate::inner::Inner;
use crate::job::Job;

fn assert_every_layer_serves(inner: Inner) {
    needs!(HOSTS, SLURM, SYSTEMS_LIBC);
    let outcome = Job::new("programs/every_size").above(inner).under_slurm().pass();
    outcome.shows(&[("pml_sends", 100), ("windows", 3), ("collectives", 3), ("connections", 6)]);
}

#[test]
fn srun_starts_a_job_above_ob1() {
    assert_every_layer_serves(Inner::Ob1);
}

#[test]
fn srun_starts_a_job_above_ucx() {
    needs!(UCX);
    assert_every_layer_serves(Inner::Ucx);
}
