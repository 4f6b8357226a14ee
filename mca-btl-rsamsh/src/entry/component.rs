//! The component, which the plugin exports, and the module's life.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use config::{Counter, Diagnosis, Settings};
use opal::btl::module::{Role, has_stock_btl, top_exclusivity};
use opal::output::{diagnose, say};
use opal::{abi, component, counters, parameters};
use opal_sys::{mca_btl_base_module_t as Module, *};
use runtime::{COUNTS, Handle, Rival};

use super::state::{BTL, RUNTIME, runtime};
use super::{atomic, procs, rdma, send};
use crate::btl::Btl;

/// What ob1 takes off the eager limit: the size of its largest header.
const EAGER_HEADER: usize = if OPAL_MAJOR_VERSION >= 5 { 80 } else { 56 };
/// The header of a later piece of a message.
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
    // The runtime registers its own.
    btl_progress: None,
};

fn decline(why: &Diagnosis) {
    say(format_args!("not used: {}", diagnose(why)));
}

extern "C" fn register() -> c_int {
    if let Err(why) = abi::check() {
        decline(&why);
        return OPAL_ERR_NOT_AVAILABLE;
    }
    // SAFETY: this is Open MPI's call to register, and the component starts with its version.
    unsafe {
        parameters::register((&raw const mca_btl_rsamsh_component).cast());
        counters::register(Counter::OF_BTL, &COUNTS);
    }
    OPAL_SUCCESS
}

/// # Safety
/// This must be Open MPI's call to start the component.
unsafe fn start() -> Result<(), Diagnosis> {
    // SAFETY: the modex is committed later, and `finalize` drops the handle.
    let runtime = unsafe { Handle::open() }?;
    runtime.publish(|facts| {
        facts.rival = Rival::new(top_exclusivity(), Role::Messages.exclusivity());
        facts.has_stock_btl = has_stock_btl().into();
    })?;
    let btl = Arc::new(Btl::new(&runtime));
    runtime.add_client(btl.clone());
    BTL.set(btl);
    RUNTIME.set(Arc::new(runtime));
    Ok(())
}

/// The runtime follows Open MPI's own flag for threads, not the last two arguments.
unsafe extern "C" fn init(count: *mut c_int, _: bool, _: bool) -> *mut *mut Module {
    // SAFETY: Open MPI is starting its BTLs.
    unsafe { opal::cures::cure_arithmetic() };
    // SAFETY: this is Open MPI's call to start the component.
    if let Err(why) = unsafe { start() } {
        decline(&why);
        return ptr::null_mut();
    }
    // SAFETY: nobody uses the modules yet, `count` is Open MPI's, and it frees the list.
    unsafe {
        let list = libc::malloc(size_of::<[*mut Module; 2]>()).cast::<[*mut Module; 2]>();
        assert!(!list.is_null(), "there is memory for two pointers");
        Role::ALL
            .into_iter()
            .for_each(|role| role.module().write(describe(role, &runtime().settings)));
        list.write(Role::ALL.map(Role::module));
        count.write(2);
        list.cast()
    }
}

fn describe(role: Role, settings: &Settings) -> Module {
    // With leave_pinned off, ob1 gets only from a BTL that has half of the total bandwidth, and vader says 40000.
    let (bandwidth, atomics) = match role {
        Role::Messages => (200_000, 0),
        Role::Windows => (1, MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS),
    };
    // ob1 has only three pieces of a message under way, and packs each before any of it is sent.
    let piece = settings.chunk_size / 2;
    Module {
        btl_component: &raw mut mca_btl_rsamsh_component,
        btl_eager_limit: settings.eager_limit + EAGER_HEADER,
        btl_rndv_eager_limit: piece.min(settings.eager_limit),
        btl_max_send_size: piece + PIECE_HEADER,
        btl_rdma_pipeline_send_length: piece,
        btl_rdma_pipeline_frag_size: i32::MAX as usize,
        btl_min_rdma_pipeline_size: i32::MAX as usize,
        btl_exclusivity: role.exclusivity(),
        // osc/rdma takes the BTL with the lowest latency, and vader says 1.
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

/// Comes once for each module, and nothing comes in between.
extern "C" fn finalize(_: *mut Module) -> c_int {
    // SAFETY: no other call is under way.
    drop(unsafe { (BTL.take(), RUNTIME.take()) });
    OPAL_SUCCESS
}
