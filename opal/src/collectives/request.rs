//! The requests of rsamsh's non-blocking and persistent collectives, and of its partitioned transfers. Each starts with
//! an `ompi_request_t`, which Open MPI reads and writes from any thread, so its fields are reached through raw pointers
//! and never through a reference.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use opal_sys::*;

use crate::communicator::Communicator;
use crate::completion::{self, COMPLETED, PENDING, is_complete};
use crate::pml::call::Envelope;
use crate::requests::Awaited;

type Cancel = unsafe extern "C" fn(*mut ompi_request_t, c_int) -> c_int;

/// MPI does not let a collective or a partitioned transfer be cancelled.
extern "C" fn cancel(_: *mut ompi_request_t, _: c_int) -> c_int {
    RSAMSH_ERR_REQUEST
}

/// The one address of [`cancel`], by which these requests are told from others.
static CANCEL: Cancel = cancel;

/// Whether `raw` is a [`Request`].
///
/// # Safety
/// `raw` must be live.
#[inline(always)]
unsafe fn has_own_cancel(raw: *mut ompi_request_t) -> bool {
    // SAFETY: the caller keeps `raw` live, and only `Request::new` stores `CANCEL` in a request.
    unsafe { (*raw).req_cancel }.is_some_and(|cancel| ptr::fn_addr_eq(cancel, CANCEL))
}

const PARTITIONED: ompi_request_type_t = RSAMSH_REQUEST_PART as ompi_request_type_t;

#[repr(C)]
struct Head {
    base: ompi_request_t,
    /// MPI's bindings take every collective's request for an `ompi_coll_base_nbc_request_t`, and keep what they must
    /// release in the fields that follow the base. Those have grown from 40 bytes to over 100 between releases.
    of_bindings: [usize; 48],
    communicator: *mut ompi_communicator_t,
    /// The request's `req_type`, which a failure changes until the next start.
    kind: ompi_request_type_t,
    /// Only rsamsh's own polls can end the request.
    is_local: bool,
    /// That of a partitioned transfer.
    envelope: Envelope,
}

#[repr(C)]
struct Raw<T> {
    head: Head,
    job: T,
}

/// The place of a field of the request's head, reached through the raw pointer without making a reference.
macro_rules! field {
    ($request:expr, $($name:ident).+) => { (*$request.0.as_ptr().cast::<Head>()).$($name).+ };
}

/// The sole right to change a request, and to use the `T` in it. Its component holds it while the request is unused
/// or active, and the program while it is complete.
pub struct Request<T>(NonNull<Raw<T>>);

// SAFETY: a request belongs to no thread, and this is the only handle through which its job is reached.
unsafe impl<T: Send> Send for Request<T> {}

impl<T> Request<T> {
    pub fn new(job: T) -> Self {
        let request = Self(NonNull::from(Box::leak(Box::<Raw<T>>::new_uninit())).cast());
        // SAFETY: the new box is not shared yet, and all zeros is a valid value for each field of `Head`.
        unsafe {
            request.0.cast::<Head>().write_bytes(0, 1);
            (&raw mut (*request.0.as_ptr()).job).write(job);
            rsamsh_request_construct(request.as_ptr());
            field!(request, base.req_cancel) = Some(CANCEL);
            field!(request, kind) = OMPI_REQUEST_COLL;
        }
        request
    }

    /// Like [`Self::new`], for a partitioned transfer.
    pub fn partitioned(job: T) -> Self {
        let request = Self::new(job);
        // SAFETY: the new request is not shared yet.
        unsafe { field!(request, kind) = PARTITIONED };
        request
    }

    /// A copy of the job of `raw`, which may be active. `None` unless it comes from [`Self::partitioned`].
    ///
    /// # Safety
    /// `raw` must be live. Every partitioned request must have this `T`, and keep its job unchanged while it is open.
    #[inline(always)]
    pub unsafe fn partitioned_job(raw: *mut ompi_request_t) -> Option<T>
    where
        T: Copy,
    {
        // SAFETY: the caller keeps `raw` live, and only a request with `CANCEL` is read beyond its base.
        unsafe {
            (has_own_cancel(raw) && (*raw.cast::<Head>()).kind == PARTITIONED)
                .then(|| (*raw.cast::<Raw<T>>()).job)
        }
    }

    /// Takes back a request that the program starts or frees. `None` if it is still active.
    ///
    /// # Safety
    /// `raw` must come from [`Self::open`] for this `T`, and must not have been [closed](Self::close).
    pub unsafe fn reclaim(raw: *mut ompi_request_t) -> Option<Self> {
        // SAFETY: the caller passes a live request, and its component gave up its handle when it completed it.
        unsafe { is_complete(raw).then(|| Self(NonNull::new_unchecked(raw.cast()))) }
    }

    fn as_ptr(&self) -> *mut ompi_request_t {
        self.0.as_ptr().cast()
    }

    pub fn job(&mut self) -> &mut T {
        // SAFETY: `new` wrote the job, which Open MPI never touches, and this is the only handle on it.
        unsafe { &mut (*self.0.as_ptr()).job }
    }

    pub fn is_persistent(&self) -> bool {
        // SAFETY: the request is live, and only `open` writes this field.
        unsafe { field!(self, base.req_persistent) }
    }

    /// Makes an unused request an inactive one on `communicator`, which the caller must keep alive until it is closed.
    /// With `start` it is persistent. Returns the program's handle.
    pub fn open(
        &mut self,
        communicator: Communicator,
        start: ompi_request_start_fn_t,
        free: ompi_request_free_fn_t,
    ) -> *mut ompi_request_t {
        // SAFETY: the request is unused, so Open MPI has no pointer to it.
        unsafe {
            field!(self, base.req_type) = field!(self, kind);
            (field!(self, base.req_start), field!(self, base.req_free)) = (start, free);
            field!(self, base.req_persistent) = start.is_some();
            field!(self, base.req_state) = OMPI_REQUEST_INACTIVE;
            field!(self, base.req_status.MPI_ERROR) = OPAL_SUCCESS;
            field!(self, base.req_complete) = COMPLETED;
            field!(self, communicator) = communicator.as_ptr();
            // The bindings of the `w` calls retain a type for each rank of this communicator, and lose some of those
            // references. Given one without ranks they retain none, and the coll keeps the types alive itself.
            field!(self, base.req_mpi_object).comm = rsamsh_null_communicator();
        }
        self.as_ptr()
    }

    /// Says that the request needs no transport but rsamsh's, so that a wait need not poll the others as often.
    pub fn set_local(&mut self, is_local: bool) {
        // SAFETY: the request is live, and only its waiter reads this field, after the handle has been returned.
        unsafe { field!(self, is_local) = is_local };
    }

    /// Records what a partitioned transfer names, for the report on a hang.
    pub fn set_envelope(&mut self, envelope: Envelope) {
        // SAFETY: the request is live, and only its waiter reads this field, after the handle has been returned.
        unsafe { field!(self, envelope) = envelope };
    }

    pub fn activate(&mut self) {
        // SAFETY: the request is inactive, so no thread waits for it.
        unsafe {
            field!(self, base.req_type) = field!(self, kind);
            field!(self, base.req_state) = OMPI_REQUEST_ACTIVE;
            field!(self, base.req_complete) = PENDING;
        }
    }

    /// Sets what the program will find in the status of an active request, but for the error.
    pub fn set_status(&mut self, source: c_int, tag: c_int, len: usize) {
        // SAFETY: the request is live, and no waiter reads the status before the request is complete.
        unsafe {
            (field!(self, base.req_status.MPI_SOURCE), field!(self, base.req_status.MPI_TAG)) =
                (source, tag);
            field!(self, base.req_status._ucount) = len;
        }
    }

    /// Hands an active request to the program, with the MPI error code `error`. That may run a callback of the
    /// bindings, so the caller must hold no lock.
    pub fn complete(self, error: c_int) {
        let request = std::mem::ManuallyDrop::new(self);
        // SAFETY: the request is live until its waiter sees it complete, which is the last access here.
        unsafe {
            field!(request, base.req_status.MPI_ERROR) = error;
            if error != OPAL_SUCCESS {
                // Open MPI looks here for the error handler, but 4.1 does so only in a request of the PML.
                field!(request, base.req_type) = OMPI_REQUEST_PML;
                field!(request, base.req_mpi_object).comm = field!(request, communicator);
            }
            completion::complete(request.as_ptr());
        }
    }

    /// Makes the request that the program has freed unused again, and sets the program's handle to `MPI_REQUEST_NULL`.
    ///
    /// # Safety
    /// `handle` must be writable.
    pub unsafe fn close(&mut self, handle: *mut *mut ompi_request_t) {
        // SAFETY: the program has given the request up, so nothing else uses it, and the caller passes its handle.
        unsafe {
            // A binding sets its callback too late if another thread has completed the request meanwhile.
            if let Some(release) = ptr::replace(&raw mut field!(self, base.req_complete_cb), None) {
                release(self.as_ptr());
            }
            rsamsh_request_invalidate(self.as_ptr());
            handle.write(rsamsh_libmpi().null_request);
        }
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box and wrote its job, and a component drops only requests that are unused.
        unsafe {
            (&raw mut (*self.0.as_ptr()).job).drop_in_place();
            drop(Box::from_raw(self.0.as_ptr().cast::<MaybeUninit<Raw<T>>>()));
        }
    }
}

/// A view of an active [`Request`], for whoever waits for it.
#[derive(Clone, Copy)]
pub struct Underway<'a>(NonNull<Head>, PhantomData<&'a ()>);

impl Underway<'_> {
    /// `None` if `raw` is complete, belongs to another component, or is not [local](Request::set_local).
    ///
    /// # Safety
    /// `raw` must be live while the result is used.
    #[inline(always)]
    pub unsafe fn of(raw: *mut ompi_request_t) -> Option<Self> {
        // SAFETY: the caller keeps `raw` live, and only a request with `CANCEL` is read beyond its base.
        unsafe {
            (has_own_cancel(raw) && (*raw.cast::<Head>()).is_local && !is_complete(raw))
                .then(|| Self(NonNull::new_unchecked(raw.cast()), PhantomData))
        }
    }

    pub fn is_complete(self) -> bool {
        // SAFETY: the caller of `of` keeps the request live.
        unsafe { is_complete(self.0.as_ptr().cast()) }
    }
}

/// What `raw` waits for, if it is a [`Request`].
///
/// # Safety
/// `raw` must be live and active.
pub(crate) unsafe fn awaited_by(raw: *mut ompi_request_t) -> Option<Awaited> {
    // SAFETY: the caller keeps `raw` live, and so its communicator. Only a request with `CANCEL` is read beyond its base.
    unsafe {
        let head = has_own_cancel(raw).then_some(raw.cast::<Head>())?;
        Some(match (*head).kind {
            PARTITIONED => Awaited::Message((*head).envelope),
            _ => Awaited::Collective(Communicator::from_raw((*head).communicator)),
        })
    }
}
