//! The entry points that probe, and those that receive what a matched probe has found.

use std::ffi::{c_int, c_void};

use opal::communicator::Communicator;
use opal::pml::call::{Arguments, Call, Envelope, Kind};
use opal::pml::message::{self, Matched};
use opal::pml::request::report;
use opal_sys::{
    OPAL_SUCCESS, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
    ompi_message_t as Message, ompi_request_t as RawRequest, ompi_status_public_t as Status,
};
use runtime::Reason;

use super::state::{pml, runtime};
use super::transfer::hand_out;
use crate::incoming::Found;

/// The arguments of a probe. Only the entry points below make one, and they use it only until they return, so its
/// pointers are valid.
#[derive(Clone, Copy)]
struct Probe {
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    /// Where a matched probe stores its `MPI_Message`. A plain probe has `None`.
    message: Option<*mut *mut Message>,
    status: *mut Status,
}

impl Probe {
    fn communicator(self) -> Communicator {
        // SAFETY: Open MPI keeps the communicator live until the probe's entry point returns.
        unsafe { Communicator::from_raw(self.comm) }
    }

    /// `None` if the inner PML carries every source that could match. Otherwise it says whether that carries some.
    #[inline(always)]
    fn is_shared(self) -> Option<bool> {
        pml().is_shared(self.communicator().context(), self.rank)
    }

    /// Looks in this PML's unexpected queue. If a message matches, it writes the probe's outputs and returns true.
    #[inline(always)]
    fn look(self) -> bool {
        pml().has_unexpected() && self.search()
    }

    #[inline(never)]
    fn search(self) -> bool {
        let (Self { rank, tag, .. }, communicator) = (self, self.communicator());
        let found = match self.message {
            None => pml().probe(communicator.context(), rank, tag),
            Some(place) => pml().take(communicator.context(), rank, tag).map(|(status, found)| {
                let handle =
                    message::wrap::<Found>(found, communicator, status.MPI_SOURCE, status._ucount);
                // SAFETY: `place` is the matched probe's output argument, which is writable until its entry point
                // returns.
                unsafe { place.write(handle) };
                status
            }),
        };
        // SAFETY: `status` is the probe's output argument, which Open MPI passes as null or writable.
        found.map(|found| unsafe { report(found, self.status) }).is_some()
    }

    /// Does the same probe in the inner PML, without blocking. That PML is polled if it has no message.
    fn ask_inner(self) -> Result<bool, c_int> {
        let (Self { comm, status, .. }, mut is_found) = (self, 0);
        // SAFETY: the inner PML gets the communicator and the outputs that Open MPI passed to this probe, which are valid
        // until its entry point returns.
        let probe = |rank, tag| unsafe {
            match self.message {
                None => inner!(pml.pml_iprobe(rank, tag, comm, &mut is_found, status)),
                Some(place) => {
                    inner!(pml.pml_improbe(rank, tag, comm, &mut is_found, place, status))
                }
            }
        };
        match pml().probe_remote(self.communicator(), [self.rank, self.tag], probe) {
            None | Some(OPAL_SUCCESS) => Ok(is_found != 0),
            Some(error) => Err(error),
        }
    }

    /// Runs progress and looks again, for as long as progress reads new records. So one `MPI_Iprobe` finds a message
    /// that is in a ring, even behind many others.
    #[inline(always)]
    fn poll(self) -> Result<bool, c_int> {
        let is_ours = self.is_shared() == Some(false);
        for _ in 0..runtime().polls_to_drain() {
            let received = pml().records_read();
            if is_ours {
                opal::progress::run();
            } else if self.ask_inner()? {
                return Ok(true);
            } else if pml().has_neighbours() {
                // Not every inner PML runs Open MPI's progress in each probe.
                runtime().poll();
            }
            if pml().records_read() == received {
                break;
            } else if self.look() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A non-blocking probe, which returns an MPI error code.
    ///
    /// # Safety
    /// `is_found` must be writable.
    #[inline(always)]
    unsafe fn test(self, is_found: *mut c_int) -> c_int {
        let is_none = runtime().may_skip_progress()
            && pml().has_only_rings_to_probe(self.communicator().context(), self.rank);
        // SAFETY: the caller passes the probe's writable `flag` argument as `is_found`.
        unsafe {
            is_found.write(0);
            if is_none { OPAL_SUCCESS } else { self.test_in_full(is_found) }
        }
    }

    /// # Safety
    /// `is_found` must be writable.
    #[inline(never)]
    unsafe fn test_in_full(self, is_found: *mut c_int) -> c_int {
        let outcome = if self.look() {
            runtime().keep_moving();
            Ok(true)
        } else {
            self.poll()
        };
        // SAFETY: the caller passes the probe's writable `flag` argument as `is_found`.
        unsafe { is_found.write((outcome == Ok(true)).into()) };
        outcome.err().unwrap_or(OPAL_SUCCESS)
    }

    /// A blocking probe, which returns an MPI error code. `None` leaves it to the inner PML.
    fn wait(self) -> Option<c_int> {
        let is_shared = self.is_shared().or_else(|| pml().has_neighbours().then_some(true))?;
        let mut outcome = Ok(false);
        let call = if self.message.is_some() { "MPI_Mprobe" } else { "MPI_Probe" };
        let (context, Self { rank, tag, .. }) = (self.communicator().context(), self);
        let reason = Reason::of_message(call, Envelope { context, rank, tag, is_send: false });
        runtime().wait_until(reason, || {
            outcome = match self.look() {
                false if is_shared => self.ask_inner(),
                is_found => Ok(is_found),
            };
            outcome != Ok(false)
        });
        Some(outcome.err().unwrap_or(OPAL_SUCCESS))
    }
}

pub unsafe extern "C" fn iprobe(
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    is_found: *mut c_int,
    status: *mut Status,
) -> c_int {
    // SAFETY: Open MPI passes a writable flag as `is_found`.
    unsafe { Probe { rank, tag, comm, message: None, status }.test(is_found) }
}

pub unsafe extern "C" fn improbe(
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    is_found: *mut c_int,
    message: *mut *mut Message,
    status: *mut Status,
) -> c_int {
    // SAFETY: Open MPI passes writable outputs as `is_found` and `message`.
    unsafe {
        message.write(pml().tables.places.null_message);
        Probe { rank, tag, comm, message: Some(message), status }.test(is_found)
    }
}

pub unsafe extern "C" fn probe(
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    status: *mut Status,
) -> c_int {
    let own = Probe { rank, tag, comm, message: None, status }.wait();
    // SAFETY: the inner `pml_probe` gets the arguments that Open MPI passed, unchanged.
    own.unwrap_or_else(|| unsafe { inner!(pml.pml_probe(rank, tag, comm, status)) })
}

pub unsafe extern "C" fn mprobe(
    rank: c_int,
    tag: c_int,
    comm: *mut Comm,
    message: *mut *mut Message,
    status: *mut Status,
) -> c_int {
    let own = Probe { rank, tag, comm, message: Some(message), status }.wait();
    // SAFETY: the inner `pml_mprobe` gets the arguments that Open MPI passed, unchanged.
    own.unwrap_or_else(|| unsafe { inner!(pml.pml_mprobe(rank, tag, comm, message, status)) })
}

/// Takes the message out of the `MPI_Message` at `message`, and makes the call that receives it. `None` means that the
/// handle is the inner PML's.
///
/// # Safety
/// The arguments must be those of an `MPI_Mrecv` or `MPI_Imrecv`, and the call must not be used after that receive has
/// completed.
unsafe fn unwrap(
    buffer: *const c_void,
    count: usize,
    datatype: *mut Datatype,
    message: *mut *mut Message,
) -> Option<(Call, Matched<Found>)> {
    // SAFETY: the caller passes a live handle and a valid receive buffer. Routes never change, so a message from a rank
    // that this PML carries was wrapped by `Probe::search`, with a `Found` inside.
    unsafe {
        let (rank, comm) = ((**message).peer, (**message).comm);
        let call =
            Call::new(Kind::Receive, Arguments { buffer, count, datatype, rank, tag: 0, comm });
        pml()
            .is_shared(call.communicator.context(), call.rank)
            .map(|_| (call, message::unwrap(message)))
    }
}

pub unsafe extern "C" fn mrecv(
    buffer: *mut c_void,
    count: usize,
    datatype: *mut Datatype,
    message: *mut *mut Message,
    status: *mut Status,
) -> c_int {
    // SAFETY: Open MPI passes a live handle, a buffer that is valid during the call, and a null or writable status.
    unsafe {
        match unwrap(buffer, count, datatype, message) {
            Some((call, matched)) => {
                report(pml().receive_found(runtime(), &call, matched.message), status)
            }
            None => inner!(pml.pml_mrecv(buffer, count, datatype, message, status)),
        }
    }
}

pub unsafe extern "C" fn imrecv(
    buffer: *mut c_void,
    count: usize,
    datatype: *mut Datatype,
    message: *mut *mut Message,
    request: *mut *mut RawRequest,
) -> c_int {
    // SAFETY: Open MPI passes a live handle and a writable `request`, and MPI makes the program keep the buffer valid
    // until that request completes.
    unsafe {
        match unwrap(buffer, count, datatype, message) {
            Some((call, matched)) => {
                hand_out(Some(pml().start_receive_found(&call, matched.message)), request)
            }
            None => inner!(pml.pml_imrecv(buffer, count, datatype, message, request)),
        }
    }
}
