//! Adding and removing processes.

use std::ffi::c_int;
use std::{ptr, slice};

use opal_sys::{
    OPAL_SUCCESS, mca_btl_base_module_error_cb_fn_t, opal_bitmap_set_bit, opal_bitmap_t,
    opal_proc_t,
};
use shm::PeerId;

use super::{Module, RawEndpoint, btl, running};
use crate::opal::module::{Endpoint, ErrorCallback, Role};
use crate::opal::process::Proc;

pub unsafe extern "C" fn add(
    module: *mut Module,
    count: usize,
    procs: *mut *mut opal_proc_t,
    endpoints: *mut *mut RawEndpoint,
    reachable: *mut opal_bitmap_t,
) -> c_int {
    let (btl, role) = (btl(), Role::of(module));
    for at in 0..count {
        // SAFETY: `procs` holds `count` live processes.
        let proc = unsafe { Proc::from_raw(procs.add(at).read()) };
        let peer = proc.and_then(|proc| btl.roster.claim(&btl.node, proc));
        let peer = peer.filter(|peer| role == Role::Windows || *peer != PeerId::OWN);
        let endpoint = peer.map_or(ptr::null_mut(), |peer| Endpoint::new(role, peer).as_raw());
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
    if let Some(btl) = running().filter(|_| count > 0) {
        // SAFETY: `endpoints` holds `count` pointers.
        let endpoints = unsafe { slice::from_raw_parts(endpoints, count) }.to_vec();
        endpoints.into_iter().for_each(|endpoint| btl.drain(Endpoint::from_raw(endpoint).peer()));
    }
    OPAL_SUCCESS
}

pub unsafe extern "C" fn register_error(
    _: *mut Module,
    callback: mca_btl_base_module_error_cb_fn_t,
) -> c_int {
    if let Some(function) = callback {
        // SAFETY: Open MPI is registering it.
        btl().roster.set_error_callback(unsafe { ErrorCallback::new(function) });
    }
    OPAL_SUCCESS
}
