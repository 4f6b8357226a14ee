//! A window's table of entry points, and those that concern its memory.

use std::ffi::{c_int, c_void};

use opal::counts::Unit;
use opal::window::{Finalizing, Win};
use opal_sys::{OPAL_SUCCESS, RSAMSH_PROC_NULL, ompi_osc_base_module_t, ompi_win_t as RawWin};

use super::state::{Module, OSC, window};
use super::{data, synchronisation as sync};
use crate::error::code;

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
    osc_flush: Some(sync::flush::<true>),
    osc_flush_all: Some(sync::flush_all::<true>),
    osc_flush_local: Some(sync::flush::<false>),
    osc_flush_local_all: Some(sync::flush_all::<false>),
};

unsafe extern "C" fn shared_query(
    win: *mut RawWin,
    rank: c_int,
    size: *mut usize,
    unit: *mut Unit,
    base: *mut c_void,
) -> c_int {
    // SAFETY: these are Open MPI's arguments, and `base` is the place of a pointer.
    code(unsafe {
        window(win).query((rank != RSAMSH_PROC_NULL).then_some(rank as usize)).map(|found| {
            (*base.cast(), *size, *unit) = (found.0, found.1, found.2 as Unit);
        })
    })
}

unsafe extern "C" fn attach(win: *mut RawWin, start: *mut c_void, len: usize) -> c_int {
    // SAFETY: it is Open MPI's argument.
    code(unsafe { window(win) }.attach(start.expose_provenance() as u64, len))
}

unsafe extern "C" fn detach(win: *mut RawWin, start: *const c_void) -> c_int {
    // SAFETY: it is Open MPI's argument.
    code(unsafe { window(win) }.detach(start as u64))
}

/// The memory of a window that the program never freed stays valid.
unsafe extern "C" fn free(win: *mut RawWin) -> c_int {
    // SAFETY: `select` made the module of a box, and this is the last call on it.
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
