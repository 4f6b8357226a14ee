//! The start, cancel and free functions that Open MPI finds in this PML's requests.

use std::ffi::c_int;
use std::ptr;

use opal::pml::request::{Request, Spare};
use opal_sys::{OPAL_SUCCESS, RSAMSH_ERR_REQUEST, ompi_request_t as RawRequest};

use super::state::{PML, pml, runtime};

type Free = unsafe extern "C" fn(*mut *mut RawRequest) -> c_int;

/// The one address of [`free`]. The compiler may make several copies of a function, and [`own`] compares addresses.
static FREE: Free = free;

/// Allocates a request that carries the functions of this file.
pub fn make() -> Spare {
    Spare::new(Some(start), Some(cancel), Some(FREE))
}

/// `raw` as a request of this PML, or `None` if it is null or belongs to another component.
///
/// # Safety
/// `raw` must be null or a live request, which is not freed while the result is in use.
#[inline(always)]
pub unsafe fn own<'a>(raw: *mut RawRequest) -> Option<Request<'a>> {
    // SAFETY: the caller keeps a non-null `raw` live. Only `make` stores `FREE` in a request, so such a request was
    // made of a `Spare`.
    unsafe {
        let is_own =
            !raw.is_null() && (*raw).req_free.is_some_and(|free| ptr::fn_addr_eq(free, FREE));
        is_own.then(|| Request::from_raw(raw))
    }
}

/// `MPI_Startall`. Each request is dispatched by itself, since Open MPI's collectives mix this PML's and the inner
/// one's in one array, and each PML takes all that it is given for its own.
pub unsafe extern "C" fn start(count: usize, requests: *mut *mut RawRequest) -> c_int {
    // SAFETY: Open MPI passes an array of `count` requests, each null or live during this call.
    let start_one = |at| unsafe {
        let Some(request) = own(*requests.add(at)) else {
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
    // `req_free` or after `own`. The program gives up the request by this call.
    unsafe {
        let request = Request::from_raw(*place);
        if let Some(pml) = PML.get().filter(|_| !request.take_ignore_free()) {
            place.write(pml.tables.places.null_request);
            pml.recycle(|| request.free());
        }
    }
    OPAL_SUCCESS
}
