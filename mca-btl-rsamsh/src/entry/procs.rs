//! Adding and removing processes.

use std::ffi::c_int;

use std::{ptr, slice};

use opal::btl::callbacks::ErrorCallback;
use opal::btl::endpoint::BtlEndpoint;
use opal::btl::module::Role;
use opal::hooks::PmlHooks;
use opal::process::Proc;
use opal_sys::{mca_btl_base_endpoint_t as RawEndpoint, mca_btl_base_module_t as Module, *};
use shm::PeerId;

use super::state::{BTL, btl, runtime};

pub unsafe extern "C" fn add(
    module: *mut Module,
    count: usize,
    procs: *mut *mut opal_proc_t,
    endpoints: *mut *mut RawEndpoint,
    reachable: *mut opal_bitmap_t,
) -> c_int {
    // SAFETY: this is Open MPI's call to add processes.
    unsafe { opal::cures::cure_accumulates() };
    let role = Role::of(module);
    // SAFETY: `procs` holds `count` live processes.
    let procs = (0..count).map(|at| unsafe { Proc::from_raw(procs.add(at).read()) });
    runtime().survey(procs.clone().flatten());
    for (at, proc) in procs.enumerate() {
        let peer = proc.and_then(|proc| runtime().claim(proc)).map(|peer| peer.id);
        let peer = peer.filter(|peer| role == Role::Windows || *peer != PeerId::OWN);
        let endpoint = peer.map_or(ptr::null_mut(), |peer| BtlEndpoint::new(role, peer).as_raw());
        // SAFETY: `endpoints` has `count` places.
        unsafe { endpoints.add(at).write(endpoint) };
        if peer.is_some() && !reachable.is_null() {
            // SAFETY: the bitmap is Open MPI's, for this call.
            let status = unsafe { opal_bitmap_set_bit(reachable, at as c_int) };
            if status != OPAL_SUCCESS {
                return status;
            }
        }
    }
    OPAL_SUCCESS
}

/// The pair stays connected until either side finalizes, since the other may not have let go.
pub unsafe extern "C" fn delete(
    _: *mut Module,
    count: usize,
    _: *mut *mut opal_proc_t,
    endpoints: *mut *mut RawEndpoint,
) -> c_int {
    if let Some(btl) = BTL.get().filter(|_| count > 0) {
        // SAFETY: `endpoints` holds `count` pointers.
        let endpoints = unsafe { slice::from_raw_parts(endpoints, count) }.to_vec();
        for peer in endpoints.into_iter().map(|endpoint| BtlEndpoint::from_raw(endpoint).peer()) {
            runtime().drain(|| btl.outgoing.has_waiting_for(&|other| other == peer));
        }
    }
    OPAL_SUCCESS
}

/// Only ob1 calls this, so it also shows that the PML is one that sends through BTLs.
pub unsafe extern "C" fn register_error(
    _: *mut Module,
    callback: mca_btl_base_module_error_cb_fn_t,
) -> c_int {
    if let Some(function) = callback {
        // SAFETY: Open MPI is registering it, which it first does while ob1 starts.
        btl().on_error.get_or_init(|| unsafe {
            opal::cures::cure_truncation();
            ErrorCallback::new(function)
        });
        // SAFETY: the first call comes while Open MPI starts, and the runtime closes while it ends.
        runtime().carries_messages(|| unsafe { PmlHooks::new() });
    }
    OPAL_SUCCESS
}
