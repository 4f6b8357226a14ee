//! The sends of `MPI_Bsend`, which go from a copy of their data so that the call can return at once.
#![allow(unsafe_code)]

use shm::{PeerId, Source};

use super::encoder::OutgoingMessage;
use crate::aliases::{INTRODUCTION, Name};
use crate::matching::Envelope;
use crate::open_mpi::{Communicator, Space};

/// The memory that holds the copy of one message. Only this file can make or free it, which keeps it from being freed
/// while the message still points into it.
pub struct DataCopy(Space);

/// A message whose packer points into the [`DataCopy`] beside it.
pub struct Buffered(OutgoingMessage, DataCopy);

impl Buffered {
    /// Copies the data of `message`, or returns `None` if the attached buffer has no room. The caller must not hold the
    /// PML's lock, since allocating from that buffer may run progress.
    pub fn new(communicator: Communicator, mut message: OutgoingMessage) -> Option<Self> {
        // ob1 sends short buffered messages without using the attached buffer, so they must not fail here either.
        let mut space = match message.len {
            len @ ..=policy::tuning::ALWAYS_EAGER_MAX => Space::on_heap(len),
            len => Space::attached(communicator, len)?,
        };
        message.data = space.fill(&mut message.data);
        Some(Self(message, DataCopy(space)))
    }

    /// The message that tells `to` which communicator this process calls by the alias `context`.
    pub fn introduction(to: PeerId, context: u32, name: Name) -> Self {
        let mut space = Space::on_heap(name.len());
        // SAFETY: the packer is dropped at the end of this statement, while `name` is still live.
        let data = space.fill(&mut unsafe { Source::from_raw(name.as_ptr(), name.len()) }.into());
        let envelope = Envelope::new(INTRODUCTION, Some(PeerId::OWN), context as i32);
        Self(OutgoingMessage::new(to, envelope, data), DataCopy(space))
    }

    /// The copy must outlive the message, so the caller ends both with [`DataCopy::end_with`].
    pub(super) fn into_parts(self) -> (OutgoingMessage, DataCopy) {
        (self.0, self.1)
    }
}

impl DataCopy {
    /// Frees the copy. It takes `message`, whose packer points into the copy, so that the packer cannot be used again.
    pub(super) fn end_with(self, message: OutgoingMessage) {
        drop(message);
        // SAFETY: the only packer into the space was that of `message`, which has just been dropped. A peer that got
        // the address in an RTS has sent its FIN or CTS, or has gone.
        unsafe { self.0.give_back() };
    }
}
