//! Writes a send into its peer's ring, as the records of `wire`. It keeps no state for a send: where the ring has no
//! room it returns a `Refusal`, and `Outgoing` tries again later.

use config::{Counter, Settings};
use policy::{Chunks, Flow, SendFacts, Sends};
use shm::{PeerId, Refusal, Reservation, Sender, Source};
use zerocopy::IntoBytes;

use crate::budget::{FREE, SPENT};
use crate::matching::Envelope;
use crate::open_mpi::{COUNTS, Packer};
use crate::wire::{
    ControlMessage, DATA, EAGER, FIRST, First, NEXT, RTS, Rts, SHORT, Serial, ZERO_COPY,
};

/// A message to send, and how far its sending has got.
pub struct OutgoingMessage {
    pub to: PeerId,
    pub envelope: Envelope,
    /// The bytes that have yet to be written, out of `len` in all.
    pub data: Packer,
    pub len: usize,
    pub flow: Flow,
    pub is_synchronous: bool,
    /// The MPI call waits for the send, so the program has no request by which to cancel it.
    pub is_blocking: bool,
    /// The message is above `eager_limit`, but its receiver has invited it.
    pub is_early: bool,
    /// The message is eager and its `FIRST` record has gone, so the other pieces must follow before any other message.
    pub is_begun: bool,
}

impl OutgoingMessage {
    /// A message of the standard mode, for which no call waits.
    #[inline(always)]
    pub fn new(to: PeerId, envelope: Envelope, data: Packer) -> Self {
        let [is_synchronous, is_blocking, is_early, is_begun] = [false; 4];
        let (len, flow) = (data.len(), Flow::OneWay);
        Self { to, envelope, data, len, flow, is_synchronous, is_blocking, is_early, is_begun }
    }

    /// The address of the unsent data, or 0 if the data is not contiguous.
    pub fn address(&self) -> u64 {
        self.data.in_place().map_or(0, |bytes| bytes.as_ptr().expose_provenance() as u64)
    }

    fn rts(&self, key: usize, serial: Serial) -> Rts {
        Rts { envelope: self.envelope, len: self.len, address: self.address(), key, serial }
    }
}

pub struct Encoder {
    pub sender: Sender,
    chunks: Chunks,
    pub sends: Sends,
}

impl Encoder {
    pub fn new(sender: Sender, settings: &Settings) -> Self {
        Self { sender, chunks: Chunks::new(settings), sends: Sends::new(settings) }
    }

    /// The fast path: sends a message that fits a few slots, and returns whether it went. It fails if the data is longer,
    /// the ring is full or backpressure holds eager sends back.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, envelope: Envelope, data: Source<'_>) -> bool {
        self.sender.backpressure(to) < SPENT
            && self.sender.send_short(to, EAGER, envelope.as_bytes().into(), data)
    }

    /// Whether `message` goes without waiting for its receive. Once its first piece has gone, it stays eager whatever
    /// the backpressure.
    #[inline(always)]
    pub fn is_eager(&self, message: &OutgoingMessage) -> bool {
        let &OutgoingMessage { len, is_synchronous, is_blocking, is_early, .. } = message;
        let has_backpressure = || self.sender.backpressure(message.to) != FREE;
        message.is_begun
            || self.sends.is_eager(
                SendFacts { len, is_synchronous, is_blocking, is_early },
                has_backpressure,
            )
    }

    /// Whether an eager message must wait because its receiver's unexpected queue has used up `eager_budget`.
    #[inline(always)]
    pub fn is_held_back(&self, message: &OutgoingMessage) -> bool {
        !message.is_begun && self.sender.backpressure(message.to) >= SPENT
    }

    /// Sends an eager message. A long one goes in pieces, so that the receiver copies one out while the next is copied
    /// in. After an error, a later call goes on where this one stopped.
    #[inline(always)]
    pub fn send_eager(&mut self, message: &mut OutgoingMessage) -> Result<(), Refusal> {
        let piece = self.chunks.size_for(message.len, message.flow);
        if !message.is_begun && message.len <= piece {
            match self.send_whole(message) {
                Err(Refusal::Starved) => {}
                outcome => return outcome,
            }
        }
        let OutgoingMessage { to, envelope, len, ref mut data, .. } = *message;
        if !message.is_begun {
            self.send_some(to, FIRST, First { envelope, len }.as_bytes(), data, piece)?;
            message.is_begun = true;
            if message.is_early {
                COUNTS.raise_alone(Counter::EarlySends);
            }
        }
        while data.len() > 0 {
            self.send_some(to, NEXT, &[], data, piece)?;
        }
        Ok(())
    }

    /// Sends an eager message as one record, or else leaves it untouched.
    #[inline(always)]
    pub fn send_whole(&mut self, message: &mut OutgoingMessage) -> Result<(), Refusal> {
        self.send(message.to, EAGER, message.envelope.as_bytes(), &mut message.data, message.len)
    }

    /// Sends the RTS of a rendezvous. A short message's data goes along, which saves fetching it after the match,
    /// unless the receiver's budget is spent or no bulk buffer is free.
    pub fn send_rts(
        &mut self,
        message: &mut OutgoingMessage,
        key: usize,
        serial: Serial,
    ) -> Result<Rts, Refusal> {
        let rts = message.rts(key, serial);
        let OutgoingMessage { to, len, ref mut data, .. } = *message;
        let most =
            if self.sender.backpressure(to) < SPENT { self.sends.longest_in_rts() } else { SHORT };
        match self.send(to, RTS, rts.as_bytes(), data, if len <= most { len } else { 0 }) {
            Err(Refusal::Starved) => self.send(to, RTS, rts.as_bytes(), data, 0),
            outcome => outcome,
        }?;
        COUNTS.raise_alone(Counter::PmlRendezvous);
        Ok(rts)
    }

    /// Sends the record that asks the receiver to copy an eager message out of this rank's arena.
    pub fn send_zero_copy(
        &mut self,
        message: &OutgoingMessage,
        key: usize,
        serial: Serial,
    ) -> Result<Rts, Refusal> {
        let rts = message.rts(key, serial);
        self.send(message.to, ZERO_COPY, rts.as_bytes(), &mut Source::EMPTY.into(), 0).map(|()| rts)
    }

    /// Sends the next `DATA` piece of a rendezvous that has `remaining` bytes to go, and returns the piece's length.
    /// `key` is the receiver's key from the CTS.
    pub fn send_data(
        &mut self,
        message: &mut OutgoingMessage,
        key: usize,
        remaining: usize,
    ) -> Result<usize, Refusal> {
        let piece = self.chunks.size_for(message.len, message.flow).min(remaining);
        self.send_some(message.to, DATA, key.as_bytes(), &mut message.data, piece)
    }

    pub fn send_control(&mut self, to: PeerId, control: ControlMessage) -> Result<(), Refusal> {
        let (tag, head) = control.encode();
        self.send(to, tag, head, &mut Source::EMPTY.into(), 0)
    }

    /// Sends one record of `head` and up to `most` bytes of `data`, and returns how many of those went. That is fewer
    /// than `most` if other peers hold too many of the bulk buffers.
    #[inline(never)]
    fn send_some(
        &mut self,
        to: PeerId,
        tag: u8,
        head: &[u8],
        data: &mut Packer,
        most: usize,
    ) -> Result<usize, Refusal> {
        let reservation =
            self.sender.reserve_up_to(to, head.len(), head.len() + most.min(data.len()))?;
        Ok(write(reservation, tag, head, data))
    }

    /// Sends one record of `head` and exactly `len` bytes of `data`, or nothing.
    #[inline(never)]
    fn send(
        &mut self,
        to: PeerId,
        tag: u8,
        head: &[u8],
        data: &mut Packer,
        len: usize,
    ) -> Result<(), Refusal> {
        write(self.sender.reserve(to, head.len(), head.len() + len)?, tag, head, data);
        Ok(())
    }
}

/// Fills `reservation` with `head` and as much of `data` as fits, and commits it. Returns how many bytes of data went.
#[inline(always)]
fn write(mut reservation: Reservation<'_>, tag: u8, head: &[u8], data: &mut Packer) -> usize {
    let len = reservation.size() - head.len();
    if let Some(bytes) = data.take_in_place(len) {
        reservation.fill(head.into(), bytes);
    } else {
        reservation.fill_with(head.into(), |sink| data.pack(sink));
    }
    reservation.commit(tag);
    len
}
