//! The MCA component. It loses Open MPI's PML selection on purpose, so that another is set up as usual, and then puts
//! its own functions in front of that one's.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use opal::btl::module::is_btl_open;
use opal::hooks::PmlHooks;
use opal::output::{decline, diagnose, explain};
use opal::pml::tables::{Entries, Tables};
use opal::selection::{Inner, Mention, has_offloaded_collectives};
use opal::{component, obstacle};
use opal_sys::{mca_pml_base_module_t as Module, *};
use runtime::{HAS_WINDOWS, Handle};
use shm::lock;

use super::state::{INNER_AT_REST, PML, REMOTE_PROGRESS, RUNTIME, pml, runtime};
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

/// Bids the priority -1, so that another PML wins, even if the user has named no other. The module is never used, but returning one makes Open MPI call
/// [`interpose`] to finalize the loser.
unsafe extern "C" fn init(priority: *mut c_int, _: bool, _: bool) -> *mut Module {
    static mut UNUSED: MaybeUninit<Module> = MaybeUninit::zeroed();
    // SAFETY: Open MPI calls this during the selection, with its list of components in place and `priority` writable.
    unsafe {
        rsamsh_load_other_pmls();
        priority.write(-1);
    }
    (&raw mut UNUSED).cast()
}

/// The component's finalize function, which starts the PML. Open MPI calls it once another PML has won, and before the
/// modex is committed, so peers can still be told of this PML.
extern "C" fn interpose() -> c_int {
    // SAFETY: Open MPI has just selected its PML and has not committed the modex, no other thread is in MPI during the
    // initialization, and `finalize` drops the handle while Open MPI ends.
    match unsafe { find_runtime().map(|runtime| start(runtime)) } {
        Some(Ok(inner)) => explain(format_args!(
            "sends to the ranks of its host through its own PML, above {}",
            inner.name()
        )),
        Some(Err(why)) => explain(format_args!("goes without its own PML: {}", diagnose(&why))),
        None => {}
    }
    OPAL_SUCCESS
}

/// The runtime, unless the user's list of BTLs has turned rsamsh off. Above ob1 the BTL has opened it. Above ucx and cm
/// the BTLs may start late or never, and a list of other BTLs does not overrule a list of PMLs that names rsamsh.
///
/// # Safety
/// As for [`Handle::open`].
unsafe fn find_runtime() -> Option<Handle> {
    // SAFETY: the caller guarantees that Open MPI is starting, and drops the handle in time.
    unsafe {
        let running = Handle::join();
        if running.is_some() || !Inner::bypasses_btls() {
            return running;
        }
        if !is_btl_open() {
            let is_asked_for = Mention::in_list_of(c"pml") == Mention::Included;
            (is_asked_for && Mention::in_list_of(c"btl") != Mention::Excluded).then_some(())?;
            runtime::register();
        }
        opal::cures::cure_arithmetic();
        Handle::open().inspect_err(decline).ok()
    }
}

/// Puts this PML in front of the selected one, which it returns, or says why it cannot be used.
///
/// # Safety
/// Open MPI must just have selected its PML, and no other thread may be in Open MPI.
unsafe fn start(runtime: Handle) -> Result<Inner, Diagnosis> {
    // The osc's obstacles are known only now, and this is the last chance to tell the peers that it will not be used.
    if obstacle::check_windows().is_err() && HAS_WINDOWS.swap(false, Relaxed) {
        runtime.publish(|_| {})?;
    }
    obstacle::check_messages()?;
    let inner = Inner::selected().expect("any other PML is an obstacle");
    if inner == Inner::Ob1 && !runtime.facts().is_first_choice() {
        return Err(Cause::NoPml.of("another BTL ranks as high as rsamsh"));
    }
    runtime.publish(|facts| {
        (facts.has_pml, facts.bypasses_btls) = (1, (inner != Inner::Ob1).into())
    })?;
    // SAFETY: a PML has been selected, and no other thread is in Open MPI, now or when the runtime closes. The hooks go
    // in before the tables are read, so that only the calls passed on to the inner PML pay for them.
    let tables = unsafe {
        runtime.carries_messages(|| PmlHooks::new());
        Tables::read()
    };
    let services = Services { make_request: requests::make, fetch: transfer::fetch };
    let pml = Arc::new(Pml::new(&runtime, tables, services));
    runtime.add_client(pml.clone());
    PML.set(pml.clone());
    RUNTIME.set(Arc::new(runtime));
    // SAFETY: no other thread is in Open MPI, and `PML` and `RUNTIME`, which the new entries need, are set.
    unsafe {
        pml.tables.write(entries(pml.tables.inner));
        super::state::runtime().profile_messages();
    }
    if !HAS_WINDOWS.load(Relaxed) || has_offloaded_collectives() {
        members::note_left_to_inner();
    }
    Ok(inner)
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

/// Replaces the inner PML's finalize: it restores Open MPI's tables, drops this PML, and then finalizes the inner one.
extern "C" fn finalize() -> c_int {
    runtime().dismiss_deputy();
    (*lock(&REMOTE_PROGRESS), *lock(&INNER_AT_REST)) = (None, None);
    let inner = pml().tables.inner;
    // SAFETY: Open MPI finalizes the PML with no other call under way and the deputy has ended, so nothing reads the tables or the globals.
    // `inner` holds Open MPI's own entries.
    unsafe {
        pml().tables.write(inner);
        drop((PML.take(), RUNTIME.take()));
        inner.finalize.map_or(OPAL_SUCCESS, |finalize| finalize())
    }
}
