//! The rsamsh mpool, which has `MPI_Alloc_mem` hand out memory that peers can map. Where it declines, Open MPI
//! uses `malloc`.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use config::Counter;
use opal::component;
use opal_sys::{mca_mpool_base_module_t as Module, *};
use runtime::{COUNTS, Handle};
use shm::User;

/// `malloc` has 50.
const PRIORITY: c_int = 51;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_mpool_rsamsh_component: mca_mpool_base_component_t =
    mca_mpool_base_component_t {
        mpool_version: mca_base_component_t {
            mca_open_component: Some(component::open),
            ..component::header("opal", "mpool", [3, RSAMSH_MPOOL_API_MINOR as c_int])
        },
        mpool_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
        mpool_query: Some(query),
    };

static mut MODULE: Module = Module {
    mpool_component: &raw mut mca_mpool_rsamsh_component,
    mpool_alloc: Some(allocate),
    mpool_free: Some(free),
    // SAFETY: zeros are valid for every field, and mean "not provided".
    ..unsafe { MaybeUninit::zeroed().assume_init() }
};

/// Comes for each `MPI_Alloc_mem`. Hints are for other pools, and before `MPI_Init` has returned it is a network
/// that asks, for its own buffers.
unsafe extern "C" fn query(
    hints: *const c_char,
    priority: *mut c_int,
    module: *mut *mut Module,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        if !(hints.is_null() || *hints == 0) || !opal::window::is_initialized() {
            return OPAL_ERR_NOT_AVAILABLE;
        }
        (*priority, *module) = (PRIORITY, &raw mut MODULE);
    }
    OPAL_SUCCESS
}

fn runtime() -> Option<Handle> {
    // SAFETY: MPI is running, so the BTL's handle outlasts this one, and only the arena is used.
    unsafe { Handle::join() }
}

extern "C" fn allocate(_: *mut Module, len: usize, alignment: usize, _flags: u32) -> *mut c_void {
    let runtime = runtime().filter(|runtime| len <= runtime.settings.alloc_mem_max);
    let Some(block) = runtime
        .and_then(|runtime| runtime.node.arena().allocate(User::Program, len, alignment).ok())
    else {
        return ptr::null_mut();
    };
    COUNTS.add(Counter::ArenaBlocks, 1);
    block.address(0).cast_mut().cast()
}

extern "C" fn free(_: *mut Module, block: *mut c_void) {
    if let Some(runtime) = runtime() {
        runtime.node.arena().free(block.cast());
    }
}
