//! The MCA component. It loses Open MPI's PML selection on purpose, so that ob1 is set up as usual, and then puts its
//! own functions in front of ob1's.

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

use super::state::{PML, RUNTIME, pml, runtime};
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
        // SAFETY: Open MPI opens the PML components from one thread, after it has made the list that this call adds to.
        unsafe { rsamsh_pml_enlist() };
    }
    status
}

/// Bids the priority -1, so that another PML wins. The module is never used, but returning one makes Open MPI call
/// [`interpose`] to finalize the loser.
unsafe extern "C" fn init(priority: *mut c_int, _: bool, _: bool) -> *mut Module {
    static mut UNUSED: MaybeUninit<Module> = MaybeUninit::zeroed();
    // SAFETY: Open MPI calls this during the selection, with its list of components in place and `priority` writable.
    unsafe {
        if rsamsh_pml_is_alone() {
            say("its PML works in front of ob1, which is not loaded; use --mca pml ob1,rsamsh");
        }
        priority.write(-1);
    }
    (&raw mut UNUSED).cast()
}

/// The component's finalize function, which starts the PML. Open MPI calls it once another PML has won, and before the
/// modex is committed, so peers can still be told of this PML.
extern "C" fn interpose() -> c_int {
    // SAFETY: Open MPI is starting and has not committed the modex, and `finalize` drops the handle while it ends.
    if let Some(runtime) = unsafe { Handle::join() } {
        // SAFETY: Open MPI has just selected its PML, and no other thread is in MPI during the initialization.
        match unsafe { start(runtime) } {
            Ok(()) => explain("sends to the ranks of its host through its own PML"),
            Err(why) => explain(format_args!("goes without its own PML: {}", diagnose(&why))),
        }
    }
    OPAL_SUCCESS
}

/// Puts this PML in front of ob1, or says why it cannot be used.
///
/// # Safety
/// Open MPI must just have selected its PML, and no other thread may be in Open MPI.
unsafe fn start(runtime: Handle) -> Result<(), Diagnosis> {
    // The osc's obstacles are known only now, and this is the last chance to tell the peers that it will not be used.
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
    // SAFETY: `check_messages` found ob1 selected, and no other thread is in Open MPI, now or when the runtime closes.
    // The hooks go in before the tables are read, so that only the calls passed on to ob1 pay for them.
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
    // SAFETY: no other thread is in Open MPI, and `PML` and `RUNTIME`, which the new entries need, are set.
    unsafe { pml.tables.write(entries(pml.tables.inner)) };
    Ok(())
}

/// The tables with this PML's functions in place of those of `inner`.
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

/// Replaces ob1's finalize: it restores Open MPI's tables, drops the PML, and then finalizes ob1.
extern "C" fn finalize() -> c_int {
    runtime().dismiss_deputy();
    let inner = pml().tables.inner;
    // SAFETY: Open MPI finalizes the PML with no other call under way and the deputy has ended, so nothing reads the tables or the globals.
    // `inner` holds Open MPI's own entries.
    unsafe {
        pml().tables.write(inner);
        drop((PML.take(), RUNTIME.take()));
        inner.finalize.map_or(OPAL_SUCCESS, |finalize| finalize())
    }
}
