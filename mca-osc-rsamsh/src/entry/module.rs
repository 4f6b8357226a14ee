//! A window's table of entry points, and the entry points that query, attach, detach and free its memory.

use std::ffi::{c_int, c_void};

use opal::counts::Unit;
use opal::lifecycle::Finalizing;
use opal::window::Win;
use opal_sys::{OPAL_SUCCESS, RSAMSH_PROC_NULL, ompi_osc_base_module_t, ompi_win_t as RawWin};

use super::state::{Module, OSC, window};
use super::{data, synchronisation as sync};
use crate::error::code;

/// A flush waits until the operations have taken effect at their target.
const REMOTE: bool = true;
/// A local flush waits only until the origin's buffers may be reused.
const LOCAL: bool = false;

pub const ENTRIES: ompi_osc_base_module_t = ompi_osc_base_module_t {
    osc_win_shared_query: Some(shared_query),
    osc_win_attach: Some(attach),
    osc_win_detach: Some(detach),
    osc_free: Some(free),
    osc_put: Some(data::put),
    osc_get: Some(data::get),
    osc_accumulate: Some(data::accumulate),
    osc_compare_and_swap: Some(data::compare_and_swap),
    osc_fetch_and_op: Some(data::fetch_and_op),
    osc_get_accumulate: Some(data::get_accumulate),
    osc_rput: Some(data::rput),
    osc_rget: Some(data::rget),
    osc_raccumulate: Some(data::raccumulate),
    osc_rget_accumulate: Some(data::rget_accumulate),
    osc_fence: Some(sync::fence),
    osc_start: Some(sync::start),
    osc_complete: Some(sync::complete),
    osc_post: Some(sync::post),
    osc_wait: Some(sync::wait),
    osc_test: Some(sync::test),
    osc_lock: Some(sync::lock),
    osc_unlock: Some(sync::unlock),
    osc_lock_all: Some(sync::lock_all),
    osc_unlock_all: Some(sync::unlock_all),
    osc_sync: Some(sync::sync),
    osc_flush: Some(sync::flush::<REMOTE>),
    osc_flush_all: Some(sync::flush_all::<REMOTE>),
    osc_flush_local: Some(sync::flush::<LOCAL>),
    osc_flush_local_all: Some(sync::flush_all::<LOCAL>),
};

unsafe extern "C" fn shared_query(
    win: *mut RawWin,
    rank: c_int,
    size: *mut usize,
    unit: *mut Unit,
    base: *mut c_void,
) -> c_int {
    // SAFETY: Open MPI passes one of our windows, and writable `size` and `unit`. `MPI_Win_shared_query` defines `base`
    // as the address of a pointer.
    code(unsafe {
        window(win).query((rank != RSAMSH_PROC_NULL).then_some(rank as usize)).map(|found| {
            (*base.cast(), *size, *unit) = (found.base, found.size, found.unit as Unit);
        })
    })
}

unsafe extern "C" fn attach(win: *mut RawWin, start: *mut c_void, len: usize) -> c_int {
    // SAFETY: Open MPI calls `attach` only on one of our windows, and keeps it alive during the call.
    code(unsafe { window(win) }.attach(start.expose_provenance() as u64, len))
}

unsafe extern "C" fn detach(win: *mut RawWin, start: *const c_void) -> c_int {
    // SAFETY: Open MPI calls `detach` only on one of our windows, and keeps it alive during the call.
    code(unsafe { window(win) }.detach(start as u64))
}

/// Frees a window. `MPI_Finalize` also calls this for windows that the program never freed. Their memory is left valid,
/// since the program may still use it.
unsafe extern "C" fn free(win: *mut RawWin) -> c_int {
    // SAFETY: `select` made the module with `Box::into_raw`, and `free` is Open MPI's last call on the window.
    let mut module = unsafe {
        Box::from_raw(Win::from_raw(win).module().replace(std::ptr::null_mut()).cast::<Module>())
    };
    if OSC.get().and_then(|osc| osc.finalizing.get()).is_none_or(Finalizing::has_begun) {
        module.window.leak();
    } else {
        module.window.free();
    }
    OPAL_SUCCESS
}
