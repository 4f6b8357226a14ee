//! The coll's state for the process and for each communicator, and the callbacks by which the C side of a module uses
//! it.

use std::ffi::c_void;

use opal::communicator::Communicator;
use opal::global::Global;
use opal_sys::{ompi_communicator_t as Comm, rsamsh_coll_callbacks_t};
use runtime::{Handle, OptionalLock};

use crate::desks::Desks;
use crate::forming::{self, Formed};
use crate::retired::Retired;

/// The state that all communicators of this process share. `runtime` is declared last so that it is dropped last, since
/// the boards and desks lie in its arena.
pub struct Coll {
    pub retired: Retired,
    pub desks: Desks,
    pub runtime: Handle,
}

/// Set by the component's `init` if the coll can run, and emptied by `close`. Open MPI frees the communicators before
/// it calls `close`.
pub static COLL: Global<Coll> = Global::new();

/// Whether a communicator has a team. MPI lets only one thread at a time be in a collective on a communicator.
pub enum CommState {
    /// No team has been tried yet, and `calls` brief collectives have gone to the previous module.
    New {
        calls: u32,
    },
    Formed(Box<Formed>),
    /// The ranks could not form a team, so the previous module runs every collective.
    Declined,
}

/// The functions that `opal-bindings/src/coll.c` calls for each of our modules.
pub static CALLBACKS: rsamsh_coll_callbacks_t = rsamsh_coll_callbacks_t {
    drop_state: Some(drop_state),
    are_all_willing: Some(are_all_willing),
};

/// Whether every rank of `communicator` has rsamsh's coll, and so will change Open MPI's behaviour in the same way.
///
/// # Safety
/// `communicator` must stay alive during the call.
unsafe extern "C" fn are_all_willing(communicator: *mut Comm) -> bool {
    // SAFETY: the C side passes the communicator of a call from Open MPI, which keeps it alive until that call returns.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    COLL.get().is_some_and(|coll| forming::are_all_willing(&coll.runtime, communicator))
}

/// Frees a communicator's state when its module is destroyed. The team's board is only retired, since peers may still
/// be reading it.
///
/// # Safety
/// `state` must be the box that `query` stored in the module, and must not be used again.
unsafe extern "C" fn drop_state(state: *mut c_void) {
    // SAFETY: `query` made `state` with `Box::into_raw`, and the module's destructor passes it here exactly once.
    let lock = unsafe { Box::from_raw(state.cast::<OptionalLock<CommState>>()) };
    let state = std::mem::replace(&mut *lock.lock(), CommState::Declined);
    if let (CommState::Formed(formed), Some(coll)) = (state, COLL.get()) {
        coll.retired.add(&formed.team);
    }
}
