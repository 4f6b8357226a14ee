//! The entry points by which Open MPI adds and removes peers, and registers its error callback.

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

/// `btl_add_procs`: gives an endpoint to each of `procs` that rsamsh carries traffic for, and marks it in `reachable`.
/// The others get null, and are left to other BTLs.
pub unsafe extern "C" fn add(
    module: *mut Module,
    count: usize,
    procs: *mut *mut opal_proc_t,
    endpoints: *mut *mut RawEndpoint,
    reachable: *mut opal_bitmap_t,
) -> c_int {
    // SAFETY: Open MPI calls this function as `btl_add_procs`, which is where these cures must run.
    unsafe {
        opal::cures::cure_accumulates();
        opal::cures::cure_topologies();
    }
    let role = Role::of(module);
    // SAFETY: Open MPI passes `count` processes in `procs`, and keeps them alive during this call.
    let procs = (0..count).map(|at| unsafe { Proc::from_raw(procs.add(at).read()) });
    runtime().survey(procs.clone().flatten());
    for (at, proc) in procs.enumerate() {
        let peer = proc.and_then(|proc| runtime().claim(proc));
        let peer = peer.filter(|peer| peer.is_for_btl).map(|peer| peer.id);
        let peer = peer.filter(|peer| role == Role::Windows || *peer != PeerId::OWN);
        let endpoint = peer.map_or(ptr::null_mut(), |peer| BtlEndpoint::new(role, peer).as_raw());
        // SAFETY: Open MPI passes `count` writable entries in `endpoints`, and `at` is below `count`.
        unsafe { endpoints.add(at).write(endpoint) };
        if peer.is_some() && !reachable.is_null() {
            // SAFETY: `reachable` is not null, and Open MPI keeps the bitmap valid during this call.
            let status = unsafe { opal_bitmap_set_bit(reachable, at as c_int) };
            if status != OPAL_SUCCESS {
                return status;
            }
        }
    }
    OPAL_SUCCESS
}

/// `btl_del_procs`: waits until the backlog for each of these peers is empty. The link stays until either side
/// finalizes, since the peer may still be using it.
pub unsafe extern "C" fn delete(
    _: *mut Module,
    count: usize,
    _: *mut *mut opal_proc_t,
    endpoints: *mut *mut RawEndpoint,
) -> c_int {
    if let Some(btl) = BTL.get().filter(|_| count > 0) {
        // SAFETY: Open MPI passes `count` readable entries in `endpoints`, and `count` is not 0.
        let endpoints = unsafe { slice::from_raw_parts(endpoints, count) }.to_vec();
        for peer in endpoints.into_iter().map(|endpoint| BtlEndpoint::from_raw(endpoint).peer()) {
            runtime().drain(|| btl.outgoing.has_waiting_for(&|other| other == peer));
        }
    }
    OPAL_SUCCESS
}

/// `btl_register_error`: keeps ob1's error callback. Only ob1 calls this, so the call also shows that the selected PML
/// sends through BTLs, and is the moment to hook that PML.
pub unsafe extern "C" fn register_error(
    _: *mut Module,
    callback: mca_btl_base_module_error_cb_fn_t,
) -> c_int {
    if let Some(function) = callback {
        // SAFETY: `function` is Open MPI's error callback, and only the first call gets here, while ob1 starts and
        // after all BTLs have.
        btl().on_error.get_or_init(|| unsafe {
            opal::cures::cure_truncation();
            ErrorCallback::new(function)
        });
        // SAFETY: both act only in the first call, while MPI starts and has selected ob1. The runtime drops the
        // hooks while MPI ends. No other thread is in Open MPI at either time.
        unsafe {
            runtime().carries_messages(|| PmlHooks::new());
            runtime().profile_messages();
        }
    }
    OPAL_SUCCESS
}
