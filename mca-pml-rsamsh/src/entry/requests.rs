//! The functions that our requests carry.

use std::ffi::c_int;
use std::ptr;

use opal::pml::call::Call;
use opal::pml::request::{Request, Spare, Status};
use opal::pml::twin::Twin;
use opal_sys::{OPAL_SUCCESS, RSAMSH_ERR_REQUEST, ompi_request_t as RawRequest};

use super::state::{PML, pml, runtime};

type Free = unsafe extern "C" fn(*mut *mut RawRequest) -> c_int;

/// One address for it, whatever copies of the function the compiler makes.
static FREE: Free = free;

pub fn make() -> Spare {
    Spare::new(Some(start), Some(cancel), Some(FREE))
}

/// The request, if it is one of ours.
///
/// # Safety
/// `raw` must be null or a request, which Open MPI has given us for as long as the result is used.
#[inline(always)]
pub unsafe fn own<'a>(raw: *mut RawRequest) -> Option<Request<'a>> {
    // SAFETY: the caller's promise, and only those from `make` have this function.
    unsafe {
        let is_own =
            !raw.is_null() && (*raw).req_free.is_some_and(|free| ptr::fn_addr_eq(free, FREE));
        is_own.then(|| Request::from_raw(raw))
    }
}

/// Collectives pass ours and ob1's in one array.
pub unsafe extern "C" fn start(count: usize, requests: *mut *mut RawRequest) -> c_int {
    // SAFETY: these are Open MPI's arguments.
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
    runtime::note_unfinished();
    error.unwrap_or(OPAL_SUCCESS)
}

unsafe extern "C" fn cancel(request: *mut RawRequest, _: c_int) -> c_int {
    // SAFETY: only ours have this function.
    pml().cancel(unsafe { Request::from_raw(request) });
    OPAL_SUCCESS
}

#[inline(always)]
pub unsafe extern "C" fn free(place: *mut *mut RawRequest) -> c_int {
    // SAFETY: only ours have this function, and `place` is Open MPI's.
    unsafe {
        let request = Request::from_raw(*place);
        if let Some(pml) = PML.get().filter(|_| !request.take_ignore_free()) {
            place.write(pml.tables.places.null_request);
            pml.recycle(|| request.free());
        }
    }
    OPAL_SUCCESS
}

/// Posts the twin in ob1 for the wildcard receive `call`, whose active request is `request`.
pub fn post_twin(call: &Call, request: Request<'_>) -> Result<Twin, Status> {
    // SAFETY: `Pml::post_with_twin` keeps the twin beside the request's `Pending` in the posted queue. Both leave
    // that queue together: by a withdrawal, or in `twin_finished`, which drops them unused.
    unsafe { Twin::post(&pml().tables, call, request, twin_finished) }
}

unsafe extern "C" fn twin_finished(twin: *mut RawRequest) -> c_int {
    // SAFETY: this is that callback.
    pml().note_twin_finished(unsafe { Twin::finish(twin) });
    1
}
