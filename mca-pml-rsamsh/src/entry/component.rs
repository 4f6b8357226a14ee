//! The component. It loses the selection on purpose, and then puts its entries in front of ob1's.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use opal::hooks::PmlHooks;
use opal::output::{diagnose, explain, say};
use opal::pml::tables::{Entries, Tables};
use opal::{component, obstacle};
use opal_sys::{mca_pml_base_module_t as Module, *};
use runtime::{HAS_WINDOWS, Handle, PmlUse};

use super::state::{PML, RUNTIME, pml};
use super::{completion, members, probe, requests, transfer};
use crate::pml::{Pml, Services};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_pml_rsamsh_component: mca_pml_base_component_t = mca_pml_base_component_t {
    pmlm_version: mca_base_component_t {
        mca_open_component: Some(open),
        ..component::header("ompi", "pml", [2, RSAMSH_PML_API_MINOR as c_int])
    },
    pmlm_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    pmlm_init: Some(init),
    pmlm_finalize: Some(interpose),
};

extern "C" fn open() -> c_int {
    let status = component::open();
    if status == OPAL_SUCCESS {
        // SAFETY: the framework is opening its components.
        unsafe { rsamsh_pml_enlist() };
    }
    status
}

unsafe extern "C" fn init(priority: *mut c_int, _: bool, _: bool) -> *mut Module {
    static mut UNUSED: MaybeUninit<Module> = MaybeUninit::zeroed();
    // SAFETY: the framework is selecting, and `priority` is its own.
    unsafe {
        if rsamsh_pml_is_alone() {
            say("its PML works in front of ob1, which is not loaded; use --mca pml ob1,rsamsh");
        }
        priority.write(-1);
    }
    (&raw mut UNUSED).cast()
}

/// Comes once another PML has won, and before the modex is committed.
extern "C" fn interpose() -> c_int {
    // SAFETY: Open MPI is starting, and `finalize` drops the handle.
    if let Some(runtime) = unsafe { Handle::join() } {
        // SAFETY: as above.
        match unsafe { start(runtime) } {
            Ok(()) => explain("sends to the ranks of its host through its own PML"),
            Err(why) => explain(format_args!("goes without its own PML: {}", diagnose(&why))),
        }
    }
    OPAL_SUCCESS
}

/// # Safety
/// The PML must just have been selected.
unsafe fn start(runtime: Handle) -> Result<(), Diagnosis> {
    // This is the last chance to tell the peers, and the osc's obstacles are known only now.
    if obstacle::check_windows().is_err() && HAS_WINDOWS.swap(false, Relaxed) {
        runtime.publish(|_| {})?;
    }
    obstacle::check_messages()?;
    if !runtime.facts().is_first_choice() {
        return Err(Cause::NoPml.of("another BTL ranks as high as rsamsh"));
    }
    let has_threads = runtime.threading.is_multiple();
    runtime.publish(|facts| {
        facts.pml = if has_threads { PmlUse::THREADS } else { PmlUse::ONE_THREAD }
    })?;
    // SAFETY: no other thread is in Open MPI, now or when the runtime closes. The hooks come first, so that
    // they are behind our entries and cost our messages nothing.
    let tables = unsafe {
        runtime.carries_messages(|| PmlHooks::new());
        Tables::read()
    };
    let services = Services {
        make_request: requests::make,
        fetch: transfer::fetch,
        post_twin: requests::post_twin,
    };
    let pml = Arc::new(Pml::new(&runtime, tables, services));
    runtime.add_client(pml.clone());
    PML.set(pml.clone());
    RUNTIME.set(Arc::new(runtime));
    // SAFETY: as above.
    unsafe { pml.tables.write(entries(pml.tables.inner)) };
    Ok(())
}

fn entries(inner: Entries) -> Entries {
    let pml = Module {
        pml_add_procs: Some(members::add_procs),
        pml_del_procs: Some(members::del_procs),
        pml_add_comm: Some(members::add_comm),
        pml_del_comm: Some(members::del_comm),
        pml_send: Some(transfer::send),
        pml_isend: Some(transfer::isend),
        pml_isend_init: Some(transfer::isend_init),
        pml_recv: Some(transfer::recv),
        pml_irecv: Some(transfer::irecv),
        pml_irecv_init: Some(transfer::irecv_init),
        pml_start: Some(requests::start),
        pml_probe: Some(probe::probe),
        pml_iprobe: Some(probe::iprobe),
        pml_mprobe: Some(probe::mprobe),
        pml_improbe: Some(probe::improbe),
        pml_mrecv: Some(probe::mrecv),
        pml_imrecv: Some(probe::imrecv),
        ..inner.pml
    };
    Entries { pml, completion: completion::ENTRIES, finalize: Some(finalize) }
}

/// Stands in for ob1's.
extern "C" fn finalize() -> c_int {
    let inner = pml().tables.inner;
    // SAFETY: no other call is under way, and the entries are Open MPI's own.
    unsafe {
        pml().tables.write(inner);
        drop((PML.take(), RUNTIME.take()));
        inner.finalize.map_or(OPAL_SUCCESS, |finalize| finalize())
    }
}
