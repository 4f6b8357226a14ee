//! What the entry points work on, and which calls they take.

use std::ffi::{c_int, c_void};

use config::Counter;
use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal::global::Global;
use opal_sys::{
    OPAL_SUCCESS, mca_coll_base_module_t as Module, ompi_communicator_t as Comm,
    rsamsh_coll_callbacks_t, rsamsh_coll_module_t, rsamsh_coll_settle_han,
};
use policy::tuning;
use runtime::{COUNTS, Guard, Handle, OptionalLock, Reason, Runtime};

use crate::call::{Call, Kind};
use crate::desks::Desks;
use crate::forming::{self, Hosts};
use crate::retired::Retired;
use crate::team::{Result, Team};
use crate::transfer::Transfer;

pub const IN_PLACE: *const c_void = std::ptr::without_provenance(1);

/// The fields are dropped in this order.
pub struct Coll {
    pub retired: Retired,
    pub desks: Desks,
    pub runtime: Handle,
}

/// From the component's start to its end, if it serves. Open MPI frees the communicators before that.
pub static COLL: Global<Coll> = Global::new();

pub struct Formed {
    pub team: Team,
    pub hosts: Option<Hosts>,
    pub transfer: Transfer,
}

/// That of one communicator. MPI lets only one thread at a time be in a collective on it.
pub enum State {
    /// With how many calls it has had.
    New(u32),
    Formed(Box<Formed>),
    Declined,
}

/// Which calls rsamsh can take. All ranks find the same, if their calls match.
#[derive(Clone, Copy)]
pub enum Claim {
    /// None.
    Never,
    /// So many bytes, on one host or on several.
    Bytes(usize),
    /// A call that is not known to be short, on one host.
    WithinHost,
}

/// Runs `own` if the call is ours, and else `other` with the previous module. That may call us back, even while a
/// team is formed, and is then left to itself.
///
/// # Safety
/// The first two must be the arguments of a call from Open MPI.
#[inline(always)]
pub unsafe fn dispatch(
    (communicator, module): (*mut Comm, *mut Module),
    call: Call,
    claim: Claim,
    own: impl FnOnce(&mut Formed) -> Result,
    other: impl FnOnce(Collectives) -> c_int,
) -> c_int {
    let module = module.cast::<rsamsh_coll_module_t>();
    // SAFETY: the module is ours, and Open MPI keeps it enabled for this communicator during the call.
    let (gate, previous) = unsafe {
        (
            &*(*module).state.cast::<OptionalLock<State>>(),
            Collectives::new(Communicator::from_raw(communicator), &raw const (*module).previous),
        )
    };
    let runtime = &*COLL.get().expect("the component has made the module").runtime;
    // SAFETY: only one thread at a time is in a collective on the communicator, and so uses its module and its table.
    unsafe {
        if (*module).has_han {
            // coll/han misplaces the blocks of gathers and scatters, and crashes below another module on uneven hosts.
            rsamsh_coll_settle_han(module, communicator);
        }
    }
    if call.kind == Kind::Barrier
        || (call.kind == Kind::Allreduce && !matches!(claim, Claim::Never))
    {
        send_queued(runtime, previous.communicator(), call.kind);
    }
    let outcome = 'call: {
        if !matches!(claim, Claim::Never)
            && let Some(mut state) = gate.try_lock()
        {
            if let State::New(_) = *state
                && let Err(error) = advance(&mut state, previous, is_brief(call, claim))
            {
                return error;
            }
            if let State::Formed(formed) = &mut *state
                && formed.hosts.as_ref().is_none_or(|hosts| gains_by_two_levels(call, claim, hosts))
            {
                COUNTS.raise(Counter::Collectives, runtime.threading.is_multiple());
                formed.team.begin(call);
                break 'call own(formed).err().unwrap_or(OPAL_SUCCESS);
            }
        }
        let outcome = other(previous);
        if call.kind != Kind::Barrier {
            // Its messages have moved the rest on.
            return outcome;
        }
        outcome
    };
    if call.kind == Kind::Barrier {
        runtime.catch_up()
    } else {
        runtime.keep_up()
    }
    outcome
}

/// Every member waits for this rank anyway, so what is queued for them can go first, and has then arrived at the end.
#[inline(always)]
fn send_queued(runtime: &Runtime, communicator: Communicator, kind: Kind) {
    let reason =
        move || Reason { communicator: Some(communicator.context()), ..Reason::of(kind.name()) };
    runtime.send_queued(reason, move |peer| {
        let label = runtime.node.label_of(peer);
        communicator.members(Side::Local).any(|name| name.0 == label)
    });
}

/// Whether a call is short, and the previous module gives the same result. The order of a reduction changes no integer.
#[inline(always)]
fn is_brief(call: Call, claim: Claim) -> bool {
    matches!(claim, Claim::Bytes(..=shm::LINE))
        && call.action.is_none_or(|action| {
            matches!(action.datatype, kernels::Datatype::I32 | kernels::Datatype::I64)
        })
}

/// Where two levels have been measured to gain. A barrier is faster in one.
fn gains_by_two_levels(call: Call, claim: Claim, hosts: &Hosts) -> bool {
    match (claim, call.root) {
        (Claim::Bytes(_), None) => call.kind == Kind::Allreduce,
        (Claim::Bytes(len), Some(_)) => {
            policy::rooted_takes_two_levels(len, hosts.places.len(), hosts.leaders.len())
        }
        _ => false,
    }
}

#[cold]
fn advance(state: &mut Guard<'_, State>, previous: Collectives, is_brief: bool) -> Result {
    if let State::New(calls) = &mut **state
        && is_brief
        && *calls < tuning::CALLS_BEFORE_TEAM
    {
        *calls += 1;
        return Ok(());
    }
    let Coll { runtime, desks, .. } = COLL.get().expect("the component has made the module");
    **state = State::Declined;
    if let Some((team, hosts)) = forming::form(runtime, desks, previous)? {
        **state = State::Formed(Box::new(Formed { team, hosts, transfer: Transfer::default() }));
    }
    Ok(())
}

/// What a module's C side asks of this one.
pub static CALLBACKS: rsamsh_coll_callbacks_t = rsamsh_coll_callbacks_t {
    drop_state: Some(drop_state),
    are_all_willing: Some(are_all_willing),
};

/// # Safety
/// `communicator` must be that of a call from Open MPI.
unsafe extern "C" fn are_all_willing(communicator: *mut Comm) -> bool {
    // SAFETY: Open MPI keeps the communicator alive during its call.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    COLL.get().is_some_and(|coll| forming::are_all_willing(&coll.runtime, communicator))
}

/// # Safety
/// `state` must be the box of a module's gate, at that module's end.
unsafe extern "C" fn drop_state(state: *mut c_void) {
    // SAFETY: the caller's promise.
    let gate = unsafe { Box::from_raw(state.cast::<OptionalLock<State>>()) };
    let state = std::mem::replace(&mut *gate.lock(), State::Declined);
    if let (State::Formed(formed), Some(coll)) = (state, COLL.get()) {
        coll.retired.add(&formed.team);
    }
}
