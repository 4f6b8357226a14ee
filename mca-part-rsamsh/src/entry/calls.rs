//! The module's entry points, and those that Open MPI finds in its requests.

use std::ffi::{c_int, c_void};

use opal::collectives::message::Payload;
use opal::pml::call::{ANY_TAG, Envelope};
use opal::retained::Retained;
use opal_sys::{
    OPAL_SUCCESS, RSAMSH_PROC_NULL, RSAMSH_REQUEST_PART, ompi_communicator_t as Comm,
    ompi_datatype_t as Datatype, ompi_request_t as RawRequest, ompi_request_type_t,
    rsamsh_part_module_t as Module,
};
use shm::lock;

use super::arguments::Arguments;
use super::state::{PART, part};
use crate::buffer::Buffer;
use crate::engine::{End, Request, Transfer};
use crate::error::{Error, Result};
use crate::order::Direction;
use crate::receiver::Receiver;
use crate::route::Route;
use crate::sender::Sender;

pub static MODULE: Module = Module {
    // The runtime polls the engine, and only once the program has made a partitioned request.
    part_progress: None,
    part_precv_init: Some(init::<false>),
    part_psend_init: Some(init::<true>),
    part_start: Some(start),
    part_pready: Some(ready),
    part_parrived: Some(arrived),
};

/// The status that the entry point for `call` returns to Open MPI.
#[inline(always)]
fn status(call: &str, work: impl FnOnce() -> Result<c_int>) -> c_int {
    work().unwrap_or_else(|error| error.report(call, None))
}

/// `MPI_Psend_init` and `MPI_Precv_init`.
unsafe extern "C" fn init<const SENDS: bool>(
    address: *mut c_void,
    parts: usize,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    info: *mut c_void,
    place: *mut *mut RawRequest,
) -> c_int {
    let (part, first) = (part(), Payload { address, count, datatype });
    let arguments = Arguments { part: first, parts, rank, tag, communicator: comm };
    status(if SENDS { "MPI_Psend_init" } else { "MPI_Precv_init" }, || {
        // SAFETY: the program's handles are null or live.
        let (communicator, peer) = unsafe { arguments.check() }?;
        if let Some(persist) = peer.map_or(Ok(None), |peer| part.fallback_for(peer))? {
            profile::note_left(
                "partitioned requests",
                || "some rank lacks rsamsh's part component",
            );
            let entry = if SENDS { persist.part_psend_init } else { persist.part_precv_init };
            let entry = entry.expect("part/persist cannot make requests");
            // SAFETY: part/persist is open, and gets all arguments unchanged.
            return Ok(unsafe {
                entry(address, parts, count, datatype, rank, tag, comm, info, place)
            });
        }
        let mut retained = Retained::default();
        retained.add_communicator(communicator);
        // SAFETY: `check` has passed the datatype.
        unsafe { retained.add_datatype(datatype) };
        let (end, envelope) = if peer.is_some() {
            // SAFETY: `check` has passed the arguments, and MPI has the program keep the buffer for the request. The
            // transfer retains the datatype, and the engine never drops one that has messages under way.
            let (buffer, route) =
                unsafe { (Buffer::new(first, parts), Route::new(communicator, rank as usize)) };
            let direction = if SENDS { Direction::Send } else { Direction::Receive };
            let place = lock(&part.order).next(communicator, direction, route.rank(), tag);
            if SENDS {
                let sender = Sender::new(buffer, route, place.1, part.engine().take_tag());
                (End::Sender(sender), (communicator.rank() as i32, tag))
            } else {
                (End::Receiver(Receiver::new(buffer, route, place)), (rank, tag))
            }
        } else {
            (End::Null, (RSAMSH_PROC_NULL, ANY_TAG))
        };
        let is_local = peer.is_some() && part.runtime.carries(communicator, rank);
        let transfer = Transfer { end, parts, communicator, envelope, is_local, retained };
        let mut request = part.engine().add(transfer);
        request.set_local(is_local);
        request.set_envelope(Envelope {
            context: communicator.context(),
            rank,
            tag,
            is_send: SENDS,
        });
        // SAFETY: the bindings have checked that `place` is writable.
        unsafe { place.write(request.open(communicator, Some(start), Some(free))) };
        // The program holds an inactive request, until `start` or `free` reclaims it.
        std::mem::forget(request);
        Ok(OPAL_SUCCESS)
    })
}

/// `MPI_Startall`, for `count` partitioned requests.
unsafe extern "C" fn start(count: usize, requests: *mut *mut RawRequest) -> c_int {
    status("MPI_Start", || {
        for at in 0..count {
            // SAFETY: Open MPI passes `count` live requests that have this function, which only `init` gives them.
            let request = unsafe { Request::reclaim(*requests.add(at)) };
            part().engine().start(request.ok_or(Error::Active)?);
        }
        Ok(OPAL_SUCCESS)
    })
}

/// Who serves a request.
enum Owner {
    /// The request is that of the engine's transfer with this key.
    Engine(usize),
    Persist(Module),
    /// The request is not partitioned, which the bindings let through if `mpi_param_check` is off.
    Other,
}

/// # Safety
/// `request` must be live.
#[inline(always)]
unsafe fn owner(request: *mut RawRequest) -> Owner {
    // SAFETY: the caller keeps the request live, and the engine changes the key only of an unused one.
    if let Some(key) = unsafe { Request::partitioned_job(request) } {
        return Owner::Engine(key);
    }
    // SAFETY: the caller keeps the request live.
    let is_partitioned =
        unsafe { (*request).req_type } == RSAMSH_REQUEST_PART as ompi_request_type_t;
    part().persist.filter(|_| is_partitioned).map_or(Owner::Other, Owner::Persist)
}

/// `MPI_Pready` and `MPI_Pready_range`. `MPI_Pready_list` calls this for each of its partitions.
unsafe extern "C" fn ready(first: usize, last: usize, request: *mut RawRequest) -> c_int {
    // SAFETY: Open MPI passes a live request.
    status("MPI_Pready", || match unsafe { owner(request) } {
        Owner::Engine(key) => {
            if part().engine().mark_ready(key, first, last)? {
                part().runtime.keep_moving();
            } else {
                part().engine().poll_for_room();
            }
            Ok(OPAL_SUCCESS)
        }
        Owner::Persist(persist) => {
            let entry = persist.part_pready.expect("part/persist cannot send");
            // SAFETY: the request is one of part/persist, which gets all arguments unchanged.
            Ok(unsafe { entry(first, last, request) })
        }
        Owner::Other => Err(Error::Request("MPI_Psend_init")),
    })
}

/// `MPI_Parrived`. MPI counts every partition of a null or inactive request as arrived.
unsafe extern "C" fn arrived(
    first: usize,
    last: usize,
    flag: *mut c_int,
    request: *mut RawRequest,
) -> c_int {
    status("MPI_Parrived", || {
        // SAFETY: Open MPI passes a live request, and `rsamsh_libmpi` only returns addresses.
        let (owner, null) = unsafe { (owner(request), opal_sys::rsamsh_libmpi().null_request) };
        let have_arrived = match owner {
            Owner::Engine(key) => {
                let look = || part().engine().have_arrived(key, first, last);
                look()? || {
                    part().runtime.keep_completing_unless(|| false);
                    opal::progress::run();
                    look()?
                }
            }
            Owner::Persist(persist) => {
                let entry = persist.part_parrived.expect("part/persist cannot receive");
                // SAFETY: the request is one of part/persist, which gets all arguments unchanged.
                return Ok(unsafe { entry(first, last, flag, request) });
            }
            Owner::Other if request == null => true,
            Owner::Other => return Err(Error::Request("MPI_Precv_init")),
        };
        // SAFETY: the program passes a flag that is null or writable.
        *unsafe { flag.as_mut() }.ok_or(Error::Flag)? = have_arrived.into();
        Ok(OPAL_SUCCESS)
    })
}

/// `MPI_Request_free`. Open MPI also calls this for a request that has failed.
unsafe extern "C" fn free(place: *mut *mut RawRequest) -> c_int {
    let Some(part) = PART.get() else { return OPAL_SUCCESS };
    // SAFETY: `place` is writable, and holds a live request that has this function, which only `init` gives it.
    unsafe {
        let key = Request::partitioned_job(*place).expect("a partitioned request has no transfer");
        let reclaim = || Request::reclaim(*place).expect("an inactive request is not complete");
        part.engine().free(key, reclaim, |request| request.close(place));
    }
    OPAL_SUCCESS
}
