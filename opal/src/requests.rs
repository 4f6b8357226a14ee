//! Finds out what the requests that a thread waits for are waiting for, whichever component has made them.

use opal_sys::*;

use crate::communicator::Communicator;
use crate::completion::is_complete;
use crate::pml::call::Envelope;
use crate::pml::request::Request;

/// What an active request waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// A message of rsamsh's PML, or a partitioned transfer.
    Message(Envelope),
    /// A message of the inner PML, with its envelope if that can be read.
    InnerMessage(Option<Envelope>),
    /// A collective of rsamsh's coll.
    Collective(Communicator),
    Other,
}

/// The requests of a call such as `MPI_Waitall`.
#[derive(Clone, Copy)]
pub struct Requests {
    first: *const *mut ompi_request_t,
    count: u32,
    /// The call returns as soon as one of them has ended.
    pub needs_any: bool,
}

impl Requests {
    /// # Safety
    /// `first` must point to `count` requests, which stay live while the result is used.
    #[inline(always)]
    pub unsafe fn new(first: *const *mut ompi_request_t, count: usize, needs_any: bool) -> Self {
        Self { first, count: count as u32, needs_any }
    }

    /// What each of them waits for that has not ended.
    pub fn awaited(self) -> impl Iterator<Item = Awaited> {
        // SAFETY: the caller of `new` keeps the requests live. Open MPI's own code may leave a null among them.
        (0..self.count as usize).filter_map(move |at| unsafe {
            let raw = self.first.add(at).read();
            (!raw.is_null() && !is_complete(raw)).then_some(())?;
            let own = Request::of(raw).map(|request| Awaited::Message(request.envelope()));
            own.or_else(|| crate::collectives::request::awaited_by(raw)).or_else(|| {
                let mut envelope = Envelope { context: 0, rank: 0, tag: 0, is_send: false };
                Some(match (*raw).req_type {
                    OMPI_REQUEST_PML => Awaited::InnerMessage(
                        rsamsh_envelope_in_ob1(raw, &mut envelope).then_some(envelope),
                    ),
                    _ => Awaited::Other,
                })
            })
        })
    }
}

/// The length of the message that a receive of any PML has got, or `None` if it has not ended.
///
/// # Safety
/// `raw` must be a live request.
pub unsafe fn received_by(raw: *mut ompi_request_t) -> Option<usize> {
    // SAFETY: the request is live, and nobody writes its status once it is complete.
    let status = unsafe { is_complete(raw).then(|| (*raw).req_status) }?;
    Some(if status._cancelled == 0 { status._ucount } else { 0 })
}
