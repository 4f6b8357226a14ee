//! Runs a blocking collective, or leaves it to the previous module.

use std::ffi::c_int;

use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal::retained::Retained;
use opal_sys::OPAL_SUCCESS;
use runtime::{Reason, Runtime};
use schedules::{CallKind, Layout, Mode, Result, finish};

use super::describe::{Caller, Description};
use super::state::{Target, coll};
use crate::channel::{Purpose, error_code};
use crate::coll::Collective;

/// Runs the call of `kind` that `describe` gives. If rsamsh does not take it, `other` calls the previous module, which
/// may make collective calls of its own on the communicator.
#[inline(always)]
pub fn run(
    target: Target<'_>,
    kind: CallKind,
    describe: impl Fn(Caller<'_>) -> Description + Copy,
    other: impl FnOnce(Collectives<'_>) -> c_int,
) -> c_int {
    let runtime = &*coll().runtime;
    if profile::is_on() {
        note_for_profile(target, kind, &{ describe });
    }
    if matches!(kind, CallKind::Barrier | CallKind::Allreduce) {
        send_queued(runtime, target.communicator, kind);
    }
    let usual = 'call: {
        let Some(mut channel) = target.state.blocking.try_lock() else { break 'call None };
        let Some(channel) = &mut *channel else { break 'call None };
        let Some((call, mut collective)) =
            describe(Caller { kind, target, layout: &channel.site.layout })
        else {
            return OPAL_SUCCESS;
        };
        let outcome = channel.run_usual(call, &mut collective);
        coll().recycle(collective);
        outcome
    };
    let taken = if usual.is_some() { usual } else { run_unusual(target, kind, &{ describe }) };
    let outcome =
        if let Some(outcome) = taken { error_code(outcome) } else { target.pass_on(other) };
    if kind == CallKind::Barrier {
        runtime.catch_up();
    } else if kind.is_neighbourhood() {
        // Reading on would make the neighbours' next messages unexpected, which costs them a copy.
        runtime.keep_moving();
    } else if taken.is_some() {
        // The previous module's own messages drive progress, so only our calls need this poll.
        runtime.keep_up();
    }
    outcome
}

/// Describes the call once more for the profile, so that a job without one does not keep the description in memory.
#[cold]
#[inline(never)]
fn note_for_profile(
    target: Target<'_>,
    kind: CallKind,
    describe: &dyn Fn(Caller<'_>) -> Description,
) {
    if let Some(site) = target.site()
        && let Some((_, collective)) = describe(Caller { kind, target, layout: &site.layout })
    {
        crate::profiling::note(target.communicator, &collective);
        coll().recycle(collective);
    }
}

/// Runs any blocking call, or returns `None` to leave it to the previous module. It describes the call anew, so that
/// the description of a usual call never has to lie in memory.
#[inline(never)]
fn run_unusual(
    target: Target<'_>,
    kind: CallKind,
    describe: &dyn Fn(Caller<'_>) -> Description,
) -> Option<Result> {
    let mut channel = target.state.blocking.try_lock()?;
    if channel.is_none() {
        *channel = target.channel(Purpose::Blocking, 0);
    }
    let channel = channel.as_mut()?;
    let layout = &channel.site.layout;
    let Some((call, mut collective)) = describe(Caller { kind, target, layout }) else {
        return Some(Ok(()));
    };
    let is_taken =
        channel.site.is_on_one_host() || is_taken_across_hosts(kind, &collective, layout);
    let outcome =
        is_taken.then(|| finish(channel.run(call, &mut collective, &mut Retained::default())));
    coll().recycle(collective);
    outcome
}

/// Before a barrier or an allreduce, moves the messages that are queued for the communicator's members into their
/// rings. Those members wait for this rank anyway, and the messages have then arrived when the call ends.
#[inline(always)]
fn send_queued(runtime: &Runtime, communicator: Communicator, kind: CallKind) {
    runtime.send_queued(
        move || Reason::of(kind.name()),
        move |peer| {
            let label = runtime.node.label_of(peer);
            communicator.members(Side::Local).any(|name| name.0 == label)
        },
    );
}

/// Whether rsamsh takes a blocking call on a communicator that spans hosts: where two levels are faster than Open MPI's
/// algorithm, and in a neighbourhood collective, whose algorithm is the same. It also takes every reduction of a derived
/// type, since Open MPI's ring overruns its scratch memory if the type's first byte is not at offset 0.
fn is_taken_across_hosts(kind: CallKind, collective: &Collective, layout: &Layout) -> bool {
    if matches!(collective, Collective::Reduction(it) if it.combiner.has_derived_type()) {
        return true;
    }
    let (ranks, hosts) = (layout.size(), layout.host_count());
    let has_two_levels = ranks > hosts && collective.uses_teams(kind, Mode::Blocking, layout);
    let len = collective.common_len(kind).unwrap_or(0);
    match kind {
        CallKind::Bcast => has_two_levels && policy::rooted_takes_two_levels(len, hosts),
        CallKind::Reduce => has_two_levels && policy::reduce_takes_two_levels(len, hosts),
        CallKind::Allgather => {
            has_two_levels && policy::shared_takes_two_levels(len * ranks, ranks, hosts)
        }
        CallKind::ReduceScatter | CallKind::ReduceScatterBlock => {
            has_two_levels && policy::shared_takes_two_levels(len, ranks, hosts)
        }
        _ => has_two_levels || kind.is_neighbourhood(),
    }
}
