//! The arguments of a send or a receive, and the references that keep its communicator and datatype live.

use std::ffi::c_void;
use std::ptr;

use opal_sys::*;
use shm::Source;

use crate::communicator::Communicator;
use crate::datatype::{self, Packer, Unpacker};

pub const ANY_SOURCE: i32 = RSAMSH_ANY_SOURCE;
pub const ANY_TAG: i32 = RSAMSH_ANY_TAG;

/// Whether `tag` is one of those that rsamsh's other components use for their own messages. Open MPI's non-blocking
/// collectives get to these tags too, after a million calls, and also poll each request and retain what they use.
#[inline(always)]
pub(super) fn is_internal(tag: i32) -> bool {
    tag <= RSAMSH_FIRST_TAG
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A send that may complete as soon as its buffer can be reused. `MPI_Rsend` is treated as this too.
    Standard,
    Synchronous,
    Buffered,
    Receive,
}

impl Kind {
    pub fn of_send(mode: mca_pml_base_send_mode_t) -> Self {
        match mode {
            MCA_PML_BASE_SEND_SYNCHRONOUS => Self::Synchronous,
            MCA_PML_BASE_SEND_BUFFERED => Self::Buffered,
            _ => Self::Standard,
        }
    }
}

/// What a send, a receive or a probe names: the context id of its communicator, a rank, a tag, and which way it goes.
pub type Envelope = rsamsh_envelope;

/// The arguments that every send and receive of Open MPI's PML interface has.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub buffer: *const c_void,
    pub count: usize,
    pub datatype: *mut ompi_datatype_t,
    pub rank: i32,
    pub tag: i32,
    pub comm: *mut ompi_communicator_t,
}

/// A send or a receive whose [`Arguments`] are known to be valid until it completes.
#[derive(Clone, Copy)]
pub struct Call {
    pub(super) buffer: *mut c_void,
    pub(super) count: usize,
    pub(super) datatype: *mut ompi_datatype_t,
    pub(super) kind: Kind,
    pub communicator: Communicator,
    /// The destination or the source.
    pub rank: i32,
    pub tag: i32,
}

// SAFETY: a call belongs to no thread, since MPI lets any thread move an operation on.
unsafe impl Send for Call {}

impl Call {
    /// # Safety
    /// `arguments` must be valid for an MPI send or receive of this `kind`. Neither the call nor a packer or unpacker
    /// made from it may be used after the operation has completed.
    #[inline(always)]
    pub unsafe fn new(kind: Kind, arguments: Arguments) -> Self {
        let Arguments { buffer, count, datatype, rank, tag, comm } = arguments;
        // SAFETY: the program's handle keeps the communicator live during the MPI call, and the request's `References`
        // after it.
        let communicator = unsafe { Communicator::from_raw(comm) };
        Self { buffer: buffer.cast_mut(), count, datatype, kind, communicator, rank, tag }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline(always)]
    pub fn envelope(&self) -> Envelope {
        let Self { rank, tag, .. } = *self;
        Envelope {
            context: self.communicator.context(),
            rank,
            tag,
            is_send: self.kind != Kind::Receive,
        }
    }

    #[inline(always)]
    pub fn packer(&self) -> Packer {
        // SAFETY: the caller of `new` keeps the buffer readable and the datatype live until the operation completes.
        unsafe { Packer::new(self.buffer, self.count, self.datatype.cast()) }
    }

    /// The bytes of a send whose datatype is contiguous for any count. This is a quick test for the fast path, so it
    /// may give `None` for other data that happens to be contiguous.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'static>> {
        // SAFETY: the caller of `new` keeps the datatype live until the operation completes.
        unsafe { datatype::is_dense(self.datatype.cast()) }.then(|| self.packer().in_place())?
    }

    /// The unpacker into the buffer of a receive. It panics for a send, whose buffer may be read-only.
    #[inline(always)]
    pub fn unpacker(&self) -> Unpacker {
        assert!(self.kind == Kind::Receive, "the buffer of a send was about to be written to");
        // SAFETY: the call is a receive, so the caller of `new` keeps its buffer writable and its datatype live until
        // it completes.
        unsafe { Unpacker::new(self.buffer, self.count, self.datatype.cast()) }
    }

    /// Retains the communicator and the datatype, since the program may free both while the operation is under way.
    /// Whoever sends an [internal](is_internal) message retains both itself, which lets the deputy start one.
    #[inline(always)]
    pub(super) fn retain(&self) -> References {
        if is_internal(self.tag) {
            return References::NONE;
        }
        // SAFETY: a request is made during the MPI call, while the program's handle keeps the datatype live.
        let is_predefined = unsafe { datatype::is_predefined(self.datatype.cast()) };
        References::new(
            self.communicator,
            if is_predefined { ptr::null_mut() } else { self.datatype },
        )
    }
}

/// Counted references to a communicator and a datatype, with null for a predefined one. Dropping the last reference to
/// a communicator calls the PML, so the PML's lock must not be held then.
pub struct References([*mut opal_object_t; 2]);

impl References {
    pub(super) const NONE: Self = Self([ptr::null_mut(); 2]);

    #[inline(always)]
    pub(super) fn new(communicator: Communicator, datatype: *mut ompi_datatype_t) -> Self {
        let communicator =
            if communicator.is_predefined() { ptr::null_mut() } else { communicator.as_ptr() };
        let objects = [communicator.cast::<opal_object_t>(), datatype.cast()];
        for object in objects.into_iter().filter(|object| !object.is_null()) {
            // SAFETY: the MPI call under way keeps both objects live, and each starts with an `opal_object_t`.
            unsafe { rsamsh_retain(object) };
        }
        Self(objects)
    }
}

impl Drop for References {
    #[inline(always)]
    fn drop(&mut self) {
        for object in self.0.into_iter().filter(|object| !object.is_null()) {
            // SAFETY: `new` retained each non-null object once, and this is the one matching release.
            unsafe { rsamsh_release(object) };
        }
    }
}
