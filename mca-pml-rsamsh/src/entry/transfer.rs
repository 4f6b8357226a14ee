//! The entry points that send and receive.

use std::ffi::{c_int, c_void};

use engine::{Trusted, Work};
use opal::pml::call::{Arguments, Call, Kind};
use opal::pml::inner::InnerRequest;
use opal::pml::request::{RequestHandle, report};
use opal_sys::{
    OPAL_SUCCESS, mca_pml_base_send_mode_t as Mode, ompi_communicator_t as Comm,
    ompi_datatype_t as Datatype, ompi_request_t as RawRequest, ompi_status_public_t as Status,
};
use runtime::{Token, note_unfinished};

use super::state::{pml, runtime};
use crate::incoming::Fetch;

/// Starts the get that reads a rendezvous's data from the sender's buffer.
pub fn fetch(Fetch { from, address, sink, key, flow }: Fetch) {
    // A get fails only if the sender is lost, which ends the job, so the receive is then left incomplete.
    let done = |key, has_succeeded: bool| _ = has_succeeded.then(|| pml().note_fetched(key));
    let token = Token::Internal { to: from, done, number: key };
    // SAFETY: `address` comes from the sender's RTS, and the sender keeps those bytes unchanged until it gets the FIN,
    // which follows the get.
    runtime()
        .start(unsafe { Trusted::new(address, Work::Get(sink), token) }.with_flow(flow), false);
}

/// Stores a new request in Open MPI's output argument. A send that finished at once has `None`, and gets Open MPI's
/// shared request that is always complete.
///
/// # Safety
/// `place` must be writable.
#[inline(always)]
pub unsafe fn hand_out(request: Option<RequestHandle>, place: *mut *mut RawRequest) -> c_int {
    let request = request.inspect(|_| runtime().note_started());
    // SAFETY: the caller passes a writable `place`, and a request or Open MPI's static empty one goes there.
    unsafe {
        place.write(request.map_or_else(|| pml().tables.places.empty_request, |handle| handle.0))
    };
    OPAL_SUCCESS
}

/// Returns the `outcome` of a non-blocking call to the inner PML, and tells the runtime that an operation now needs progress.
fn started(outcome: c_int) -> c_int {
    note_unfinished();
    runtime().note_activity();
    outcome
}

/// Makes the blocking `call` of a non-blocking one, which `start` makes. The inner PML's own blocking calls may run rsamsh's
/// progress seldom or never, and the remote rank may be waiting for a local one that waits for this rank.
///
/// # Safety
/// If `start` succeeds, it must have stored a new request that is not persistent.
#[inline(never)]
unsafe fn wait_for(
    call: &Call,
    start: impl FnOnce(*mut *mut RawRequest) -> c_int,
) -> Result<Status, c_int> {
    let mut request = std::ptr::null_mut();
    match start(&raw mut request) {
        OPAL_SUCCESS => {
            // SAFETY: the caller's `start` has stored a new request, which nothing else knows.
            let request = unsafe { InnerRequest::from_raw(request) };
            request.wait(call.envelope());
            Ok(request.finish())
        }
        error => Err(error),
    }
}

/// Defines an entry point with the C signature that Open MPI's sends and receives share: the buffer, count, datatype,
/// rank and tag, then a send's mode, the communicator, and any output. The body gets the common [`Arguments`], and a
/// closure that passes all arguments on to another function of the same signature.
macro_rules! entry_point {
    (
        $(#[$attribute:meta])*
        $visibility:vis $name:ident($buffer:ty $(, $mode:ident: $mode_type:ty)? $(; $out:ident: $out_type:ty)?)
        |$arguments:ident, $forward:ident| $body:block
    ) => {
        $(#[$attribute])*
        $visibility unsafe extern "C" fn $name(
            buffer: $buffer, count: usize, datatype: *mut Datatype, rank: c_int, tag: c_int,
            $($mode: $mode_type,)? comm: *mut Comm, $($out: $out_type)?
        ) -> c_int {
            type Entry = unsafe extern "C" fn(
                $buffer, usize, *mut Datatype, c_int, c_int, $($mode_type,)? *mut Comm, $($out_type)?
            ) -> c_int;
            let $arguments = Arguments { buffer, count, datatype, rank, tag, comm };
            // SAFETY: MPI makes the program keep the buffer valid until the operation completes. Open MPI passes a
            // live datatype and communicator, and a writable output, or null for a status that is ignored.
            unsafe {
                let $forward =
                    move |entry: Entry| entry(buffer, count, datatype, rank, tag, $($mode,)? comm, $($out)?);
                $body
            }
        }
    };
}

entry_point!(pub send(*const c_void, mode: Mode) |arguments, forward| {
    if pml().send_short(&Call::new(Kind::of_send(mode), arguments)) {
        runtime().keep_own_moving();
        OPAL_SUCCESS
    } else {
        forward(send_any)
    }
});

entry_point!(
    /// The rest of `send`. It is a function of its own, so that the one-slot path does not set up its stack frame.
    #[inline(never)]
    send_any(*const c_void, mode: Mode) |arguments, forward| {
        match pml().send(runtime(), &Call::new(Kind::of_send(mode), arguments)) {
            Some(outcome) => outcome.err().unwrap_or(OPAL_SUCCESS),
            None if pml().tables.sends_without_progress && pml().has_neighbours() => {
                let Arguments { buffer, count, datatype, rank, tag, comm } = arguments;
                wait_for(&Call::new(Kind::of_send(mode), arguments), |request| {
                    inner!(pml.pml_isend(buffer, count, datatype, rank, tag, mode, comm, request))
                })
                .map_or_else(|error| error, |status| status.MPI_ERROR)
            }
            None => forward(inner!(pml.pml_send)),
        }
    }
);

entry_point!(pub isend(*const c_void, mode: Mode; request: *mut *mut RawRequest) |arguments, forward| {
    if pml().send_short(&Call::new(Kind::of_send(mode), arguments)) {
        hand_out(None, request)
    } else {
        forward(isend_any)
    }
});

entry_point!(
    /// The rest of `isend`, which is kept apart for the same reason as `send_any`.
    #[inline(never)]
    isend_any(*const c_void, mode: Mode; request: *mut *mut RawRequest) |arguments, forward| {
        match pml().start_send(runtime(), &Call::new(Kind::of_send(mode), arguments)) {
            Some(outcome) => outcome.map_or_else(|error| error, |own| hand_out(own, request)),
            None => started(forward(inner!(pml.pml_isend))),
        }
    }
);

entry_point!(pub isend_init(*const c_void, mode: Mode; request: *mut *mut RawRequest) |arguments, forward| {
    match pml().persist(&Call::new(Kind::of_send(mode), arguments)) {
        None => forward(inner!(pml.pml_isend_init)),
        own => hand_out(own, request),
    }
});

entry_point!(pub recv(*mut c_void; status: *mut Status) |arguments, forward| {
    match pml().receive(runtime(), &Call::new(Kind::Receive, arguments)) {
        Some(outcome) => report(outcome, status),
        None if pml().has_neighbours() => {
            let Arguments { buffer, count, datatype, rank, tag, comm } = arguments;
            let start = |request| irecv_remote(buffer.cast_mut(), count, datatype, rank, tag, comm, request);
            wait_for(&Call::new(Kind::Receive, arguments), start)
                .map_or_else(|error| error, |outcome| report(outcome, status))
        }
        None => forward(inner!(pml.pml_recv)),
    }
});

entry_point!(pub irecv(*mut c_void; request: *mut *mut RawRequest) |arguments, forward| {
    match pml().start_receive(&Call::new(Kind::Receive, arguments)) {
        None => forward(irecv_remote),
        own => hand_out(own, request),
    }
});

entry_point!(
    /// A receive whose source the inner PML carries.
    #[inline(never)]
    irecv_remote(*mut c_void; request: *mut *mut RawRequest) |arguments, forward| {
        match pml().hold_or_pass(&Call::new(Kind::Receive, arguments)) {
            Ok(held) => hand_out(Some(held), request),
            Err(_passage) => started(forward(inner!(pml.pml_irecv))),
        }
    }
);

entry_point!(pub irecv_init(*mut c_void; request: *mut *mut RawRequest) |arguments, forward| {
    match pml().persist(&Call::new(Kind::Receive, arguments)) {
        None => forward(inner!(pml.pml_irecv_init)),
        own => hand_out(own, request),
    }
});
