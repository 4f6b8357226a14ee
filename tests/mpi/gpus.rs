//! Tests which ranks stand aside because a buffer may be on a GPU. A library and a device file stand in for the GPU.

use crate::inner::Inner;
use crate::job::Job;
use crate::outcome::Outcome;

const ASIDE: &str = "goes without its own PML: a buffer may be on a GPU";
/// Shell code that replaces `/dev` by a copy of what Open MPI needs of it, with a file that is named as a GPU is.
const WITH_DEVICE: &str = "mkdir -p dev && mount -t tmpfs none dev && mkdir dev/pts dev/shm && \
    for name in null zero urandom nvidia0; do touch dev/$name; done && \
    for name in null zero urandom pts shm; do mount --bind /dev/$name dev/$name; done && \
    ln -s pts/ptmx dev/ptmx && mount --rbind dev /dev";

/// A job with messages, a window and collectives, which also has the code of `others`.
fn job(others: &[&str]) -> Job {
    let job = Job::linked("programs/every_size", others).ranks(3).above(Inner::Ucx);
    job.mca("osc", "rsamsh,ucx").verbose()
}

/// Has the ranks for which the shell's `condition` holds start with a GPU's runtime.
fn with_runtime(job: Job, condition: &str) -> Job {
    job.with_library("programs/gpu_runtime").through(&format!(
        "ln -sf library.so libcudart.so.$$; ! {condition} || export LD_PRELOAD=./libcudart.so.$$; exec"
    ))
}

/// For each rank, whether rsamsh's PML has sent any message for it.
fn carried(outcome: &Outcome) -> Vec<bool> {
    assert!(outcome.succeeded);
    outcome.counters().values().map(|rank| rank["pml_sends"] > 0).collect()
}

#[test]
fn above_ucx_a_rank_with_a_runtime_is_left_out_by_both_ends_of_every_layer() {
    needs!(UCX);
    let outcome = with_runtime(job(&[]), "((OMPI_COMM_WORLD_RANK == 2))").run();
    outcome.explains(&format!("rank 2 {ASIDE}"));
    assert_eq!(carried(&outcome), [true, true, false]);
    assert_eq!(outcome.counters()[&2]["receives"], 0);
    assert_eq!(outcome.total("windows") + outcome.total("collectives"), 0);
}

#[test]
fn above_an_ob1_that_takes_no_such_buffer_a_runtime_changes_nothing() {
    let job = Job::new("programs/every_size").above(Inner::Ob1);
    assert_eq!(carried(&with_runtime(job, "true").run()), [true; 3]);
}

#[test]
fn on_a_host_with_a_gpu_only_a_program_that_could_load_a_runtime_stands_aside() {
    needs!(UCX, NAMESPACES);
    assert_eq!(carried(&job(&[]).in_namespaces(WITH_DEVICE).run()), [true; 3]);
    let loading = job(&["programs/plugin_loader"]);
    assert_eq!(carried(&loading.run()), [true; 3]);
    let loading = loading.in_namespaces(WITH_DEVICE);
    assert_eq!(carried(loading.run().explains(&format!("rank 0 {ASIDE}"))), [false; 3]);
    assert_eq!(carried(&loading.through("CUDA_VISIBLE_DEVICES= exec").run()), [true; 3]);
}
