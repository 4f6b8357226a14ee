//! Learns how long the messages are that another PML's requests receive. It reads a request's status when Open MPI frees
//! the request or starts it again, and for that puts its own free function in the request until then.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{LazyLock, Mutex};

use opal::requests::received_by;
use opal_sys::{ompi_request_free_fn_t, ompi_request_t as Request};
use profile::Account;
use rustc_hash::FxHashMap;
use shm::lock;

/// The requests that have [`free`] in them, by their addresses, each with its own free function.
static FOLLOWED: LazyLock<Mutex<FxHashMap<usize, (ompi_request_free_fn_t, Account)>>> =
    LazyLock::new(Mutex::default);

/// Has the receive that the thread has just started count its message, unless rsamsh's PML has taken that over.
///
/// # Safety
/// `request` must be live, and not yet in the hands of the program.
pub unsafe extern "C" fn follow(request: *mut Request) {
    let account = Account::take();
    if account.is_empty() {
        return;
    }
    // SAFETY: the request is live, and only its owner reads its free function.
    unsafe {
        if let Some(bytes) = received_by(request) {
            return account.add(bytes);
        }
        let own = (*request).req_free.replace(free);
        lock(&FOLLOWED).insert(request.expose_provenance(), (own, account));
    }
}

/// Counts what a followed `request` has received, and gives it its own free function back.
///
/// # Safety
/// `request` must be live, and the calling thread's to free.
pub unsafe fn settle(request: *mut Request) {
    if let Some((own, account)) = lock(&FOLLOWED).remove(&request.addr()) {
        // SAFETY: the caller owns the request.
        unsafe {
            (*request).req_free = own;
            account.add(received_by(request).unwrap_or(0));
        }
    }
}

/// Settles the requests that the program has not freed. No other thread may be in MPI.
pub fn settle_all() {
    for address in Vec::from_iter(lock(&FOLLOWED).keys().copied()) {
        // SAFETY: a request leaves the table before it is freed.
        unsafe { settle(std::ptr::with_exposed_provenance_mut(address)) };
    }
}

unsafe extern "C" fn free(place: *mut *mut Request) -> c_int {
    // SAFETY: Open MPI passes a live request that its caller gives up, and that has its own free function after `settle`.
    unsafe {
        settle(*place);
        (**place).req_free.map_or(opal_sys::OPAL_SUCCESS, |own| own(place))
    }
}
