//! The entry points that send and receive.

use std::ffi::{c_int, c_void};

use engine::{Trusted, Work};
use opal::pml::call::{Call, Kind};
use opal::pml::request::{Handle, report};
use opal_sys::{
    OPAL_SUCCESS, mca_pml_base_send_mode_t as Mode, ompi_communicator_t as Comm,
    ompi_datatype_t as Datatype, ompi_request_t as RawRequest, ompi_status_public_t as Status,
};
use runtime::{Token, note_unfinished};

use super::state::{pml, runtime};
use crate::incoming::Fetch;

/// Starts the get of a rendezvous.
pub fn fetch(Fetch { from, address, sink, key }: Fetch) {
    // A failure ends the job.
    let done = |key, has_succeeded: bool| _ = has_succeeded.then(|| pml().note_fetched(key));
    let token = Token::Own { to: from, done, number: key };
    // SAFETY: the sender has offered the bytes there, and keeps them until it is told that they are taken.
    runtime().start(unsafe { Trusted::new(address, Work::Get(sink), token) }, false);
}

/// Returns a request to Open MPI. A send that has gone at once needs none of its own.
///
/// # Safety
/// `place` must be writable.
#[inline(always)]
pub unsafe fn hand_out(request: Option<Handle>, place: *mut *mut RawRequest) -> c_int {
    let request = request.inspect(|_| note_unfinished());
    // SAFETY: the caller has a place for a request.
    unsafe {
        place.write(request.map_or_else(|| pml().tables.places.empty_request, |handle| handle.0))
    };
    OPAL_SUCCESS
}

/// Passes on the outcome of a call by which ob1 has started something.
fn started(outcome: c_int) -> c_int {
    note_unfinished();
    outcome
}

pub unsafe extern "C" fn send(
    buffer: *const c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    mode: Mode,
    comm: *mut Comm,
) -> c_int {
    /// Keeps the fast path free of what only the others need.
    #[inline(never)]
    unsafe extern "C" fn send_any(
        buffer: *const c_void,
        count: usize,
        datatype: *mut Datatype,
        rank: c_int,
        tag: c_int,
        mode: Mode,
        comm: *mut Comm,
    ) -> c_int {
        // SAFETY: these are Open MPI's arguments.
        unsafe {
            let call = Call::new(Kind::of_send(mode), (buffer, count, datatype), (rank, tag, comm));
            match pml().send(runtime(), &call) {
                Some(outcome) => outcome.err().unwrap_or(OPAL_SUCCESS),
                None => inner!(pml.pml_send(buffer, count, datatype, rank, tag, mode, comm)),
            }
        }
    }
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let call = Call::new(Kind::of_send(mode), (buffer, count, datatype), (rank, tag, comm));
        if pml().send_short(&call) {
            runtime().keep_moving();
            OPAL_SUCCESS
        } else {
            send_any(buffer, count, datatype, rank, tag, mode, comm)
        }
    }
}

pub unsafe extern "C" fn isend(
    buffer: *const c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    mode: Mode,
    comm: *mut Comm,
    request: *mut *mut RawRequest,
) -> c_int {
    /// As `send_any`.
    #[inline(never)]
    unsafe extern "C" fn isend_any(
        buffer: *const c_void,
        count: usize,
        datatype: *mut Datatype,
        rank: c_int,
        tag: c_int,
        mode: Mode,
        comm: *mut Comm,
        request: *mut *mut RawRequest,
    ) -> c_int {
        // SAFETY: these are Open MPI's arguments.
        unsafe {
            let call = Call::new(Kind::of_send(mode), (buffer, count, datatype), (rank, tag, comm));
            match pml().start_send(runtime(), &call) {
                Some(outcome) => outcome.map_or_else(|error| error, |own| hand_out(own, request)),
                None => started(inner!(
                    pml.pml_isend(buffer, count, datatype, rank, tag, mode, comm, request)
                )),
            }
        }
    }
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let call = Call::new(Kind::of_send(mode), (buffer, count, datatype), (rank, tag, comm));
        if pml().send_short(&call) {
            hand_out(None, request)
        } else {
            isend_any(buffer, count, datatype, rank, tag, mode, comm, request)
        }
    }
}

pub unsafe extern "C" fn isend_init(
    buffer: *const c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    mode: Mode,
    comm: *mut Comm,
    request: *mut *mut RawRequest,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        match pml().persist(&Call::new(
            Kind::of_send(mode),
            (buffer, count, datatype),
            (rank, tag, comm),
        )) {
            None => {
                inner!(pml.pml_isend_init(buffer, count, datatype, rank, tag, mode, comm, request))
            }
            own => hand_out(own, request),
        }
    }
}

pub unsafe extern "C" fn recv(
    buffer: *mut c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    status: *mut Status,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        match pml().receive(
            runtime(),
            &Call::new(Kind::Receive, (buffer, count, datatype), (rank, tag, comm)),
        ) {
            Some(outcome) => report(outcome, status),
            None => inner!(pml.pml_recv(buffer, count, datatype, rank, tag, comm, status)),
        }
    }
}

pub unsafe extern "C" fn irecv(
    buffer: *mut c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    request: *mut *mut RawRequest,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        match pml().start_receive(&Call::new(
            Kind::Receive,
            (buffer, count, datatype),
            (rank, tag, comm),
        )) {
            None => {
                started(inner!(pml.pml_irecv(buffer, count, datatype, rank, tag, comm, request)))
            }
            own => hand_out(own, request),
        }
    }
}

pub unsafe extern "C" fn irecv_init(
    buffer: *mut c_void,
    count: usize,
    datatype: *mut Datatype,
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    request: *mut *mut RawRequest,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        match pml().persist(&Call::new(Kind::Receive, (buffer, count, datatype), (rank, tag, comm)))
        {
            None => inner!(pml.pml_irecv_init(buffer, count, datatype, rank, tag, comm, request)),
            own => hand_out(own, request),
        }
    }
}
