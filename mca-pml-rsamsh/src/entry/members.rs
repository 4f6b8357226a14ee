//! The entry points that add and remove processes and communicators. Each call goes to ob1 too, since ob1 carries
//! whatever this PML does not.

use std::ffi::c_int;

use opal::communicator::Communicator;
use opal::process::Proc;
use opal_sys::*;

use super::state::{pml, runtime};

/// The processes in one of Open MPI's arrays.
///
/// # Safety
/// `procs` must hold `count` processes that stay live while the result is in use.
unsafe fn each(procs: *mut *mut ompi_proc_t, count: usize) -> impl Iterator<Item = Proc> {
    // SAFETY: the caller keeps `count` entries of `procs` live, and an `ompi_proc_t` starts with its `opal_proc_t`.
    (0..count).filter_map(move |at| unsafe { Proc::from_raw(procs.add(at).read().cast()) })
}

/// Open MPI's first call of this includes all processes of this job on this host.
pub unsafe extern "C" fn add_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: Open MPI passes an array of `count` live processes, which ob1 gets unchanged.
    unsafe {
        let status = inner!(pml.pml_add_procs(procs, count));
        each(procs, count)
            .filter(|_| status == OPAL_SUCCESS)
            .for_each(|proc| pml().add_process(runtime(), proc));
        status
    }
}

pub unsafe extern "C" fn del_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: Open MPI passes an array of `count` processes, and releases them only after this call.
    unsafe {
        // This process is removed only as MPI ends.
        if each(procs, count).any(|proc| proc.name() == Proc::own().name()) {
            runtime().finish_background_work();
        }
        pml().remove_processes(runtime(), each(procs, count));
        inner!(pml.pml_del_procs(procs, count))
    }
}

pub unsafe extern "C" fn add_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: Open MPI passes a live communicator whose groups and context id are set.
    unsafe {
        let status = inner!(pml.pml_add_comm(communicator));
        if status == OPAL_SUCCESS {
            pml().add_communicator(runtime(), Communicator::from_raw(communicator));
        }
        status
    }
}

pub unsafe extern "C" fn del_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: Open MPI calls this while it destroys the communicator, whose memory is valid until the call returns.
    unsafe {
        pml().remove_communicator(runtime(), Communicator::from_raw(communicator));
        inner!(pml.pml_del_comm(communicator))
    }
}
