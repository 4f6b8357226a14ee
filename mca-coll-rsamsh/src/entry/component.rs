//! The coll component's life cycle. It offers every intracommunicator a module, which takes no shared memory until the
//! communicator forms a team.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::Cause;
use opal::communicator::Communicator;
use opal::output::{diagnose, explain};
use opal::{component, obstacle};
use opal_sys::{mca_coll_base_module_t as Module, *};
use runtime::{HAS_COLLECTIVES, Handle};

use super::state::{COLL, CommState, drop_state};
use super::{calls, contexts};
use crate::coll::Coll;

/// The functions that the C side of each module calls.
static CALLBACKS: rsamsh_coll_callbacks_t = rsamsh_coll_callbacks_t {
    drop_state: Some(drop_state),
    iallreduce: Some(calls::iallreduce),
    reduce_context: Some(contexts::reduce_context),
};

/// This outranks coll/tuned and coll/han, but stays below the priorities that users give to a component that they
/// prefer.
const PRIORITY: c_int = 37;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_coll_rsamsh_component: mca_coll_base_component_t = mca_coll_base_component_t {
    collm_version: mca_base_component_t {
        mca_open_component: Some(open),
        mca_close_component: Some(close),
        ..component::header(
            "ompi",
            "coll",
            [RSAMSH_COLL_API_MAJOR as c_int, RSAMSH_COLL_API_MINOR as c_int],
        )
    },
    collm_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    collm_init_query: Some(init),
    collm_comm_query: Some(query),
};

/// Records whether this rank can run the coll. Open MPI calls this before it selects the PML, which publishes this
/// rank's facts again, so the peers learn the answer.
extern "C" fn open() -> c_int {
    let status = component::open();
    HAS_COLLECTIVES.store(status == OPAL_SUCCESS && obstacle::check_collectives().is_ok(), Relaxed);
    status
}

/// Sets up the state that all communicators share, unless rsamsh's PML is off or something else rules the coll out.
extern "C" fn init(_: bool, _: bool) -> c_int {
    // SAFETY: Open MPI calls `init` while it starts, this function publishes nothing through the handle, and `close`
    // drops the handle.
    let Some(runtime) = (unsafe { Handle::join() }) else { return OPAL_ERR_NOT_AVAILABLE };
    let facts = runtime.facts();
    let has_pml = (facts.has_pml != 0 && facts.has_collectives != 0).then_some(());
    match obstacle::check_collectives()
        .and(has_pml.ok_or_else(|| Cause::NoColl.of("it needs rsamsh's own PML")))
    {
        Ok(()) => {
            COLL.set(Arc::new(Coll::new(runtime)));
            explain("does the collectives of its host through its own coll");
            OPAL_SUCCESS
        }
        Err(why) => {
            explain(format_args!("goes without its own coll: {}", diagnose(&why)));
            OPAL_ERR_NOT_AVAILABLE
        }
    }
}

/// Waits until the peers have read this rank's desks, and then frees the shared state.
extern "C" fn close() -> c_int {
    HAS_COLLECTIVES.store(false, Relaxed);
    if let Some(coll) = COLL.get() {
        coll.runtime.dismiss_deputy();
        coll.engine.clear();
        coll.runtime.drain(|| coll.desks.have_readers());
    }
    schedules::free_spare_scratch();
    // SAFETY: Open MPI closes the component after the last collective, so no reference from `COLL.get` is in use.
    drop(unsafe { COLL.take() });
    OPAL_SUCCESS
}

/// Offers a module to an intracommunicator. Open MPI may call this from within progress, so it
/// must not communicate, and the team is formed in a later collective.
unsafe extern "C" fn query(
    communicator: *mut ompi_communicator_t,
    priority: *mut c_int,
) -> *mut Module {
    // SAFETY: Open MPI keeps the communicator alive during this call.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    let Some(coll) = COLL.get() else { return ptr::null_mut() };
    if communicator.is_inter() {
        profile::note_left("communicators' collectives", || "those are intercommunicators");
        return ptr::null_mut();
    }
    let state = Box::into_raw(Box::new(CommState::new(coll, communicator)));
    // SAFETY: Open MPI passes a writable `priority`. `state` is the box that `CALLBACKS.drop_state` expects, and no
    // other code has the new module yet.
    unsafe {
        priority.write(PRIORITY);
        let module = &mut (*rsamsh_coll_module(state.cast(), &CALLBACKS)).super_;
        calls::install(module);
        module.coll_iallreduce = Some(rsamsh_iallreduce);
        if profile::is_on() {
            rsamsh_profile_collectives(module);
        }
        module
    }
}
