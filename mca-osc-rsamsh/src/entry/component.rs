//! The osc component's life cycle, and the entry points by which Open MPI has it make a window.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use config::Cause;
use config::Counter;
use opal::communicator::Communicator;
use opal::counts::Unit;
use opal::lifecycle::Finalizing;
use opal::output::{diagnose, explain};
use opal::window::Win;
use opal::{component, obstacle};
use opal_sys::*;
use runtime::{COUNTS, HAS_WINDOWS, Handle};

use super::module;
use super::state::{Module, OSC, Osc};
use crate::creation::{self, Flavor, WindowParams};
use crate::shipping::Shipping;
use crate::window::Window;

/// This outranks all of Open MPI's own osc components, so rsamsh gets every window that `query` accepts.
const PRIORITY: c_int = 110;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_osc_rsamsh_component: ompi_osc_base_component_t = ompi_osc_base_component_t {
    osc_version: mca_base_component_t {
        mca_open_component: Some(open),
        mca_close_component: Some(close),
        ..component::header("ompi", "osc", [RSAMSH_OSC_API_MAJOR as c_int, 0])
    },
    osc_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    osc_init: Some(init),
    osc_query: Some(query),
    osc_select: Some(select),
    osc_finalize: Some(finalize),
};

/// Publishes that this rank has the osc. Open MPI calls this before it commits the modex, so every rank can later tell
/// whether all members of a window have the component.
extern "C" fn open() -> c_int {
    let status = component::open();
    HAS_WINDOWS.store(status == OPAL_SUCCESS && !opal::gpu::may_hold_buffers(), Relaxed);
    // SAFETY: Open MPI is starting and has not committed the modex, and the handle is dropped before `open` returns.
    if let Some(runtime) = unsafe { Handle::join() }
        && runtime.publish(|_| {}).is_err()
    {
        HAS_WINDOWS.store(false, Relaxed);
    }
    status
}

extern "C" fn close() -> c_int {
    HAS_WINDOWS.store(false, Relaxed);
    OPAL_SUCCESS
}

/// Sets up the state that all windows share. Open MPI calls this after the PML and the BTLs have started, so the
/// runtime is open by now if rsamsh is in use.
extern "C" fn init(_: bool, _: bool) -> c_int {
    // SAFETY: Open MPI calls `init` while it starts, this function publishes nothing through the handle, and `finalize`
    // drops the handle.
    let Some(runtime) = (unsafe { Handle::join() }) else { return OPAL_SUCCESS };
    match obstacle::check_windows().and(runtime.check_admitted(Cause::NoOsc)) {
        Ok(()) => {
            let done = |number, has_succeeded| {
                _ = OSC.get().map(|osc| osc.shipping.note_done(number, has_succeeded))
            };
            OSC.set(Arc::new(Osc {
                shipping: Shipping::new(&runtime, done),
                finalizing: OnceLock::new(),
                runtime,
            }));
            if profile::is_on() {
                // SAFETY: Open MPI is starting on one thread, and is not reading the entry that this replaces.
                unsafe { rsamsh_profile_osc(&raw mut mca_osc_rsamsh_component) };
            }
            explain("serves the windows of its host through its own osc");
        }
        Err(why) => explain(format_args!("goes without its own osc: {}", diagnose(&why))),
    }
    OPAL_SUCCESS
}

extern "C" fn finalize() -> c_int {
    // SAFETY: Open MPI calls `finalize` after it has freed all windows, so no reference from `OSC.get` is in use.
    drop(unsafe { OSC.take() });
    OPAL_SUCCESS
}

fn flavor_of(flavor: c_int) -> Option<Flavor> {
    match flavor {
        RSAMSH_FLAVOR_CREATE => Some(Flavor::Create),
        RSAMSH_FLAVOR_ALLOCATE => Some(Flavor::Allocate),
        RSAMSH_FLAVOR_SHARED => Some(Flavor::Shared),
        RSAMSH_FLAVOR_DYNAMIC => Some(Flavor::Dynamic),
        _ => None,
    }
}

/// Returns this component's priority for a window, or -1 to decline it. Open MPI does not compare the ranks' answers,
/// so the answer must rest only on facts that all ranks share.
unsafe extern "C" fn query(
    _: *mut ompi_win_t,
    _: *mut *mut c_void,
    _size: usize,
    _unit: Unit,
    communicator: *mut ompi_communicator_t,
    _: *mut opal_info_t,
    flavor: c_int,
) -> c_int {
    // SAFETY: Open MPI keeps the communicator alive during this call.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    let osc = OSC.get().filter(|_| flavor_of(flavor).is_some());
    let members = osc.map(|osc| creation::members(&osc.runtime, communicator));
    if let Some(None) = members {
        profile::note_left(
            "windows",
            || "some of their ranks are on other hosts, or lack rsamsh's osc",
        );
    }
    members.flatten().map_or(-1, |_| PRIORITY)
}

/// Makes the window, and installs its module in `win`. If some rank lacks the memory, this selects the next osc itself,
/// since Open MPI tries no other component after a failure.
unsafe extern "C" fn select(
    win: *mut ompi_win_t,
    base: *mut *mut c_void,
    size: usize,
    unit: Unit,
    communicator: *mut ompi_communicator_t,
    info: *mut opal_info_t,
    raw_flavor: c_int,
    model: *mut c_int,
) -> c_int {
    const DECLINED: &str = "Open MPI selected rsamsh's osc for a window that it had declined";
    let (Osc { runtime, shipping, finalizing }, flavor) =
        (OSC.get().expect(DECLINED), flavor_of(raw_flavor).expect(DECLINED));
    // SAFETY: MPI has finished starting, and Open MPI passes live handles and a writable `model`. `base` is valid
    // except for a dynamic window, for which it is neither read nor written.
    unsafe {
        finalizing.get_or_init(|| Finalizing::watch());
        let params = WindowParams {
            flavor,
            base: if flavor == Flavor::Create { base.read().expose_provenance() as u64 } else { 0 },
            size,
            unit: unit as isize,
            alignment: rsamsh_minimum_alignment(info),
            allows_gap: rsamsh_allows_gaps(info),
        };
        let window = match creation::agree(runtime, Communicator::from_raw(communicator), &params) {
            Ok(Some(agreement)) => Window::new(runtime, shipping, Win::from_raw(win), agreement),
            Ok(None) => {
                profile::note_left("windows", || "some of their ranks lacked the memory");
                return rsamsh_select_other(
                    win,
                    base,
                    size,
                    unit,
                    communicator,
                    info,
                    raw_flavor,
                    model,
                );
            }
            Err(error) => return error,
        };
        window.base().inspect(|start| base.write(start.cast()));
        model.write(RSAMSH_WIN_UNIFIED);
        let win = Win::from_raw(win);
        let mut module = Box::new(Module { entries: module::ENTRIES, window });
        if profile::is_on() {
            rsamsh_profile_window(&mut module.entries);
        }
        win.module().write(Box::into_raw(module).cast());
        win.subscribe();
    }
    COUNTS.add(Counter::Windows, 1);
    OPAL_SUCCESS
}
