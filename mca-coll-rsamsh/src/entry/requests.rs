//! Makes the requests of non-blocking and persistent collectives, and holds the functions that start and free them.

use std::ffi::c_int;

use opal::collectives::Collectives;
use opal::retained::Retained;
use opal_sys::{OPAL_SUCCESS, RSAMSH_ERR_REQUEST, ompi_request_t as RawRequest};
use schedules::{CallKind, Operation};

use super::describe::{Caller, Description};
use super::state::{COLL, Target, coll};
use crate::channel::Purpose;
use crate::coll::Collective;
use crate::job::{Movers, Request, Work};
use crate::site::Site;

/// Keeps the types and the operation of `collective` alive.
fn retain(collective: &Collective, retained: &mut Retained) {
    match collective {
        Collective::Barrier => {}
        Collective::Broadcast { buffer, .. } => buffer.retain(retained),
        Collective::Transfer(transfer) => {
            let own = transfer.own.iter().flat_map(|(data, place)| [data, place]);
            let blocks = transfer.sends.iter().chain(&transfer.receives).map(|(_, block)| block);
            blocks.chain(own).for_each(|block| block.retain(retained));
        }
        Collective::Reduction(reduction) => {
            reduction.input.retain(retained);
            reduction.combiner.retain(retained);
        }
    }
}

/// Makes an inactive request for `description`, in the channel for `purpose`, and stores its handle in `place`.
///
/// # Safety
/// `place` must be writable.
#[inline(never)]
pub unsafe fn open(
    target: Target<'_>,
    site: &Site,
    purpose: Purpose,
    description: Description,
    place: *mut *mut RawRequest,
) -> Request {
    let mut request = coll().engine.take_request();
    let is_local = !site.uses_inner_pml(target.communicator);
    request.set_local(is_local);
    let job = request.job();
    job.retained.add_communicator(target.communicator);
    if let Some((call, collective)) = description {
        retain(&collective, &mut job.retained);
        if profile::is_on() && !purpose.makes_communicator() {
            crate::profiling::note(target.communicator, &collective);
        }
        let movers = match &collective {
            _ if !is_local => Movers::Rank,
            // Open MPI's own code goes on after each of these reductions, so little would be gained.
            _ if purpose.makes_communicator() => Movers::Rank,
            Collective::Reduction(_) if matches!(call.operation, Some(Operation::OfUser)) => {
                Movers::Rank
            }
            Collective::Reduction(_) => Movers::DeputyInStartersMode,
            _ => Movers::Deputy,
        };
        job.work = Some(Work { queue: target.queue(purpose), call, collective, movers });
    }
    let start = (purpose == Purpose::Persistent).then_some(start as _);
    // SAFETY: the caller passes a writable `place`.
    unsafe { place.write(request.open(target.communicator, start, Some(free))) };
    request
}

/// Stores in `place` a request for the call of `kind` that `describe` gives, and starts it unless it is persistent. If the communicator's collectives are left
/// to Open MPI, `other` calls the previous module instead.
///
/// # Safety
/// `place` must be writable.
#[inline(always)]
pub unsafe fn make(
    target: Target<'_>,
    kind: CallKind,
    purpose: Purpose,
    place: *mut *mut RawRequest,
    describe: impl FnOnce(Caller<'_>) -> Description,
    other: impl FnOnce(Collectives<'_>) -> c_int,
) -> c_int {
    let Some(site) = target.site() else { return target.pass_on(other) };
    let description = describe(Caller { kind, target, layout: &site.layout });
    // SAFETY: the caller passes a writable `place`.
    let request = unsafe { open(target, site, purpose, description, place) };
    if purpose == Purpose::Persistent {
        // The program holds an inactive request, until `start` or `free` reclaims it.
        std::mem::forget(request);
    } else {
        coll().engine.start(&coll().runtime, request);
    }
    OPAL_SUCCESS
}

/// `MPI_Startall`, for `count` persistent collectives.
unsafe extern "C" fn start(count: usize, requests: *mut *mut RawRequest) -> c_int {
    for at in 0..count {
        // SAFETY: Open MPI passes `count` live requests that have this function, which only `open` gives them.
        let Some(request) = (unsafe { Request::reclaim(*requests.add(at)) }) else {
            return RSAMSH_ERR_REQUEST;
        };
        coll().engine.start(&coll().runtime, request);
    }
    OPAL_SUCCESS
}

/// `MPI_Request_free`, and the end of a wait. MPI does not let a program free a collective that is active.
unsafe extern "C" fn free(place: *mut *mut RawRequest) -> c_int {
    let Some(coll) = COLL.get() else { return OPAL_SUCCESS };
    // SAFETY: `place` is writable, and holds a live request that has this function, which only `open` gives it.
    let mut request = unsafe {
        let Some(mut request) = Request::reclaim(*place) else { return RSAMSH_ERR_REQUEST };
        request.close(place);
        request
    };
    if let Some(Work { queue, collective, .. }) = request.job().work.take() {
        if request.is_persistent() {
            coll.engine.remove_queue(queue);
        }
        coll.recycle(collective);
    }
    if let Some(work) = request.job().when_freed.take() {
        work();
    }
    request.job().for_forming.release();
    request.job().retained.release();
    coll.engine.give_back(request);
    OPAL_SUCCESS
}
