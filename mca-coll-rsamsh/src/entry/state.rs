//! What the entry points work on, and which calls they take.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use config::Counter;
use opal::collectives::Collectives;
use opal::communicator::Communicator;
use opal::global::Global;
use opal::window::Finalizing;
use opal_sys::{
    OPAL_SUCCESS, mca_coll_base_module_t as Module, ompi_communicator_t as Comm,
    rsamsh_coll_module_t,
};
use runtime::{COUNTS, Gate, Handle, Pass};

use super::two_level::AcrossHosts;
use crate::forming::{self, Hosts, Retired};
use crate::reduce::Scratch;
use crate::team::{Result, Team};
use crate::transfer::Transfer;

pub const IN_PLACE: *const c_void = std::ptr::without_provenance(1);

/// So many brief calls go to the previous module, which spares a short-lived communicator the forming of a team.
const BRIEF_CALLS: u32 = 8;

/// The fields are dropped in this order.
pub struct Coll {
    pub retired: Retired,
    pub finalizing: OnceLock<Finalizing>,
    pub runtime: Handle,
}

/// From the component's start to its end, if it serves. Open MPI frees the communicators before that.
pub static COLL: Global<Coll> = Global::new();

pub struct Formed {
    pub team: Team,
    pub hosts: Option<Hosts>,
    pub transfer: Transfer,
    pub scratch: Scratch,
}

/// That of one communicator. MPI lets only one thread at a time be in a collective on it.
pub enum State {
    /// With how many calls it has had.
    New(u32),
    Formed(Box<Formed>),
    Declined,
}

/// What all ranks know alike of a call.
#[derive(Clone, Copy)]
pub struct Call {
    /// It is short, and the previous module gives the same result.
    pub is_brief: bool,
    pub across_hosts: AcrossHosts,
}

/// Runs `own` if the call is ours, and else `other` with the previous module. That may call us back, even while a
/// team is formed, and is then left to itself.
///
/// # Safety
/// The first two must be the arguments of a call from Open MPI.
#[inline(always)]
pub unsafe fn dispatch(
    (communicator, module): (*mut Comm, *mut Module),
    call: Option<Call>,
    own: impl FnOnce(&mut Formed) -> Result,
    other: impl FnOnce(Collectives) -> c_int,
) -> c_int {
    let module = module.cast::<rsamsh_coll_module_t>();
    // SAFETY: the module is ours, and enabled for this communicator.
    let (gate, previous) = unsafe {
        (
            &*(*module).state.cast::<Gate<State>>(),
            Collectives::new(Communicator::from_raw(communicator), &raw const (*module).previous),
        )
    };
    if let Some(call) = call
        && let Some(mut state) = gate.try_enter()
    {
        if let State::New(_) = *state
            && let Err(error) = advance(&mut state, previous, call)
        {
            return error;
        }
        if let State::Formed(formed) = &mut *state
            && formed.hosts.as_ref().is_none_or(|hosts| call.across_hosts.is_taken(hosts))
        {
            COUNTS.raise(Counter::Collectives, formed.team.runtime.threading.is_contended());
            return own(formed).err().unwrap_or(OPAL_SUCCESS);
        }
    }
    other(previous)
}

#[cold]
fn advance(state: &mut Pass<'_, State>, previous: Collectives, call: Call) -> Result {
    if let State::New(calls) = &mut **state
        && call.is_brief
        && *calls < BRIEF_CALLS
    {
        *calls += 1;
        return Ok(());
    }
    let Coll { runtime, retired, finalizing } = COLL.get().expect("it has made the module");
    // SAFETY: a collective comes only once MPI has started.
    finalizing.get_or_init(|| unsafe { Finalizing::watch() });
    **state = State::Declined;
    if let Some((team, hosts)) = forming::form(runtime, retired, previous)? {
        let (transfer, scratch) = Default::default();
        **state = State::Formed(Box::new(Formed { team, hosts, transfer, scratch }));
    }
    Ok(())
}

/// # Safety
/// `state` must be the box of a module's gate, at that module's end.
pub unsafe extern "C" fn drop_state(state: *mut c_void) {
    // SAFETY: the caller's promise.
    let gate = unsafe { Box::from_raw(state.cast::<Gate<State>>()) };
    let state = std::mem::replace(&mut *gate.enter(), State::Declined);
    if let (State::Formed(formed), Some(coll)) = (state, COLL.get()) {
        coll.retired.add(formed.team);
    }
}
