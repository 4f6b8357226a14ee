//! The requests of rsamsh's PML. Each starts with an `ompi_request_t`, which Open MPI reads and writes from any thread,
//! so its fields are reached through raw pointers and never through a reference.
//!
//! The types follow a request's life: [`Spare`] while unused, [`Pending`] while active, and [`Ended`] if its completion
//! has to be put off. The PML's lock must keep two threads from completing, freeing or starting requests at the same
//! time.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use opal_sys::*;
use profile::Account;

use super::call::{Call, Envelope, References, is_internal};
use crate::completion::{self, COMPLETED, PENDING, is_complete};

/// An `MPI_Status`.
pub type Status = ompi_status_public_t;

const CLEAN: Status = Status { MPI_SOURCE: 0, MPI_TAG: 0, MPI_ERROR: 0, _cancelled: 0, _ucount: 0 };

static HAS_PERSISTENT_FAILED: AtomicBool = AtomicBool::new(false);

/// The address of the `req_free` of these requests, by which they are told from others.
static FREE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Whether any persistent request has ever failed. Until one has, waits and tests need not look for such failures.
pub fn has_persistent_failed() -> bool {
    HAS_PERSISTENT_FAILED.load(Relaxed)
}

/// The status of a message of `len` bytes that is received into a buffer of `capacity` bytes, with `MPI_ERR_TRUNCATE`
/// if it does not fit.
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

/// Copies `status` to `place` and returns its error code. `MPI_ERROR` is not copied, since MPI forbids a call with a
/// single status to change that field.
///
/// # Safety
/// `place` must be null or writable.
#[inline(always)]
pub unsafe fn report(status: Status, place: *mut Status) -> c_int {
    if !place.is_null() {
        // SAFETY: `place` is not null, so the caller guarantees that it is writable.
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
    /// The program has freed the request while it was active, so it is recycled as soon as it ends.
    Abandoned,
    Done,
}

/// The memory of a request. `base` comes first, so that a pointer to this is a pointer to an `ompi_request_t`.
#[repr(C)]
struct Raw {
    base: ompi_request_t,
    phase: Phase,
    /// The next call to free the request comes from Open MPI's error handling, and must be ignored.
    ignores_free: bool,
    /// The request's index in the PML's posted queue or table of sends, by which a cancel finds it.
    key: usize,
    envelope: Envelope,
    /// Where the profile counts the bytes of a receive.
    account: Account,
    references: References,
    /// The call that `MPI_Start` repeats. Only a persistent request has it set.
    call: MaybeUninit<Call>,
}

/// A request of rsamsh's PML. Its memory stays allocated, and is not reused for another request, during `'a`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request<'a>(NonNull<Raw>, PhantomData<&'a ()>);

/// The `MPI_Request` that the program gets. It has no methods, since the request may be freed while this exists.
pub struct RequestHandle(pub *mut ompi_request_t);

/// The sole right to complete an active request. An active request is never recycled, so it is live while this exists.
pub struct Pending(Request<'static>);

/// A finished request that must still be freed or have its callback run. Either may call back into the PML, so it has
/// to wait until no lock is held.
pub struct Ended(Request<'static>);

/// The memory of a request that is not in use.
pub struct Spare(NonNull<Raw>);

// SAFETY: a request belongs to no thread, since Open MPI lets any thread complete, wait for and free it.
unsafe impl Send for Request<'_> {}
// SAFETY: a `Spare` is the only owner of its heap memory, which nothing else points to.
unsafe impl Send for Spare {}

/// The place of a field of the request, reached through the raw pointer without making a reference.
macro_rules! field {
    ($request:expr, $($name:ident).+) => { (*$request.0.as_ptr()).$($name).+ };
}

impl Spare {
    /// Allocates a request. Open MPI will call `start`, `cancel` and `free` on every request that is made of it.
    /// Every call must pass the same `free`, which no other requests may have.
    pub fn new(
        start: ompi_request_start_fn_t,
        cancel: ompi_request_cancel_fn_t,
        free: ompi_request_free_fn_t,
    ) -> Self {
        FREE.store(free.map_or(usize::MAX, |free| free as usize), Relaxed);
        let spare = Self(NonNull::from(Box::leak(Box::<Raw>::new_uninit())).cast());
        // SAFETY: the new box is not shared yet, and all zeros is a valid value for each field of `Raw`.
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

    /// Fills in the fields that depend on `call`, and retains its communicator and datatype.
    #[inline(always)]
    fn prepare(self, call: &Call) -> Request<'static> {
        let request = Request(std::mem::ManuallyDrop::new(self).0, PhantomData);
        // SAFETY: the `Spare` was the only owner of the memory, and its `references` are null, so nothing leaks.
        unsafe {
            field!(request, base.req_persistent) = false;
            field!(request, envelope) = call.envelope();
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
        // SAFETY: the request has just been made of a `Spare`, and Open MPI has not been given it yet.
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
        // SAFETY: `new` leaked this box, the `Spare` is its only owner, and an unused request holds no references.
        drop(unsafe { Box::from_raw(self.0.as_ptr().cast::<MaybeUninit<Raw>>()) });
    }
}

impl Request<'_> {
    /// # Safety
    /// `raw` must have been made of a [`Spare`], and the result must not be used once the request is both freed and
    /// complete.
    pub unsafe fn from_raw(raw: *mut ompi_request_t) -> Self {
        // SAFETY: the caller passes a pointer that came from a `Spare`, which is never null.
        Self(unsafe { NonNull::new_unchecked(raw.cast()) }, PhantomData)
    }

    /// `raw` as a request of rsamsh's PML, or `None` if it is null or belongs to another component.
    ///
    /// # Safety
    /// `raw` must be null or a live request, which is not freed while the result is in use.
    #[inline(always)]
    pub unsafe fn of(raw: *mut ompi_request_t) -> Option<Self> {
        // SAFETY: the caller keeps a non-null `raw` live, and only a request that was made of a `Spare` has `FREE`.
        unsafe {
            let is_own = !raw.is_null()
                && (*raw).req_free.map_or(0, |free| free as usize) == FREE.load(Relaxed);
            is_own.then(|| Self::from_raw(raw))
        }
    }

    pub fn as_ptr(self) -> *mut ompi_request_t {
        self.0.as_ptr().cast()
    }

    /// Makes the request active. Its status gets `tag` even for a send, since osc/pt2pt reads the tag there.
    #[inline(always)]
    fn activate(self, tag: i32) -> Pending {
        // SAFETY: every caller passes a request that is new or inactive, so no thread waits for it or completes it.
        unsafe {
            field!(self, base.req_status) = Status { MPI_TAG: tag, ..CLEAN };
            field!(self, base.req_state) = OMPI_REQUEST_ACTIVE;
            field!(self, base.req_complete) = PENDING;
            field!(self, account) = Account::take();
            (field!(self, phase), field!(self, ignores_free)) = (Phase::Active, false);
        }
        Pending(Request(self.0, PhantomData))
    }

    /// Activates a persistent request for `MPI_Start`, and returns the call to repeat. `None` if the request is not
    /// persistent, or is still active. Its completion callback is kept.
    pub fn restart(self) -> Option<(Call, Pending)> {
        // SAFETY: the lifetime of `self` keeps the request live, and `persist` has set `call` in every persistent
        // request.
        unsafe {
            (self.is_persistent() && field!(self, phase) == Phase::Done)
                .then(|| field!(self, call).assume_init())
                .map(|call| (call, self.activate(call.tag)))
        }
    }

    pub fn is_persistent(self) -> bool {
        // SAFETY: the lifetime of `self` keeps the request live, and this field is set before the request is shared.
        unsafe { field!(self, base.req_persistent) }
    }

    pub fn is_complete(self) -> bool {
        // SAFETY: the lifetime of `self` keeps the request live.
        unsafe { is_complete(self.as_ptr()) }
    }

    /// The status, which is final only once [`Self::is_complete`] holds.
    pub fn status(self) -> Status {
        // SAFETY: the lifetime of `self` keeps the request live, and no other thread writes a final status.
        unsafe { field!(self, base.req_status) }
    }

    /// Waits for completion in Open MPI's own way, in which one thread runs progress and the others sleep.
    fn wait(self) {
        // SAFETY: the lifetime of `self` keeps the request live until the wait returns.
        unsafe { rsamsh_request_wait(self.as_ptr()) };
    }

    /// Whether the request has been started, and no wait or test has reported its end.
    pub fn is_active(self) -> bool {
        // SAFETY: the lifetime of `self` keeps the request live, and only the thread that waits for it writes this.
        unsafe { field!(self, base.req_state) == OMPI_REQUEST_ACTIVE }
    }

    /// Makes a complete persistent request inactive, and returns whether it was active.
    pub fn deactivate(self) -> bool {
        // SAFETY: the lifetime of `self` keeps the request live, and MPI lets only one thread wait for a request.
        unsafe {
            ptr::replace(&raw mut field!(self, base.req_state), OMPI_REQUEST_INACTIVE)
                == OMPI_REQUEST_ACTIVE
        }
    }

    /// That of the request's call.
    pub fn envelope(self) -> Envelope {
        // SAFETY: the request is live during its lifetime, and `prepare` or `block` has set the field.
        unsafe { field!(self, envelope) }
    }

    /// Records the request's index in the PML's posted queue or table of sends, so that a cancel needs no search.
    pub fn set_key(self, key: usize) {
        // SAFETY: the lifetime of `self` keeps the request live, and `key` is used only under the PML's lock.
        unsafe { field!(self, key) = key };
    }

    /// The index that [`Self::set_key`] last recorded. It is stale once the request has left that place.
    pub fn key(self) -> usize {
        // SAFETY: the lifetime of `self` keeps the request live, and `key` is used only under the PML's lock.
        unsafe { field!(self, key) }
    }

    /// For a persistent request of the program's that has failed: its error code, and whether a wait or a test has
    /// already made it inactive.
    pub fn persistent_error(self) -> Option<(c_int, bool)> {
        // SAFETY: the lifetime of `self` keeps the request live, and `call` is read only if it is persistent, in which
        // case `persist` has set it.
        unsafe {
            // Tags below `MPI_ANY_TAG` belong to Open MPI's collectives, whose requests skip its error handling.
            let is_programs =
                self.is_persistent() && field!(self, call).assume_init().tag >= RSAMSH_ANY_TAG;
            (is_programs && self.is_complete() && self.status().MPI_ERROR != 0).then(|| {
                (self.status().MPI_ERROR, field!(self, base.req_state) == OMPI_REQUEST_INACTIVE)
            })
        }
    }

    /// Makes the next call to free this request do nothing. Open MPI's error handling frees a failed request even if it
    /// is persistent, though the program may start it again.
    pub fn ignore_next_free(self) {
        // SAFETY: the lifetime of `self` keeps the request live, and only the thread that waits for it uses this flag.
        unsafe { field!(self, ignores_free) = true };
    }

    /// Clears the flag of [`Self::ignore_next_free`], and returns whether it was set. If so, an inactive request also
    /// loses its error, which has just been reported.
    #[inline(always)]
    pub fn take_ignore_free(self) -> bool {
        // SAFETY: the lifetime of `self` keeps the request live, and only the thread that frees it uses this flag.
        unsafe {
            let ignores_free = ptr::replace(&raw mut field!(self, ignores_free), false);
            if ignores_free && field!(self, base.req_state) == OMPI_REQUEST_INACTIVE {
                field!(self, base.req_status.MPI_ERROR) = 0;
            }
            ignores_free
        }
    }

    /// Frees a complete request, and returns its memory and references. An active request gives `None`, and is freed
    /// when it ends.
    ///
    /// # Safety
    /// The program or Open MPI must be giving up the request, and no copy of `self` may be used afterwards.
    #[inline(always)]
    pub unsafe fn free(self) -> Option<(Spare, References)> {
        // SAFETY: the request is live until this call retires it, and the PML's lock keeps completions away from
        // `phase`.
        if unsafe { ptr::replace(&raw mut field!(self, phase), Phase::Abandoned) } == Phase::Done {
            Some(self.retire())
        } else {
            None
        }
    }

    /// Turns a request that is both freed and finished back into a [`Spare`], and releases its Fortran handle.
    #[inline(always)]
    fn retire(self) -> (Spare, References) {
        // SAFETY: both callers have seen the request both freed and finished, so nothing else uses it.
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
    pub fn request(&self) -> Request<'_> {
        self.0
    }

    pub fn handle(&self) -> RequestHandle {
        RequestHandle(self.0.as_ptr())
    }

    /// Sets the status that the program will see once the request completes.
    #[inline(always)]
    pub fn set_status(&mut self, status: Status) {
        // SAFETY: a `Pending` keeps its request live, and no waiter reads the status before the request completes.
        unsafe {
            field!(self.0, base.req_status) = status;
            field!(self.0, account).add(status._ucount);
        }
        if status.MPI_ERROR != 0 && self.0.is_persistent() {
            HAS_PERSISTENT_FAILED.store(true, Relaxed);
        }
    }

    pub fn set_cancelled(&mut self) {
        self.set_status(Status { _cancelled: 1, ..CLEAN });
    }

    /// Completes the request. If it has a callback or has been freed, completing it could call back into the PML, so it
    /// is returned as [`Ended`] instead.
    #[inline(always)]
    pub fn complete(self) -> Option<Ended> {
        let request = self.0;
        // SAFETY: the request is live until its waiter sees it complete, and marking it complete is the last access
        // here.
        unsafe {
            let callback = field!(request, base.req_complete_cb);
            if field!(request, phase) == Phase::Abandoned || callback.is_some() {
                return Some(Ended(request));
            }
            field!(request, phase) = Phase::Done;
            completion::complete(request.as_ptr());
        }
        None
    }

    /// The deputy's [`Self::complete`], which it can do only for an internal message. Any other request comes back.
    pub fn complete_if_internal(self) -> Result<(), Self> {
        let request = self.0;
        // SAFETY: the request is live, and freeing it takes the PML's lock, which the caller holds. An internal message
        // is only polled or waited for by itself.
        unsafe {
            let is_done = is_internal(request.envelope().tag)
                && field!(request, phase) == Phase::Active
                && { field!(request, base.req_complete_cb) }.is_none()
                && completion::try_complete(request.as_ptr());
            is_done.then(|| field!(request, phase) = Phase::Done).ok_or(self)
        }
    }
}

impl Ended {
    /// If the program has freed the request, returns its memory and references. Otherwise the `Err` is a closure that
    /// completes the request and runs its callback, to be called with no lock held.
    pub fn resolve(self) -> Result<(Spare, References), impl FnOnce()> {
        let request = self.0;
        // SAFETY: a request is retired only in phase `Done` or here, so an `Ended` one is still live.
        match unsafe { ptr::replace(&raw mut field!(request, phase), Phase::Done) } {
            Phase::Abandoned => Ok(request.retire()),
            // SAFETY: the request has a callback, and whoever set that does not free the request before it has run.
            _ => Err(move || unsafe { rsamsh_request_complete(request.as_ptr()) }),
        }
    }
}

/// Runs a blocking send or receive with a request on the stack, which saves allocating one, and returns its status. It
/// returns only after the `Pending` given to `run` has completed the request, so that cannot outlive this frame.
#[inline(always)]
pub fn block(call: &Call, run: impl FnOnce(Pending, Request<'_>)) -> Status {
    let mut raw = MaybeUninit::<Raw>::uninit();
    let request = Request(NonNull::from(&mut raw).cast(), PhantomData);
    // SAFETY: `raw` is local and not shared yet. These fields and those that `activate` sets are all that completing
    // and waiting read.
    unsafe {
        field!(request, base.req_complete_cb) = None;
        field!(request, base.req_persistent) = false;
        field!(request, envelope) = call.envelope();
        field!(request, key) = usize::MAX;
    }
    run(request.activate(0), request);
    while !request.is_complete() {
        request.wait();
    }
    request.status()
}
