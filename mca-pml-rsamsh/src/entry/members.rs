//! The entry points that add and remove processes and communicators. Each call goes to the inner PML too, since that
//! carries whatever this PML does not.

use std::ffi::c_int;

use opal::communicator::Communicator;
use opal::hooks::Caller;
use opal::output::say;
use opal::pml::call::ANY_SOURCE;
use opal::process::Proc;
use opal::progress::{Registration, Suspension};
use opal::selection::Inner;
use opal_sys::*;
use shm::lock;

use super::state::{INNER_AT_REST, REMOTE_PROGRESS, pml, runtime};

/// The processes in one of Open MPI's arrays.
///
/// # Safety
/// `procs` must hold `count` processes that stay live while the result is in use.
unsafe fn each(procs: *mut *mut ompi_proc_t, count: usize) -> impl Iterator<Item = Proc> + Clone {
    // SAFETY: the caller keeps `count` entries of `procs` live, and an `ompi_proc_t` starts with its `opal_proc_t`.
    (0..count).filter_map(move |at| unsafe { Proc::from_raw(procs.add(at).read().cast()) })
}

/// Open MPI's first call of this includes all processes of this job on this host.
pub unsafe extern "C" fn add_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: Open MPI passes an array of `count` live processes, which the inner PML gets unchanged.
    unsafe {
        if each(procs, count).any(|proc| !proc.is_neighbour()) {
            note_left_to_inner();
        }
        let status = inner!(pml.pml_add_procs(procs, count));
        if status == OPAL_SUCCESS {
            opal::cures::cure_topologies();
            runtime().survey(each(procs, count));
            for proc in each(procs, count) {
                if !pml().add_process(runtime(), proc) {
                    note_left_to_inner();
                }
            }
        }
        status
    }
}

pub unsafe extern "C" fn del_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: Open MPI passes an array of `count` processes, and releases them only after this call.
    unsafe {
        // This process is removed only as MPI ends.
        if each(procs, count).any(|proc| proc.name() == Proc::own().name()) {
            runtime().finish_background_work();
            *lock(&INNER_AT_REST) = None;
        }
        pml().remove_processes(runtime(), each(procs, count));
        inner!(pml.pml_del_procs(procs, count))
    }
}

pub unsafe extern "C" fn add_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: Open MPI passes a live communicator whose groups and context id are set.
    unsafe {
        let status = inner!(pml.pml_add_comm(communicator));
        if status == OPAL_SUCCESS { route(Communicator::from_raw(communicator)) } else { status }
    }
}

/// Gives a new communicator its routes, and returns Open MPI's error code.
fn route(communicator: Communicator) -> c_int {
    if pml().add_communicator(communicator).is_none() {
        say(
            "error: this rank has over 60,000 communicators from Sessions; free those that it no longer uses",
        );
        return RSAMSH_ERR_OUT_OF_RESOURCE;
    }
    let is_shared = pml().is_shared(communicator.context(), ANY_SOURCE);
    if is_shared != Some(false) {
        note_left_to_inner();
    }
    // mtl/ofi joins Open MPI's progress only with its first communicator, so this cannot be done sooner.
    let mut at_rest = lock(&INNER_AT_REST);
    if at_rest.is_none() && !runtime().has_other_transport() {
        *at_rest = Inner::selected().and_then(Suspension::of);
    }
    if is_shared == Some(true) {
        lock(&REMOTE_PROGRESS).get_or_insert_with(|| Registration::new(poll_remote));
    }
    OPAL_SUCCESS
}

/// Notes that the inner PML carries some of this rank's messages. ob1's come through BTLs, which the runtime knows of.
pub fn note_left_to_inner() {
    if Inner::bypasses_btls() {
        runtime().note_other_transport();
        *lock(&INNER_AT_REST) = None;
    }
}

/// What `opal_progress` calls once a communicator has ranks on both sides. Returns the number of events.
extern "C" fn poll_remote() -> c_int {
    let events = pml().poll_remote(Caller::current() == Caller::OpenMpiWait);
    if events > 0 {
        runtime().note_activity();
    }
    events as c_int
}

pub unsafe extern "C" fn del_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: Open MPI calls this while it destroys the communicator, whose memory is valid until the call returns.
    unsafe {
        pml().remove_communicator(runtime(), Communicator::from_raw(communicator));
        inner!(pml.pml_del_comm(communicator))
    }
}
