//! The rsamsh mpool (memory pool) component, which makes `MPI_Alloc_mem` return memory from the arena, so that peers
//! can map it. Where it declines, Open MPI uses `malloc`.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use config::Counter;
use opal::component;
use opal_sys::{mca_mpool_base_module_t as Module, *};
use runtime::{COUNTS, Handle};
use shm::User;

/// One more than the priority of Open MPI's default pool, which calls `malloc`.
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

/// `mpool_query`, which Open MPI calls for each `MPI_Alloc_mem`. It declines a call with `hints`, which name other
/// pools, and any call before `MPI_Init` has returned, which comes from a network component that wants buffers of its
/// own.
unsafe extern "C" fn query(
    hints: *const c_char,
    priority: *mut c_int,
    module: *mut *mut Module,
) -> c_int {
    // SAFETY: Open MPI passes null or a C string in `hints`, and writable pointers in `priority` and `module`.
    unsafe {
        if !(hints.is_null() || *hints == 0) || !opal::lifecycle::is_initialized() {
            return OPAL_ERR_NOT_AVAILABLE;
        }
        (*priority, *module) = (PRIORITY, &raw mut MODULE);
    }
    OPAL_SUCCESS
}

/// Returns a handle to the runtime, or `None` if neither rsamsh's BTL nor its PML has opened it.
fn runtime() -> Option<Handle> {
    // SAFETY: MPI is running, so that component's handle outlasts this one, which therefore never closes the runtime.
    // Only the arena is used, which any thread may do.
    unsafe { Handle::join() }
}

/// `mpool_alloc`: returns a block of the arena, or null if `len` exceeds `alloc_mem_max` or the arena cannot provide
/// it.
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
