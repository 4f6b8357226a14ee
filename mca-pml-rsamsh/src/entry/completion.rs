//! Waiting for and testing requests. The plain waits are done here, where they cost less. And since Open MPI
//! frees a persistent request that has failed, and loses its error in some calls, that is put right for ours.

use std::ffi::c_int;

use opal::pml::request::{has_persistent_failed, report};
use opal_sys::{
    OMPI_REQUEST_PML, OPAL_SUCCESS, RSAMSH_ERR_IN_STATUS, ompi_request_fns_t,
    ompi_request_t as RawRequest, ompi_status_public_t as Status,
};

use super::requests::{free, own};
use super::state::{pml, runtime};
use crate::pml::Pml;

type Place = *mut *mut RawRequest;

/// How a call tells of an error.
#[derive(Clone, Copy)]
enum Errors {
    Itself,
    InStatus,
}

/// Returns the outcome of a call that took these requests, and keeps its error handling from freeing ours.
///
/// # Safety
/// The requests must be those of a call from Open MPI.
#[inline(always)]
unsafe fn amend(outcome: c_int, count: usize, requests: Place, errors: Errors) -> c_int {
    if !has_persistent_failed() {
        return outcome;
    }
    // SAFETY: the caller's promise.
    let ours = (0..count).filter_map(|at| unsafe { own(*requests.add(at)) });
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

/// Moves traffic on, unless one of the requests is ob1's. That keeps all that is read, without a bound, so only a
/// receiver that reads nothing while it has messages left holds a faster sender back.
///
/// # Safety
/// The requests must be those of a call from Open MPI.
#[inline(always)]
unsafe fn keep_moving(count: usize, requests: Place) {
    // SAFETY: Open MPI has checked that each is a live request.
    let is_ob1s = |at| unsafe {
        own(*requests.add(at)).is_none() && (**requests.add(at)).req_type == OMPI_REQUEST_PML
    };
    runtime().keep_moving_unless(|| (0..count).any(is_ob1s));
}

/// Waits for a request and ends it, if it is ours or empty, and succeeds. Otherwise Open MPI is to see to it.
///
/// # Safety
/// `place` must be that of a request in a call from Open MPI.
#[inline(always)]
unsafe fn finish(call: &'static str, place: Place) -> Option<Status> {
    let places = &pml().tables.places;
    // SAFETY: the caller's promise.
    unsafe {
        let raw = *place;
        if raw == places.empty_request || raw == places.null_request {
            place.write(places.null_request);
            return Some((*raw).req_status);
        }
        let request = own(raw)?;
        if !request.is_complete() {
            Pml::wait(runtime(), call, request);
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
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        keep_moving(1, request);
        match finish("MPI_Wait", request) {
            Some(outcome) => report(outcome, status),
            None => amend(inner!(completion.req_wait(request, status)), 1, request, Errors::Itself),
        }
    }
}

unsafe extern "C" fn wait_all(count: usize, requests: Place, statuses: *mut Status) -> c_int {
    // SAFETY: these are Open MPI's arguments.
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

/// # Safety
/// These must be the end of the arguments of a call from Open MPI.
#[inline(never)]
unsafe fn wait_for_rest(count: usize, requests: Place, statuses: *mut Status) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        amend(
            inner!(completion.req_wait_all(count, requests, statuses)),
            count,
            requests,
            Errors::InStatus,
        )
    }
}

/// Defines an entry that only amends Open MPI's, which runs no progress if a request is complete.
macro_rules! amended {
    ($entry:ident, $errors:ident, $($argument:ident: $type:ty),*) => {{
        unsafe extern "C" fn entry(count: usize, requests: Place, $($argument: $type),*) -> c_int {
            // SAFETY: these are Open MPI's arguments.
            unsafe {
                keep_moving(count, requests);
                amend(inner!(completion.$entry(count, requests, $($argument),*)), count, requests, Errors::$errors)
            }
        }
        Some(entry)
    }};
}

unsafe extern "C" fn test(request: Place, is_complete: *mut c_int, status: *mut Status) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        keep_moving(1, request);
        amend(inner!(completion.req_test(request, is_complete, status)), 1, request, Errors::Itself)
    }
}

pub const ENTRIES: ompi_request_fns_t = ompi_request_fns_t {
    req_test: Some(test),
    req_test_any: amended!(req_test_any, Itself, index: *mut c_int, is_complete: *mut c_int, status: *mut Status),
    req_test_all: amended!(req_test_all, InStatus, is_complete: *mut c_int, statuses: *mut Status),
    req_test_some: amended!(req_test_some, InStatus, done: *mut c_int, indices: *mut c_int, statuses: *mut Status),
    req_wait: Some(wait),
    req_wait_any: amended!(req_wait_any, Itself, index: *mut c_int, status: *mut Status),
    req_wait_all: Some(wait_all),
    req_wait_some: amended!(req_wait_some, InStatus, done: *mut c_int, indices: *mut c_int, statuses: *mut Status),
};
