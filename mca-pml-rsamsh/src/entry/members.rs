//! Adding and removing processes and communicators. ob1 learns of them all.

use std::ffi::c_int;

use opal::communicator::Communicator;
use opal::process::Proc;
use opal_sys::*;

use super::state::{pml, runtime};

/// # Safety
/// `procs` must hold `count` live processes for as long as the result is used.
unsafe fn each(procs: *mut *mut ompi_proc_t, count: usize) -> impl Iterator<Item = Proc> {
    // SAFETY: the caller's promise. Each starts with OPAL's part.
    (0..count).filter_map(move |at| unsafe { Proc::from_raw(procs.add(at).read().cast()) })
}

pub unsafe extern "C" fn add_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: these are Open MPI's arguments. The first call has all processes of this job and host.
    unsafe {
        let status = inner!(pml.pml_add_procs(procs, count));
        each(procs, count)
            .filter(|_| status == OPAL_SUCCESS)
            .for_each(|proc| pml().add_process(runtime(), proc));
        status
    }
}

pub unsafe extern "C" fn del_procs(procs: *mut *mut ompi_proc_t, count: usize) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        pml().remove_processes(runtime(), each(procs, count));
        inner!(pml.pml_del_procs(procs, count))
    }
}

pub unsafe extern "C" fn add_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: this is Open MPI's argument.
    unsafe {
        let status = inner!(pml.pml_add_comm(communicator));
        if status == OPAL_SUCCESS {
            pml().add_communicator(runtime(), Communicator::from_raw(communicator));
        }
        status
    }
}

pub unsafe extern "C" fn del_comm(communicator: *mut ompi_communicator_t) -> c_int {
    // SAFETY: this is Open MPI's argument.
    unsafe {
        pml().remove_communicator(runtime(), Communicator::from_raw(communicator));
        inner!(pml.pml_del_comm(communicator))
    }
}
