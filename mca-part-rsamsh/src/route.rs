//! The other end of a transfer, and the messages to and from it whose bytes are rsamsh's own.
#![allow(unsafe_code)]

use opal::collectives::message::{Message, Payload, Tag};
use opal::communicator::Communicator;
use opal_sys::rsamsh_byte;

use crate::error::{Error, Result};

/// A rank of a communicator's remote group. The transfer's request keeps the communicator alive.
#[derive(Clone, Copy)]
pub struct Route {
    communicator: Communicator,
    rank: usize,
}

/// A message of a transfer that has been started.
pub struct Underway(Message);

// SAFETY: Open MPI lets any thread complete and free a request.
unsafe impl Send for Underway {}

impl Underway {
    /// If the message is complete, returns how many bytes it has brought. It must not be asked again then.
    pub fn finish(&mut self) -> Option<Result<usize>> {
        Some(self.0.finish()?.map_err(Error::Network))
    }
}

/// Describes `len` contiguous bytes to the PML.
pub fn bytes_at(address: *mut u8, len: usize) -> Payload {
    // SAFETY: the function only returns the address of a static.
    Payload { address: address.cast(), count: len, datatype: unsafe { rsamsh_byte() } }
}

impl Route {
    /// # Safety
    /// `rank` must be in the remote group of `communicator`.
    pub unsafe fn new(communicator: Communicator, rank: usize) -> Self {
        Self { communicator, rank }
    }

    pub fn rank(self) -> usize {
        self.rank
    }

    /// # Safety
    /// `data` must stay readable until the message is complete.
    pub unsafe fn send(self, tag: u32, data: Payload) -> Underway {
        let tag = Tag::partitioned(tag);
        // SAFETY: the caller guarantees the data, and the caller of `new` the rank.
        Underway(unsafe { Message::send(self.communicator, self.rank, tag, data) })
    }

    /// # Safety
    /// `buffer` must stay writable until the message is complete.
    pub unsafe fn receive(self, tag: u32, buffer: Payload) -> Underway {
        let tag = Tag::partitioned(tag);
        // SAFETY: the caller guarantees the buffer, and the caller of `new` the rank.
        Underway(unsafe { Message::receive(self.communicator, self.rank, tag, buffer) })
    }
}

/// Bytes that can be sent or received, one message at a time. They are out of reach while that is under way.
#[derive(Default)]
pub struct Parcel {
    bytes: Vec<u8>,
    message: Option<Underway>,
}

impl Parcel {
    pub fn is_underway(&self) -> bool {
        self.message.is_some()
    }

    /// Sends the bytes that `write` appends to an empty vector.
    pub fn send(&mut self, route: Route, tag: u32, write: impl FnOnce(&mut Vec<u8>)) {
        assert!(!self.is_underway(), "a parcel was given a second message at once");
        self.bytes.clear();
        write(&mut self.bytes);
        let data = bytes_at(self.bytes.as_mut_ptr(), self.bytes.len());
        // SAFETY: no method touches or frees the bytes while `message` is set.
        self.message = Some(unsafe { route.send(tag, data) });
    }

    /// Starts to receive a message of at most `room` bytes, unless that is under way. Returns it once it has come.
    pub fn receive(&mut self, route: Route, tag: u32, room: usize) -> Option<Result<&[u8]>> {
        if !self.is_underway() {
            self.bytes.resize(room, 0);
            let buffer = bytes_at(self.bytes.as_mut_ptr(), room);
            // SAFETY: no method touches or frees the bytes while `message` is set.
            self.message = Some(unsafe { route.receive(tag, buffer) });
        }
        Some(self.finish()?.map(|len| &self.bytes[..len]))
    }

    /// If a message was under way and is now complete, returns its outcome.
    pub fn finish(&mut self) -> Option<Result<usize>> {
        self.message.as_mut()?.finish().inspect(|_| self.message = None)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if self.is_underway() {
            std::mem::take(&mut self.bytes).leak();
        }
    }
}
