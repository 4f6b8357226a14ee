//! The start, cancel and free functions that Open MPI finds in this PML's requests.

use std::ffi::c_int;

use opal::pml::request::{Request, Spare};
use opal_sys::{OPAL_SUCCESS, RSAMSH_ERR_REQUEST, ompi_request_t as RawRequest};

use super::state::{PML, pml, runtime};

type Free = unsafe extern "C" fn(*mut *mut RawRequest) -> c_int;

/// The one address of [`free`]. The compiler may make several copies of a function, and [`Request::of`] compares addresses.
static FREE: Free = free;

/// Allocates a request that carries the functions of this file.
pub fn make() -> Spare {
    Spare::new(Some(start), Some(cancel), Some(FREE))
}

/// `MPI_Startall`. Each request is dispatched by itself, since Open MPI's collectives mix this PML's and the inner
/// one's in one array, and each PML takes all that it is given for its own.
pub unsafe extern "C" fn start(count: usize, requests: *mut *mut RawRequest) -> c_int {
    // SAFETY: Open MPI passes an array of `count` requests, each null or live during this call.
    let start_one = |at| unsafe {
        let Some(request) = Request::of(*requests.add(at)) else {
            return inner!(pml.pml_start(1, requests.add(at)));
        };
        let outcome = request.restart().ok_or(RSAMSH_ERR_REQUEST);
        outcome
            .and_then(|(call, pending)| pml().restart(runtime(), &call, pending))
            .err()
            .unwrap_or(OPAL_SUCCESS)
    };
    let error = (0..count).map(start_one).find(|error| *error != OPAL_SUCCESS);
    runtime().note_started();
    error.unwrap_or(OPAL_SUCCESS)
}

unsafe extern "C" fn cancel(request: *mut RawRequest, _: c_int) -> c_int {
    // SAFETY: Open MPI calls this through the `req_cancel` of a live request, and only `make` stores it there.
    pml().cancel(unsafe { Request::from_raw(request) });
    OPAL_SUCCESS
}

/// `MPI_Request_free`, and the end of a wait: sets `*place` to `MPI_REQUEST_NULL`. An active request is recycled only
/// when it completes.
#[inline(always)]
pub unsafe extern "C" fn free(place: *mut *mut RawRequest) -> c_int {
    // SAFETY: `place` is writable and holds a live request that `make` made, since callers get here through its
    // `req_free` or after `Request::of`. The program gives up the request by this call.
    unsafe {
        let request = Request::from_raw(*place);
        if let Some(pml) = PML.get().filter(|_| !request.take_ignore_free()) {
            place.write(pml.tables.places.null_request);
            pml.recycle(|| request.free());
        }
    }
    OPAL_SUCCESS
}
