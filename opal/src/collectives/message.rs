//! The point-to-point messages of rsamsh's collectives and partitioned transfers, which go through the selected PML on
//! the program's communicator, with tags that no program can name.

use std::ffi::{c_int, c_void};
use std::ptr;

use opal_sys::*;

use crate::communicator::Communicator;
use crate::pml::call::Envelope;
use crate::pml::inner::InnerRequest;

/// The data of a message, or the place for it.
#[derive(Clone, Copy)]
pub struct Payload {
    pub address: *mut c_void,
    pub count: usize,
    pub datatype: *mut ompi_datatype_t,
}

/// One of the tags that are reserved for rsamsh, counted from the first.
#[derive(Clone, Copy)]
pub struct Tag(u32);

impl Tag {
    /// The number of tags for partitioned transfers, which get the last third of what the selected PML can carry.
    pub fn count_for_partitioned() -> u32 {
        // SAFETY: the function only reads libmpi's table for the PML, which is filled before any message is sent.
        unsafe { rsamsh_tag_count() as u32 / 3 }
    }

    pub fn count_for_collectives() -> u32 {
        2 * Self::count_for_partitioned()
    }

    /// The tag with this `number` among those for partitioned transfers. Larger numbers wrap round.
    pub fn partitioned(number: u32) -> Self {
        Self(Self::count_for_collectives() + number % Self::count_for_partitioned())
    }
}

/// The tag with this number among those for collectives, which must be below [`Tag::count_for_collectives`].
impl From<u32> for Tag {
    fn from(number: u32) -> Self {
        Self(number)
    }
}

/// A send or a receive that has been started, or else Open MPI's error code for why it could not be.
pub struct Message(Result<InnerRequest, c_int>);

impl Message {
    fn start(
        tag: impl Into<Tag>,
        start: impl FnOnce(c_int, *mut *mut ompi_request_t) -> c_int,
    ) -> Self {
        let mut request = ptr::null_mut();
        match start(RSAMSH_FIRST_TAG - tag.into().0 as c_int, &raw mut request) {
            // SAFETY: both callers start a plain send or receive, whose new request nothing else knows.
            OPAL_SUCCESS => Self(Ok(unsafe { InnerRequest::from_raw(request) })),
            error => Self(Err(error)),
        }
    }

    /// # Safety
    /// `data` must stay readable until the message is complete, and `rank` must be in the communicator.
    pub unsafe fn send(
        communicator: Communicator,
        rank: usize,
        tag: impl Into<Tag>,
        data: Payload,
    ) -> Self {
        let (Payload { address, count, datatype }, comm) = (data, communicator.as_ptr());
        // SAFETY: the caller guarantees the data and the rank, and the communicator is live.
        Self::start(tag, |tag, request| unsafe {
            rsamsh_start_send(address, count, datatype, rank as c_int, tag, comm, request)
        })
    }

    /// # Safety
    /// `buffer` must stay writable until the message is complete, and `rank` must be in the communicator.
    pub unsafe fn receive(
        communicator: Communicator,
        rank: usize,
        tag: impl Into<Tag>,
        buffer: Payload,
    ) -> Self {
        let (Payload { address, count, datatype }, comm) = (buffer, communicator.as_ptr());
        // SAFETY: the caller guarantees the buffer and the rank, and the communicator is live.
        Self::start(tag, |tag, request| unsafe {
            rsamsh_start_receive(address, count, datatype, rank as c_int, tag, comm, request)
        })
    }

    pub fn is_complete(&self) -> bool {
        self.0.as_ref().map_or(true, InnerRequest::is_complete)
    }

    /// See [`InnerRequest::wait`]. The message must be to or from `rank` of `communicator`.
    pub fn wait(&self, communicator: Communicator, rank: usize) {
        let (context, rank) = (communicator.context(), rank as i32);
        let envelope = Envelope { context, rank, tag: RSAMSH_FIRST_TAG, is_send: false };
        self.0.iter().for_each(|request| request.wait(envelope));
    }

    /// If the message is complete, frees its request and returns the number of bytes received or Open MPI's error code.
    pub fn finish(&mut self) -> Option<Result<usize, c_int>> {
        let finish = |request: InnerRequest| match request.finish() {
            status if status.MPI_ERROR == OPAL_SUCCESS => Ok(status._ucount),
            status => Err(status.MPI_ERROR),
        };
        self.is_complete()
            .then(|| std::mem::replace(&mut self.0, Err(RSAMSH_ERR_REQUEST)).and_then(finish))
    }
}
