//! Profiles `MPI_Start`, which Open MPI passes to a function in each request and not to a table.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex};

use opal::functions::Functions;
use opal_sys::{OPAL_SUCCESS, ompi_request_t as Request};
use profile::{Entry, Kind, Transfer};
use rustc_hash::FxHashMap;
use shm::lock;

use super::receives;

type Start = unsafe extern "C" fn(usize, *mut *mut Request) -> c_int;

/// A request's own start function, and what each start moves.
type Persistent = (Start, Arc<[Transfer]>);

/// The one address of [`start`], of which the compiler may make several copies.
static START: Start = start;
/// By the requests' addresses. Components reuse a freed request with [`start`] still in it, so no entry is removed.
static REQUESTS: LazyLock<Mutex<FxHashMap<usize, Persistent>>> = LazyLock::new(Mutex::default);

/// # Safety
/// `request` must be a live persistent request that no other thread uses.
unsafe fn wrap(request: *mut Request, transfers: Arc<[Transfer]>) {
    // SAFETY: the caller has the request to itself.
    let Some(own) = (unsafe { (*request).req_start.replace(START) }) else { return };
    let mut all = lock(&REQUESTS);
    let own = if ptr::fn_addr_eq(own, START) { all[&request.addr()].0 } else { own };
    all.insert(request.addr(), (own, transfers));
}

/// Has each start of a new persistent request count what its making has noted.
///
/// # Safety
/// As for [`wrap`].
pub unsafe extern "C" fn adopt(request: *mut Request) {
    // SAFETY: the wrapper passes the request that it is about to hand to its caller.
    unsafe { wrap(request, profile::captured().into()) };
}

/// `MPI_Start` and `MPI_Startall` end in a jump to this, so they cannot be told apart. Each request counts as one start.
unsafe extern "C" fn start(count: usize, requests: *mut *mut Request) -> c_int {
    static ROW: LazyLock<u16> = LazyLock::new(|| {
        Functions::get().named("MPI_Start").unwrap_or(Functions::get().count()) as u16
    });
    // SAFETY: Open MPI passes `count` live requests that have this function, and each gets its own start function.
    let start_one = |at| unsafe {
        let (place, request) = (requests.add(at), *requests.add(at));
        profile::enter(|| Entry { row: *ROW, kind: Kind::Last });
        let (own, transfers) = lock(&REQUESTS)[&request.addr()].clone();
        profile::replay(&transfers);
        receives::settle(request);
        let error = own(1, place);
        receives::follow(*place);
        // ob1 replaces a request whose last message is still on its way.
        if *place != request {
            wrap(*place, transfers);
        }
        profile::leave(false);
        error
    };
    (0..count).map(start_one).find(|error| *error != OPAL_SUCCESS).unwrap_or(OPAL_SUCCESS)
}
