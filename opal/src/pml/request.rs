//! Requests. Open MPI reads and writes their first part from any thread, so no reference covers one.
//!
//! Their owner must keep any two threads from completing, freeing or starting requests at the same time.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use opal_sys::*;

use super::call::{Call, References};
use crate::progress::uses_threads;

/// How an operation ended.
pub type Status = ompi_status_public_t;

const CLEAN: Status = Status { MPI_SOURCE: 0, MPI_TAG: 0, MPI_ERROR: 0, _cancelled: 0, _ucount: 0 };
const PENDING: *mut std::ffi::c_void = ptr::null_mut();
const COMPLETED: *mut std::ffi::c_void = ptr::without_provenance_mut(1);

static HAS_PERSISTENT_FAILED: AtomicBool = AtomicBool::new(false);

/// Whether any persistent request ever has.
pub fn has_persistent_failed() -> bool {
    HAS_PERSISTENT_FAILED.load(Relaxed)
}

/// That of a message of `len` bytes which is received into `room`.
pub fn status(source: i32, tag: i32, len: usize, capacity: usize) -> Status {
    let error = if len > capacity { RSAMSH_ERR_TRUNCATE } else { 0 };
    Status {
        MPI_SOURCE: source,
        MPI_TAG: tag,
        MPI_ERROR: error,
        _ucount: len.min(capacity),
        ..CLEAN
    }
}

/// Gives a status to a call that has just one, and so does not change its error. Returns that error.
///
/// # Safety
/// `place` must be null or writable.
#[inline(always)]
pub unsafe fn report(status: Status, place: *mut Status) -> c_int {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            ((*place).MPI_SOURCE, (*place).MPI_TAG) = (status.MPI_SOURCE, status.MPI_TAG);
            ((*place)._ucount, (*place)._cancelled) = (status._ucount, status._cancelled);
        }
    }
    status.MPI_ERROR
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Active,
    /// The program has freed it while it was active.
    Abandoned,
    Done,
}

#[repr(C)]
struct Raw {
    base: ompi_request_t,
    phase: Phase,
    /// The next call to free it comes from Open MPI's error handling, and is to be ignored.
    ignores_free: bool,
    key: usize,
    /// The context id, the rank and the tag that its call named.
    envelope: (u16, i32, i32),
    references: References,
    /// What a persistent one starts.
    call: MaybeUninit<Call>,
}

/// A request of ours, whose memory is not used for another during `'a`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request<'a>(NonNull<Raw>, PhantomData<&'a ()>);

/// What the program gets for a request. It may outlive that, so nothing can be done with it here.
pub struct RequestHandle(pub *mut ompi_request_t);

/// The right and the duty to complete an active request, which lives at least until then.
pub struct Pending(Request<'static>);

/// One that has ended and calls for more than setting a flag, which must wait until no gate is held.
pub struct Ended(Request<'static>);

/// The memory of a request that is not in use.
pub struct Spare(NonNull<Raw>);

// SAFETY: Open MPI lets any thread complete and free a request.
unsafe impl Send for Request<'_> {}
// SAFETY: as above.
unsafe impl Send for Spare {}

/// A field of the request.
macro_rules! field {
    ($request:expr, $($name:ident).+) => { (*$request.0.as_ptr()).$($name).+ };
}

impl Spare {
    /// The functions must accept any request that is made of it.
    pub fn new(
        start: ompi_request_start_fn_t,
        cancel: ompi_request_cancel_fn_t,
        free: ompi_request_free_fn_t,
    ) -> Self {
        let spare = Self(NonNull::from(Box::leak(Box::<Raw>::new_uninit())).cast());
        // SAFETY: the memory is ours, and zeros are valid for each field.
        unsafe {
            spare.0.write_bytes(0, 1);
            rsamsh_request_construct(spare.0.as_ptr().cast());
            field!(spare, base.req_type) = OMPI_REQUEST_PML;
            field!(spare, base.req_start) = start;
            field!(spare, base.req_cancel) = cancel;
            field!(spare, base.req_free) = free;
        }
        spare
    }

    #[inline(always)]
    fn prepare(self, call: &Call) -> Request<'static> {
        let request = Request(std::mem::ManuallyDrop::new(self).0, PhantomData);
        // SAFETY: nobody else knows of it.
        unsafe {
            field!(request, base.req_persistent) = false;
            field!(request, envelope) = (call.communicator.context(), call.rank, call.tag);
            field!(request, base.req_complete_cb) = None;
            field!(request, base.req_complete_cb_data) = ptr::null_mut();
            field!(request, base.req_mpi_object).comm = call.communicator.as_ptr();
            (&raw mut field!(request, references)).write(call.retain());
        }
        request
    }

    /// An active request for `call`.
    #[inline(always)]
    pub fn activate(self, call: &Call) -> Pending {
        self.prepare(call).activate(call.tag)
    }

    /// An inactive persistent request for `call`.
    pub fn persist(self, call: &Call) -> RequestHandle {
        let request = self.prepare(call);
        // SAFETY: nobody else knows of it.
        unsafe {
            field!(request, base.req_persistent) = true;
            field!(request, call) = MaybeUninit::new(*call);
            field!(request, base.req_status) = CLEAN;
            field!(request, base.req_state) = OMPI_REQUEST_INACTIVE;
            field!(request, base.req_complete) = COMPLETED;
            (field!(request, phase), field!(request, ignores_free)) = (Phase::Done, false);
        }
        RequestHandle(request.as_ptr())
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: `new` made it of a box, and it holds nothing.
        drop(unsafe { Box::from_raw(self.0.as_ptr().cast::<MaybeUninit<Raw>>()) });
    }
}

impl Request<'_> {
    /// # Safety
    /// `raw` must have been made of a [`Spare`], and the result must not be used once it is both freed and complete.
    pub unsafe fn from_raw(raw: *mut ompi_request_t) -> Self {
        // SAFETY: a spare is not null.
        Self(unsafe { NonNull::new_unchecked(raw.cast()) }, PhantomData)
    }

    pub fn as_ptr(self) -> *mut ompi_request_t {
        self.0.as_ptr().cast()
    }

    /// osc/pt2pt reads the tag in the status of a send.
    #[inline(always)]
    fn activate(self, tag: i32) -> Pending {
        // SAFETY: it is live, and nobody waits for it.
        unsafe {
            field!(self, base.req_status) = Status { MPI_TAG: tag, ..CLEAN };
            field!(self, base.req_state) = OMPI_REQUEST_ACTIVE;
            field!(self, base.req_complete) = PENDING;
            (field!(self, phase), field!(self, ignores_free)) = (Phase::Active, false);
        }
        Pending(Request(self.0, PhantomData))
    }

    /// Activates a persistent request that is not active, and returns what it is to do. It keeps its callback.
    pub fn restart(self) -> Option<(Call, Pending)> {
        // SAFETY: it is live, and a persistent one has its call.
        unsafe {
            (self.is_persistent() && field!(self, phase) == Phase::Done)
                .then(|| field!(self, call).assume_init())
                .map(|call| (call, self.activate(call.tag)))
        }
    }

    pub fn is_persistent(self) -> bool {
        // SAFETY: it is live.
        unsafe { field!(self, base.req_persistent) }
    }

    pub fn is_complete(self) -> bool {
        // SAFETY: it is live, and with threads Open MPI changes this word atomically.
        unsafe { AtomicPtr::from_ptr(&raw mut field!(self, base.req_complete)) }.load(Acquire)
            == COMPLETED
    }

    /// That of a complete request.
    pub fn status(self) -> Status {
        // SAFETY: it is live.
        unsafe { field!(self, base.req_status) }
    }

    /// Waits in Open MPI's way, by which one thread runs progress and the others sleep.
    fn wait(self) {
        // SAFETY: it is live.
        unsafe { rsamsh_request_wait(self.as_ptr()) };
    }

    /// Makes a complete persistent request inactive, and returns whether it was active.
    pub fn deactivate(self) -> bool {
        // SAFETY: it is live.
        unsafe {
            ptr::replace(&raw mut field!(self, base.req_state), OMPI_REQUEST_INACTIVE)
                == OMPI_REQUEST_ACTIVE
        }
    }

    /// The context id, the rank and the tag that its call named.
    pub fn envelope(self) -> (u16, i32, i32) {
        // SAFETY: the request is live during its lifetime, and `prepare` or `block` has set the field.
        unsafe { field!(self, envelope) }
    }

    /// Notes where its owner keeps it.
    pub fn set_key(self, key: usize) {
        // SAFETY: it is live.
        unsafe { field!(self, key) = key };
    }

    /// What was last noted.
    pub fn key(self) -> usize {
        // SAFETY: it is live.
        unsafe { field!(self, key) }
    }

    /// The error of one of the program's persistent requests, if it has one, and whether a wait or a test has
    /// taken that request.
    pub fn persistent_error(self) -> Option<(c_int, bool)> {
        // SAFETY: it is live, and a persistent one has its call.
        unsafe {
            // Lower tags are those of Open MPI's own, which do not go through its error handling.
            let is_programs =
                self.is_persistent() && field!(self, call).assume_init().tag >= RSAMSH_ANY_TAG;
            (is_programs && self.is_complete() && self.status().MPI_ERROR != 0).then(|| {
                (self.status().MPI_ERROR, field!(self, base.req_state) == OMPI_REQUEST_INACTIVE)
            })
        }
    }

    /// Has [`Self::take_ignore_free`] hold once.
    pub fn ignore_next_free(self) {
        // SAFETY: it is live.
        unsafe { field!(self, ignores_free) = true };
    }

    /// Whether a call to free it is to be ignored. Its error has then been reported, if it is inactive.
    #[inline(always)]
    pub fn take_ignore_free(self) -> bool {
        // SAFETY: it is live.
        unsafe {
            let ignores_free = ptr::replace(&raw mut field!(self, ignores_free), false);
            if ignores_free && field!(self, base.req_state) == OMPI_REQUEST_INACTIVE {
                field!(self, base.req_status.MPI_ERROR) = 0;
            }
            ignores_free
        }
    }

    /// Frees it, or has that follow its end.
    ///
    /// # Safety
    /// Open MPI must be freeing it.
    #[inline(always)]
    pub unsafe fn free(self) -> Option<(Spare, References)> {
        // SAFETY: it is live.
        if unsafe { ptr::replace(&raw mut field!(self, phase), Phase::Abandoned) } == Phase::Done {
            Some(self.retire())
        } else {
            None
        }
    }

    #[inline(always)]
    fn retire(self) -> (Spare, References) {
        // SAFETY: nobody uses it any more.
        unsafe {
            field!(self, base.req_state) = OMPI_REQUEST_INVALID;
            if field!(self, base.req_f_to_c_index) != RSAMSH_UNDEFINED {
                rsamsh_request_invalidate(self.as_ptr());
            }
            (Spare(self.0), ptr::replace(&raw mut field!(self, references), References::NONE))
        }
    }
}

impl Pending {
    /// # Safety
    /// `request` must be active, and no other `Pending` for it may be used again.
    pub(super) unsafe fn new(request: Request<'static>) -> Self {
        Self(request)
    }

    pub fn request(&self) -> Request<'_> {
        self.0
    }

    pub fn handle(&self) -> RequestHandle {
        RequestHandle(self.0.as_ptr())
    }

    #[inline(always)]
    pub fn set_status(&mut self, status: Status) {
        // SAFETY: it is live, and nobody reads this before it completes.
        unsafe { field!(self.0, base.req_status) = status };
        if status.MPI_ERROR != 0 && self.0.is_persistent() {
            HAS_PERSISTENT_FAILED.store(true, Relaxed);
        }
    }

    pub fn set_cancelled(&mut self) {
        self.set_status(Status { _cancelled: 1, ..CLEAN });
    }

    /// Completes it, unless that would call back into the PML.
    #[inline(always)]
    pub fn complete(self) -> Option<Ended> {
        let request = self.0;
        // SAFETY: it is live until its waiter sees it complete, which is the last thing done here.
        unsafe {
            let callback = field!(request, base.req_complete_cb);
            if field!(request, phase) == Phase::Abandoned || callback.is_some() {
                return Some(Ended(request));
            }
            field!(request, phase) = Phase::Done;
            if !uses_threads().load(Relaxed) && field!(request, base.req_complete) == PENDING {
                field!(request, base.req_complete) = COMPLETED;
            } else {
                rsamsh_request_complete(request.as_ptr());
            }
        }
        None
    }
}

impl Ended {
    /// Frees it if the program has. Or else returns what completes it and runs its callback.
    pub fn resolve(self) -> Result<(Spare, References), impl FnOnce()> {
        let request = self.0;
        // SAFETY: it is live.
        match unsafe { ptr::replace(&raw mut field!(request, phase), Phase::Done) } {
            Phase::Abandoned => Ok(request.retire()),
            // SAFETY: the owner of a callback does not free its request before that has run.
            _ => Err(move || unsafe { rsamsh_request_complete(request.as_ptr()) }),
        }
    }
}

/// Runs a blocking operation, which needs only a few words on the stack. It ends once the `Pending` that `run` is given
/// has completed the request, so neither can point into a frame that has gone.
#[inline(always)]
pub fn block(call: &Call, run: impl FnOnce(Pending, Request<'_>)) -> Status {
    let mut raw = MaybeUninit::<Raw>::uninit();
    let request = Request(NonNull::from(&mut raw).cast(), PhantomData);
    // SAFETY: with those that `activate` sets, these are all the fields that completing and waiting read.
    unsafe {
        field!(request, base.req_complete_cb) = None;
        field!(request, base.req_persistent) = false;
        field!(request, envelope) = (call.communicator.context(), call.rank, call.tag);
        field!(request, key) = usize::MAX;
    }
    run(request.activate(0), request);
    while !request.is_complete() {
        request.wait();
    }
    request.status()
}
