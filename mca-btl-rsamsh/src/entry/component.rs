//! The BTL component that the plugin exports, and the start and end of its two modules.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use config::{Diagnosis, Settings};
use opal::btl::module::Role;
use opal::output::decline;
use opal::{abi, component};
use opal_sys::{mca_btl_base_module_t as Module, *};
use runtime::Handle;

use super::state::{BTL, RUNTIME, runtime};
use super::{atomic, procs, rdma, send};
use crate::btl::Btl;

/// The size of ob1's largest header. ob1 subtracts it from `btl_eager_limit`, so it is added to the user's
/// `eager_limit`.
const EAGER_HEADER: usize = if OPAL_MAJOR_VERSION >= 5 { 80 } else { 56 };
/// The size of ob1's header on each later piece of a long message.
const PIECE_HEADER: usize = 32;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_btl_rsamsh_component: mca_btl_base_component_t = mca_btl_base_component_t {
    btl_version: mca_base_component_t {
        mca_register_component_params: Some(register),
        ..component::header(
            "opal",
            "btl",
            [RSAMSH_BTL_API_MAJOR as c_int, RSAMSH_BTL_API_MINOR as c_int],
        )
    },
    btl_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    btl_init: Some(init),
    // The runtime registers one progress function for all of rsamsh's components.
    btl_progress: None,
};

/// Registers the MCA parameters and counters. This is Open MPI's first call, so the ABI is checked here.
extern "C" fn register() -> c_int {
    if let Err(why) = abi::check() {
        decline(&why);
        return OPAL_ERR_NOT_AVAILABLE;
    }
    // SAFETY: Open MPI calls this function as `mca_register_component_params`, while it starts.
    unsafe { runtime::register() };
    OPAL_SUCCESS
}

/// Opens the runtime, publishes this rank's address, and fills [`BTL`] and [`RUNTIME`].
///
/// # Safety
/// The caller must be in `btl_init`.
unsafe fn start() -> Result<(), Diagnosis> {
    // SAFETY: Open MPI commits the modex only after `btl_init`, and `finalize` drops the handle while Open MPI ends.
    let runtime = unsafe { Handle::open() }?;
    let btl = Arc::new(Btl::new(&runtime));
    runtime.add_client(btl.clone());
    BTL.set(btl);
    RUNTIME.set(Arc::new(runtime));
    Ok(())
}

/// `btl_init`: returns the two modules, or null to decline. The two arguments about threads are ignored, since the
/// runtime follows `opal_uses_threads`, which can change later.
unsafe extern "C" fn init(count: *mut c_int, _: bool, _: bool) -> *mut *mut Module {
    // SAFETY: Open MPI calls this function as `btl_init`, which is where `cure_arithmetic` must run.
    unsafe { opal::cures::cure_arithmetic() };
    // SAFETY: Open MPI calls this function as `btl_init`, which is where `start` must run.
    if let Err(why) = unsafe { start() } {
        decline(&why);
        return ptr::null_mut();
    }
    // SAFETY: nothing reads the modules before `btl_init` returns, and Open MPI passes a writable `count`. `list` comes
    // from `malloc`, since Open MPI frees it.
    unsafe {
        let list = libc::malloc(size_of::<[*mut Module; 2]>()).cast::<[*mut Module; 2]>();
        assert!(!list.is_null(), "out of memory while starting the rsamsh BTL");
        Role::ALL
            .into_iter()
            .for_each(|role| role.module().write(describe(role, &runtime().settings)));
        list.write(Role::ALL.map(Role::module));
        count.write(2);
        list.cast()
    }
}

/// Builds the module for `role`: its limits, its rank among the BTLs, and its entry points.
fn describe(role: Role, settings: &Settings) -> Module {
    // With `leave_pinned` off, ob1 uses a BTL's get only if that BTL has half of the total bandwidth, and vader claims
    // 40,000.
    let (bandwidth, atomics) = match role {
        Role::Messages => (200_000, 0),
        Role::Windows => (1, MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS),
    };
    let piece = settings.chunk_size / policy::tuning::FRAGMENTS_PER_CHUNK;
    Module {
        btl_component: &raw mut mca_btl_rsamsh_component,
        btl_eager_limit: settings.eager_limit + EAGER_HEADER,
        btl_rndv_eager_limit: piece.min(settings.eager_limit),
        btl_max_send_size: piece + PIECE_HEADER,
        btl_rdma_pipeline_send_length: piece,
        btl_rdma_pipeline_frag_size: i32::MAX as usize,
        btl_min_rdma_pipeline_size: i32::MAX as usize,
        btl_exclusivity: role.exclusivity(),
        // osc/rdma picks the BTL with the lowest latency, and vader claims 1.
        btl_latency: 0,
        btl_bandwidth: bandwidth,
        btl_flags: MCA_BTL_FLAGS_SEND
            | MCA_BTL_FLAGS_RDMA
            | atomics
            | RSAMSH_FLAGS_REMOTE_COMPLETION,
        btl_atomic_flags: atomic::FLAGS,
        btl_get_limit: usize::MAX,
        btl_get_alignment: 1,
        btl_put_limit: usize::MAX,
        btl_put_alignment: 1,
        btl_add_procs: Some(procs::add),
        btl_del_procs: Some(procs::delete),
        btl_register_error: Some(procs::register_error),
        btl_finalize: Some(finalize),
        btl_alloc: Some(send::alloc),
        btl_free: Some(send::free),
        btl_prepare_src: Some(send::prepare_src),
        btl_send: Some(send::send),
        btl_sendi: Some(send::sendi),
        btl_put: Some(rdma::put),
        btl_get: Some(rdma::get),
        btl_atomic_op: Some(rdma::atomic_op),
        btl_atomic_fop: Some(rdma::atomic_fop),
        btl_atomic_cswap: Some(rdma::atomic_cswap),
        btl_dump: Some(mca_btl_base_dump),
        // SAFETY: zeros are valid for every field, and mean "not provided".
        ..unsafe { MaybeUninit::zeroed().assume_init() }
    }
}

/// `btl_finalize`: Open MPI calls it for each of the two modules, with no other call in between, so the first call ends
/// both.
extern "C" fn finalize(_: *mut Module) -> c_int {
    // SAFETY: Open MPI finalizes BTLs while no other call into them is under way, so no reference from `Global::get` is
    // in use.
    drop(unsafe { (BTL.take(), RUNTIME.take()) });
    OPAL_SUCCESS
}
