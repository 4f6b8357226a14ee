//! The entry points that wait for and test requests.
//!
//! `MPI_Wait`, `MPI_Waitall` and `MPI_Waitany` are done here, which is faster than Open MPI's
//! generic code. The others go to Open MPI, and their result is corrected: Open MPI frees a persistent request that has
//! failed, and some of its calls lose the error.

use std::ffi::c_int;

use opal::collectives::request::Underway;
use opal::pml::request::{Request, has_persistent_failed, report};
use opal::requests::Requests;
use opal_sys::{
    OMPI_REQUEST_PML, OPAL_SUCCESS, RSAMSH_ERR_IN_STATUS, ompi_request_fns_t,
    ompi_request_t as RawRequest, ompi_status_public_t as Status,
};

use policy::tuning;
use runtime::{Awaited, Reason};

use super::requests::free;
use super::state::{pml, runtime};

/// The address of a request handle, or of the first in an array.
type Place = *mut *mut RawRequest;

/// How an MPI completion function reports a failed request.
#[derive(Clone, Copy)]
enum Errors {
    /// The function returns the request's error code.
    Itself,
    /// The function returns `MPI_ERR_IN_STATUS`, and the code is in the request's status.
    InStatus,
}

/// Corrects the `outcome` of Open MPI's wait or test for failed persistent requests of this PML. It reports an error
/// that Open MPI has lost, and keeps Open MPI's error handling from freeing such a request.
///
/// # Safety
/// `requests` must point to `count` requests, each null or live.
#[inline(always)]
unsafe fn amend(outcome: c_int, count: usize, requests: Place, errors: Errors) -> c_int {
    if !has_persistent_failed() {
        return outcome;
    }
    // SAFETY: `at` is below `count`, and the caller keeps that many requests live or null.
    let ours = (0..count).filter_map(|at| unsafe { Request::of(*requests.add(at)) });
    let failed = ours.filter_map(|request| Some((request, request.persistent_error()?)));
    let taken = failed.clone().find(|(_, (_, is_taken))| *is_taken);
    let outcome = match (outcome, taken, errors) {
        (OPAL_SUCCESS, None, _) => return outcome,
        (OPAL_SUCCESS, Some((_, (error, _))), Errors::Itself) => error,
        (OPAL_SUCCESS, _, Errors::InStatus) => RSAMSH_ERR_IN_STATUS,
        _ => outcome,
    };
    failed.for_each(|(request, _)| request.ignore_next_free());
    outcome
}

/// Runs progress now and then in a call that may not have to wait, unless one of the requests is the inner PML's. Its
/// unexpected queue has no bound, so only a receiver that stops reading its rings holds a faster sender back.
///
/// # Safety
/// `requests` must point to `count` live requests.
#[inline(always)]
unsafe fn keep_moving(count: usize, requests: Place) {
    // SAFETY: `at` is below `count`, and the caller keeps that many requests live. `MPI_REQUEST_NULL` is a real object.
    let is_inner = |at| unsafe {
        Request::of(*requests.add(at)).is_none()
            && (**requests.add(at)).req_type == OMPI_REQUEST_PML
    };
    runtime().keep_completing_unless(|| (0..count).any(is_inner));
}

/// The reason of `call`, which waits for one of `requests`.
///
/// # Safety
/// `requests` must point to `count` requests, which stay live as long as the wait.
#[inline(always)]
unsafe fn reason(call: &'static str, count: usize, requests: Place) -> Reason {
    // SAFETY: the caller keeps the requests live.
    Reason { call, awaited: Awaited::Requests(unsafe { Requests::new(requests, count, true) }) }
}

/// Waits for the request at `place`, frees or deactivates it, and returns its status. `None` leaves the request to Open
/// MPI, because it is another component's, has failed, or is an inactive persistent request. A collective of rsamsh's
/// is waited for here all the same, since Open MPI's wait does not take turns on a shared core.
///
/// # Safety
/// `place` must be writable and hold a live request, for which no other thread waits.
#[inline(always)]
unsafe fn finish(call: &'static str, place: Place) -> Option<Status> {
    let places = &pml().tables.places;
    // SAFETY: the caller keeps `place` writable and its request live. The request is not used after `free`.
    unsafe {
        let raw = *place;
        if raw == places.empty_request || raw == places.null_request {
            place.write(places.null_request);
            return Some((*raw).req_status);
        }
        let Some(request) = Request::of(raw) else {
            if let Some(collective) = Underway::of(raw) {
                runtime().wait_for_collective(reason(call, 1, place), || collective.is_complete());
            }
            return None;
        };
        if !request.is_complete() {
            pml().wait(runtime(), call, request);
        }
        let status = Some(request.status()).filter(|status| status.MPI_ERROR == OPAL_SUCCESS)?;
        if request.is_persistent() {
            return request.deactivate().then_some(status);
        }
        free(place);
        Some(status)
    }
}

unsafe extern "C" fn wait(request: Place, status: *mut Status) -> c_int {
    // SAFETY: `MPI_Wait` passes the address of one live request, and a status that is null or writable.
    unsafe {
        keep_moving(1, request);
        match finish("MPI_Wait", request) {
            Some(outcome) => report(outcome, status),
            None => amend(inner!(completion.req_wait(request, status)), 1, request, Errors::Itself),
        }
    }
}

unsafe extern "C" fn wait_all(count: usize, requests: Place, statuses: *mut Status) -> c_int {
    // SAFETY: `MPI_Waitall` passes `count` live requests, and either null or `count` writable statuses.
    unsafe {
        keep_moving(count, requests);
        for at in 0..count {
            let status = if statuses.is_null() { statuses } else { statuses.add(at) };
            let Some(outcome) = finish("MPI_Waitall", requests.add(at)) else {
                return wait_for_rest(count - at, requests.add(at), status);
            };
            if !status.is_null() {
                status.write(outcome);
            }
        }
    }
    OPAL_SUCCESS
}

/// Leaves the rest of an `MPI_Waitall` to Open MPI, from the first request that [`finish`] could not end.
///
/// # Safety
/// `requests` must point to `count` live requests, and `statuses` must be null or have room for as many.
#[inline(never)]
unsafe fn wait_for_rest(count: usize, requests: Place, statuses: *mut Status) -> c_int {
    // SAFETY: the caller passes arrays of `count` entries, which is what Open MPI's `req_wait_all` and `amend` need.
    unsafe {
        amend(
            inner!(completion.req_wait_all(count, requests, statuses)),
            count,
            requests,
            Errors::InStatus,
        )
    }
}

/// What `MPI_Waitany` finds among its requests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scan {
    /// The request at this index is complete, and all before it are null, inactive or pending requests of this PML.
    Complete(usize),
    /// Some are pending, and all are this PML's.
    Pending,
    /// Another component's request comes before any that is complete, or none is active.
    ForOpenMpi,
}

/// # Safety
/// `requests` must point to `count` live requests, which no other thread changes.
#[inline(always)]
unsafe fn scan(count: usize, requests: Place) -> Scan {
    const STRIDE: usize = 8;
    let (places, mut scan) = (&pml().tables.places, Scan::ForOpenMpi);
    // SAFETY: the caller passes that many handles, of live requests. With none, the pointer may be null.
    unsafe {
        let handles = if count == 0 { &[] } else { std::slice::from_raw_parts(requests, count) };
        // A program that ends its requests one by one leaves ever more nulls, which vectors pass over.
        let is_null = |handles: &&[_; STRIDE]| {
            handles.iter().fold(true, |all, raw| all & (*raw == places.null_request))
        };
        let first = STRIDE * handles.as_chunks().0.iter().take_while(is_null).count();
        for (at, &raw) in handles.iter().enumerate().skip(first) {
            match Request::of(raw) {
                Some(request) if !request.is_complete() => scan = Scan::Pending,
                Some(request) if request.is_active() => return Scan::Complete(at),
                Some(_) => {}
                None if raw == places.null_request => {}
                None if raw == places.empty_request => return Scan::Complete(at),
                None => return Scan::ForOpenMpi,
            }
        }
    }
    scan
}

/// Ends the first complete request, if no request before it is another component's. Open MPI's own code would first
/// attach a waiter to each request before that one, and then detach it again.
unsafe extern "C" fn wait_any(
    count: usize,
    requests: Place,
    index: *mut c_int,
    status: *mut Status,
) -> c_int {
    // SAFETY: `MPI_Waitany` passes `count` live requests, a writable `index`, and a status that is null or writable.
    unsafe {
        keep_moving(count, requests);
        let (mut records, mut found) = (pml().records_read(), scan(count, requests));
        if found == Scan::Pending {
            // A long scan is repeated at once only if a record has been read, which is what ends most requests.
            // It is repeated before the rank can go to sleep in any case.
            let (mut polls, longest) =
                (0, tuning::REQUESTS_PER_POLL * tuning::POLLS_PER_PROGRESS as usize);
            runtime().wait_until(reason("MPI_Waitany", count, requests), || {
                polls += tuning::REQUESTS_PER_POLL;
                if std::mem::replace(&mut records, pml().records_read()) != records
                    || polls >= count.min(longest)
                {
                    (found, polls) = (scan(count, requests), 0);
                }
                found != Scan::Pending
            });
        }
        if let Scan::Complete(at) = found
            && let Some(outcome) = finish("MPI_Waitany", requests.add(at))
        {
            index.write(at as c_int);
            return report(outcome, status);
        }
        amend(
            inner!(completion.req_wait_any(count, requests, index, status)),
            count,
            requests,
            Errors::Itself,
        )
    }
}

/// Defines an entry that calls Open MPI's own and [amends](amend) the result. It calls [`keep_moving`] first, since
/// Open MPI runs no progress if a request is already complete.
macro_rules! amended {
    ($entry:ident, $errors:ident, $($argument:ident: $type:ty),*) => {{
        unsafe extern "C" fn entry(count: usize, requests: Place, $($argument: $type),*) -> c_int {
            // SAFETY: Open MPI passes `count` live requests, and its own entry gets all arguments unchanged.
            unsafe {
                keep_moving(count, requests);
                amend(inner!(completion.$entry(count, requests, $($argument),*)), count, requests, Errors::$errors)
            }
        }
        Some(entry)
    }};
}

unsafe extern "C" fn test(request: Place, is_complete: *mut c_int, status: *mut Status) -> c_int {
    // SAFETY: `MPI_Test` passes the address of one live request, and Open MPI's own entry gets all arguments unchanged.
    unsafe {
        keep_moving(1, request);
        amend(inner!(completion.req_test(request, is_complete, status)), 1, request, Errors::Itself)
    }
}

/// What replaces Open MPI's `ompi_request_functions`.
pub const ENTRIES: ompi_request_fns_t = ompi_request_fns_t {
    req_test: Some(test),
    req_test_any: amended!(req_test_any, Itself, index: *mut c_int, is_complete: *mut c_int, status: *mut Status),
    req_test_all: amended!(req_test_all, InStatus, is_complete: *mut c_int, statuses: *mut Status),
    req_test_some: amended!(req_test_some, InStatus, done: *mut c_int, indices: *mut c_int, statuses: *mut Status),
    req_wait: Some(wait),
    req_wait_any: Some(wait_any),
    req_wait_all: Some(wait_all),
    req_wait_some: amended!(req_wait_some, InStatus, done: *mut c_int, indices: *mut c_int, statuses: *mut Status),
};
