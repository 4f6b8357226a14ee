//! Writing a send into its peer's ring, by the protocol that suits it.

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

/// A message to send.
pub struct OutgoingMessage {
    pub to: PeerId,
    pub envelope: Envelope,
    /// What has yet to go, of `len` bytes.
    pub data: Packer,
    pub len: usize,
    pub flow: Flow,
    pub is_synchronous: bool,
    /// Its caller waits for it, and cannot cancel it.
    pub is_blocking: bool,
    /// It is eager, and its first piece has gone.
    pub is_begun: bool,
}

impl OutgoingMessage {
    /// Where its data lies, or 0 if that is not in one piece.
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
    sends: Sends,
}

impl Encoder {
    pub fn new(sender: Sender, settings: &Settings) -> Self {
        Self { sender, chunks: Chunks::new(settings), sends: Sends::new(settings) }
    }

    /// The fast path, for a message that is one cache line.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, envelope: Envelope, data: Source<'_>) -> bool {
        self.sender.backpressure(to) < SPENT
            && self.sender.send_short(to, EAGER, envelope.as_bytes().into(), data)
    }

    /// Whether it may go before its receive is known.
    #[inline(always)]
    pub fn is_eager(&self, message: &OutgoingMessage) -> bool {
        let &OutgoingMessage { len, is_synchronous, is_blocking, .. } = message;
        let has_backpressure = || self.sender.backpressure(message.to) != FREE;
        message.is_begun
            || self.sends.is_eager(SendFacts { len, is_synchronous, is_blocking }, has_backpressure)
    }

    /// Whether an eager message must wait, because its receiver has no memory for more.
    #[inline(always)]
    pub fn is_held_back(&self, message: &OutgoingMessage) -> bool {
        !message.is_begun && self.sender.backpressure(message.to) >= SPENT
    }

    /// Sends an eager message, in pieces that its receiver copies out while the next are copied in.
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
        }
        while data.len() > 0 {
            self.send_some(to, NEXT, &[], data, piece)?;
        }
        Ok(())
    }

    /// Sends an eager message in one piece.
    #[inline(always)]
    pub fn send_whole(&mut self, message: &mut OutgoingMessage) -> Result<(), Refusal> {
        self.send(message.to, EAGER, message.envelope.as_bytes(), &mut message.data, message.len)
    }

    /// Starts a rendezvous.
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

    /// Asks the receiver of an eager message to copy it from where it lies.
    pub fn send_zero_copy(
        &mut self,
        message: &OutgoingMessage,
        key: usize,
        serial: Serial,
    ) -> Result<Rts, Refusal> {
        let rts = message.rts(key, serial);
        self.send(message.to, ZERO_COPY, rts.as_bytes(), &mut Source::EMPTY.into(), 0).map(|()| rts)
    }

    /// Sends the next piece of a transfer that has `left` bytes to go, and returns its length.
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

    /// Sends up to `most` bytes, and fewer if others hold too many bulk buffers.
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

/// Fills `room` with `head` and as much of `data` as fits, and sends it. Returns how many bytes of data went.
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
