//! The arguments of a send or a receive.

use std::ffi::c_void;
use std::ptr;

use opal_sys::*;
use shm::Source;

use crate::communicator::Communicator;
use crate::datatype::{self, Packer, Unpacker};

pub const ANY_SOURCE: i32 = RSAMSH_ANY_SOURCE;
pub const ANY_TAG: i32 = RSAMSH_ANY_TAG;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A send that may complete as soon as its buffer is free. Ready sends are these too.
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

/// The arguments that every send and receive of Open MPI's PML interface has.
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

impl Call {
    /// # Safety
    /// These must be the arguments of a call from Open MPI, and nothing that is made of them may be used after
    /// the call's operation has completed.
    #[inline(always)]
    pub unsafe fn new(kind: Kind, arguments: Arguments) -> Self {
        let Arguments { buffer, count, datatype, rank, tag, comm } = arguments;
        // SAFETY: the program's reference, or else a request's, keeps it live.
        let communicator = unsafe { Communicator::from_raw(comm) };
        Self { buffer: buffer.cast_mut(), count, datatype, kind, communicator, rank, tag }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline(always)]
    pub fn packer(&self) -> Packer {
        // SAFETY: the promise to `new`.
        unsafe { Packer::new(self.buffer, self.count, self.datatype.cast()) }
    }

    /// The data of a send, if it is plain to see that it lies in one piece.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'static>> {
        // SAFETY: the promise to `new`.
        unsafe { datatype::is_dense(self.datatype.cast()) }.then(|| self.packer().in_place())?
    }

    /// Only a receive has one.
    #[inline(always)]
    pub fn unpacker(&self) -> Unpacker {
        assert!(self.kind == Kind::Receive, "the buffer of a send was about to be written to");
        // SAFETY: the promise to `new`.
        unsafe { Unpacker::new(self.buffer, self.count, self.datatype.cast()) }
    }

    /// Keeps the communicator and the datatype, which the program may free at any time.
    #[inline(always)]
    pub(super) fn retain(&self) -> References {
        // SAFETY: it is live.
        let is_predefined = unsafe { datatype::is_predefined(self.datatype.cast()) };
        References::new(
            self.communicator,
            if is_predefined { ptr::null_mut() } else { self.datatype },
        )
    }
}

/// Counted references, or nulls. Dropping the last one to a communicator calls the PML, so no gate may be held.
pub struct References([*mut opal_object_t; 2]);

impl References {
    pub(super) const NONE: Self = Self([ptr::null_mut(); 2]);

    #[inline(always)]
    pub(super) fn new(communicator: Communicator, datatype: *mut ompi_datatype_t) -> Self {
        let communicator =
            if communicator.is_predefined() { ptr::null_mut() } else { communicator.as_ptr() };
        let objects = [communicator.cast::<opal_object_t>(), datatype.cast()];
        for object in objects.into_iter().filter(|object| !object.is_null()) {
            // SAFETY: both are live objects.
            unsafe { rsamsh_retain(object) };
        }
        Self(objects)
    }
}

impl Drop for References {
    #[inline(always)]
    fn drop(&mut self) {
        for object in self.0.into_iter().filter(|object| !object.is_null()) {
            // SAFETY: `new` retained it.
            unsafe { rsamsh_release(object) };
        }
    }
}
