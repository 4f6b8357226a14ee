//! Sends that go from a copy of their data.
#![allow(unsafe_code)]

use super::encoder::OutgoingMessage;
use crate::open_mpi::{Communicator, Space};

/// The copy that one message goes from. Only this file can make or end one, so the two stay together.
pub struct DataCopy(Space);

/// A message, and the copy that its data lies in.
pub struct Buffered(OutgoingMessage, DataCopy);

impl Buffered {
    /// Copies the data of `message`, unless the attached buffer has no room. This may run progress.
    pub fn new(communicator: Communicator, mut message: OutgoingMessage) -> Option<Self> {
        // Open MPI's own PML never refuses a short one, and leaves the attached buffer to the long.
        let mut space = match message.len {
            len @ ..=policy::tuning::ALWAYS_EAGER_MAX => Space::on_heap(len),
            len => Space::attached(communicator, len)?,
        };
        message.data = space.fill(&mut message.data);
        Some(Self(message, DataCopy(space)))
    }

    /// The copy must outlive the message, so the caller ends both with [`DataCopy::end_with`].
    pub(super) fn into_parts(self) -> (OutgoingMessage, DataCopy) {
        (self.0, self.1)
    }
}

impl DataCopy {
    /// Frees it, with the message that goes from it.
    pub(super) fn end_with(self, message: OutgoingMessage) {
        drop(message);
        // SAFETY: only that message's packer pointed into the space. A peer that was given the address has said that it
        // is done, or has gone.
        unsafe { self.0.give_back() };
    }
}
