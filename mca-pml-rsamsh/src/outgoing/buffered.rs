//! Sends that go from a copy of their data.
#![allow(unsafe_code)]

use opal::communicator::Communicator;
use opal::pml::attached::Space;

use super::{Message, Outgoing, Owner};

/// The copy that one message goes from. Only this file can make or end one, so the two stay together.
pub struct DataCopy(Space);

/// A message, and the copy that its data lies in.
pub struct Buffered(Message, DataCopy);

impl Buffered {
    /// Copies the data of `message`, unless the attached buffer has no room. This may run progress.
    pub fn new(communicator: Communicator, mut message: Message) -> Option<Self> {
        // Open MPI's own PML never refuses a short one, and leaves the attached buffer to the long.
        let mut space = match message.len {
            len @ ..=policy::tuning::ALWAYS_EAGER_MAX => Space::on_heap(len),
            len => Space::attached(communicator, len)?,
        };
        message.data = space.fill(&mut message.data);
        Some(Self(message, DataCopy(space)))
    }
}

impl DataCopy {
    /// Frees it, with the message that goes from it.
    pub(super) fn end_with(self, message: Message) {
        drop(message);
        // SAFETY: only that message's packer pointed into the space. A peer that was given the address has said that it
        // is done, or has gone.
        unsafe { self.0.give_back() };
    }
}

impl Outgoing {
    /// Sends what it can of a buffered message, and keeps the rest.
    pub fn send_buffered(&mut self, Buffered(mut message, copy): Buffered) {
        if self.try_send(&mut message) {
            copy.end_with(message);
        } else {
            self.keep(message, Owner::Buffered(copy));
        }
    }
}
