//! Decides for each collective call whether rsamsh or the previous module runs it, and forms the team when it is first
//! needed.

use std::ffi::c_int;

use config::Counter;
use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal_sys::{
    OPAL_SUCCESS, mca_coll_base_module_t as Module, ompi_communicator_t as Comm,
    rsamsh_coll_module_t, rsamsh_coll_settle_han,
};
use policy::tuning;
use runtime::{COUNTS, Guard, OptionalLock, Reason, Runtime};

use super::state::{COLL, Coll, CommState};
use crate::call::{Call, CallKind};
use crate::error::Result;
use crate::forming::{self, Formed, Hosts};

const NOT_STARTED: &str = "a collective reached rsamsh's coll while that component was not running";

/// Where rsamsh is able to run a call. Ranks whose calls match all find the same, so they all choose the same module.
#[derive(Clone, Copy)]
pub enum Eligibility {
    /// rsamsh cannot run the call, such as a reduction for which it has no kernel.
    Never,
    /// The call has this many bytes on every rank, and can run on one host or across several.
    Bytes(usize),
    /// The call can run only if the communicator lies on one host, and it never counts as brief.
    WithinHost,
}

/// Runs `own` if rsamsh takes the call, and else `other` with the previous module's functions.
///
/// The previous module may make collective calls of its own on the communicator while a team is being formed. Such a
/// nested call finds the state locked, and goes to `other` too.
///
/// # Safety
/// `communicator` and `module` must be the arguments of the call that Open MPI is making to one of our entry points.
#[inline(always)]
pub unsafe fn dispatch(
    communicator: *mut Comm,
    module: *mut Module,
    call: Call,
    eligibility: Eligibility,
    own: impl FnOnce(&mut Formed) -> Result,
    other: impl FnOnce(Collectives) -> c_int,
) -> c_int {
    let module = module.cast::<rsamsh_coll_module_t>();
    // SAFETY: `query` made `module` and stored an `OptionalLock<CommState>` in it. Open MPI keeps the module and the
    // previous one enabled for this communicator during the call.
    let (lock, previous) = unsafe {
        (
            &*(*module).state.cast::<OptionalLock<CommState>>(),
            Collectives::new(Communicator::from_raw(communicator), &raw const (*module).previous),
        )
    };
    let runtime = &*COLL.get().expect(NOT_STARTED).runtime;
    // SAFETY: MPI lets only one thread at a time be in a collective on the communicator, so no other thread uses the
    // module or its table of previous functions.
    unsafe {
        if (*module).has_han {
            // Calls that we pass on must bypass coll/han. It misplaces the blocks of gathers and scatters, and crashes
            // below another module if the hosts have unequal numbers of ranks.
            rsamsh_coll_settle_han(module, communicator);
        }
    }
    if call.kind == CallKind::Barrier
        || (call.kind == CallKind::Allreduce && !matches!(eligibility, Eligibility::Never))
    {
        send_queued(runtime, previous.communicator(), call.kind);
    }
    let outcome = 'call: {
        if !matches!(eligibility, Eligibility::Never)
            && let Some(mut state) = lock.try_lock()
        {
            if let CommState::New { .. } = *state
                && let Err(error) = count_or_form(&mut state, previous, is_brief(call, eligibility))
            {
                return error;
            }
            if let CommState::Formed(formed) = &mut *state
                && formed
                    .hosts
                    .as_ref()
                    .is_none_or(|hosts| gains_by_two_levels(call, eligibility, hosts))
            {
                COUNTS.raise(Counter::Collectives, runtime.threading.is_multiple());
                formed.team.begin(call);
                break 'call own(formed).err().unwrap_or(OPAL_SUCCESS);
            }
        }
        let outcome = other(previous);
        if call.kind != CallKind::Barrier {
            // The previous module's own messages have driven progress, so only a barrier needs the extra poll below.
            return outcome;
        }
        outcome
    };
    if call.kind == CallKind::Barrier {
        runtime.catch_up()
    } else {
        runtime.keep_up()
    }
    outcome
}

/// Before a barrier or an allreduce, moves the messages that are queued for the communicator's members into their
/// rings. Those members wait for this rank anyway, and the messages have then arrived when the call ends.
#[inline(always)]
fn send_queued(runtime: &Runtime, communicator: Communicator, kind: CallKind) {
    let reason =
        move || Reason { communicator: Some(communicator.context()), ..Reason::of(kind.name()) };
    runtime.send_queued(reason, move |peer| {
        let label = runtime.node.label_of(peer);
        communicator.members(Side::Local).any(|name| name.0 == label)
    });
}

/// Whether a call may go to the previous module to put off forming a team: it has at most 64 bytes, and its result is
/// the same either way. That holds for reductions of `i32` and `i64`, which no order of combining changes.
fn is_brief(call: Call, eligibility: Eligibility) -> bool {
    matches!(eligibility, Eligibility::Bytes(..=shm::LINE))
        && call.action.is_none_or(|action| {
            matches!(action.datatype, kernels::Datatype::I32 | kernels::Datatype::I64)
        })
}

/// Whether a call on a communicator that spans hosts is faster in two levels than in the previous module. An allreduce
/// is, `policy` decides for a broadcast or a reduce, and a barrier is not.
fn gains_by_two_levels(call: Call, eligibility: Eligibility, hosts: &Hosts) -> bool {
    match (eligibility, call.root) {
        (Eligibility::Bytes(_), None) => call.kind == CallKind::Allreduce,
        (Eligibility::Bytes(len), Some(_)) => {
            policy::rooted_takes_two_levels(len, hosts.seats.len(), hosts.leaders.len())
        }
        _ => false,
    }
}

/// Handles a call on a communicator that has no team yet. The first `CALLS_BEFORE_TEAM` brief calls are only counted,
/// so that a short-lived communicator never pays for a team. Any other call tries to form the team.
#[cold]
fn count_or_form(
    state: &mut Guard<'_, CommState>,
    previous: Collectives,
    is_brief: bool,
) -> Result {
    if let CommState::New { calls } = &mut **state
        && is_brief
        && *calls < tuning::CALLS_BEFORE_TEAM
    {
        *calls += 1;
        return Ok(());
    }
    let Coll { runtime, desks, .. } = COLL.get().expect(NOT_STARTED);
    **state = CommState::Declined;
    if let Some(formed) = forming::form(runtime, desks, previous)? {
        **state = CommState::Formed(Box::new(formed));
    }
    Ok(())
}
