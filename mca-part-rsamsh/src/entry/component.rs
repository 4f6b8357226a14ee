//! The part component's life cycle.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use config::Cause;
use opal::communicator::Communicator;
use opal::output::explain;
use opal::{component, obstacle};
use opal_sys::*;
use runtime::Handle;
use shm::lock;

use super::calls::MODULE;
use super::state::{PART, Part};

/// This outranks part/persist, which bids 1.
const PRIORITY: c_int = 50;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_part_rsamsh_component: rsamsh_part_component_t = rsamsh_part_component_t {
    partm_version: mca_base_component_t {
        mca_open_component: Some(open),
        ..component::header("ompi", "part", [4, 0])
    },
    partm_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    partm_init: Some(init),
    // Open MPI does not finalize the component that has won, so `end` is one of its clean-ups instead.
    partm_finalize: None,
};

extern "C" fn open() -> c_int {
    let status = component::open();
    if status == OPAL_SUCCESS {
        // SAFETY: Open MPI opens the components from one thread, after it has made the list that this call adds to.
        unsafe { rsamsh_part_enlist() };
    }
    status
}

/// Bids for the selection, if this rank has told its peers that it would.
unsafe extern "C" fn init(priority: *mut c_int, _: bool, _: bool) -> *const rsamsh_part_module_t {
    // SAFETY: Open MPI calls `init` while it starts, nothing is published through the handle, and `end` drops it.
    let Some(runtime) = (unsafe { Handle::join() }) else { return ptr::null() };
    let obstacle = obstacle::check_messages().and(runtime.check_admitted(Cause::NoPml));
    if runtime.facts().has_partitions == 0 || obstacle.is_err() {
        explain("goes without its own part component");
        return ptr::null();
    }
    // SAFETY: Open MPI is selecting the component, on one thread, and passes a writable `priority`. The module of
    // part/persist is a static of that component's.
    let persist = unsafe {
        priority.write(PRIORITY);
        rsamsh_part_begin(Some(forget), Some(end)).as_ref().copied()
    };
    PART.set(Arc::new(Part::new(runtime, persist)));
    explain("does partitioned transfers through its own part component");
    if !profile::is_on() {
        return &MODULE;
    }
    let module = Box::leak(Box::new(MODULE));
    // SAFETY: the profile has begun, and nothing else has the copy yet.
    unsafe { rsamsh_profile_partitions(module) };
    module
}

unsafe extern "C" fn forget(communicator: *mut ompi_communicator_t) {
    if let Some(part) = PART.get() {
        // SAFETY: Open MPI is destroying the communicator, whose memory is valid until this call returns.
        lock(&part.order).forget(unsafe { Communicator::from_raw(communicator) });
    }
}

extern "C" fn end() {
    // SAFETY: Open MPI runs its clean-ups with no other call under way, so no reference from `PART.get` is in use.
    if let Some(part) = unsafe { PART.take() } {
        part.runtime.dismiss_deputy();
        part.clear();
    }
}
