//! Writing a send into its peer's ring, by the protocol that suits it.

use config::{Counter, Settings};
use engine::{Chunks, Flow};
use opal::datatype::Packer;
use runtime::COUNTS;
use shm::{PeerId, Refusal, Sender, Source};
use zerocopy::IntoBytes;

use crate::budget::{FREE, SPENT};
use crate::matching::Envelope;
use crate::wire::{Control, DATA, EAGER, FIRST, First, LOAN, NEXT, OFFER, Offer, SHORT, Serial};

/// Up to this, a copy at the receiver costs less than fetching the data after the match. Open MPI's own transport for
/// shared memory sends up to this eagerly too, and programs have come to count on that.
pub const SMALL: usize = 4096;

/// A message to send.
pub struct Message {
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

impl Message {
    /// Where its data lies, or 0 if that is not in one piece.
    pub fn address(&self) -> u64 {
        self.data.in_place().map_or(0, |bytes| bytes.as_ptr().expose_provenance() as u64)
    }

    fn offer(&self, key: usize, serial: Serial) -> Offer {
        Offer { envelope: self.envelope, len: self.len, address: self.address(), key, serial }
    }
}

pub struct Encoder {
    pub sender: Sender,
    chunks: Chunks,
    eager_limit: usize,
}

impl Encoder {
    pub fn new(sender: Sender, settings: &Settings) -> Self {
        Self { sender, chunks: Chunks::new(settings), eager_limit: settings.eager_limit }
    }

    /// The fast path, for a message that is one cache line.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, envelope: Envelope, data: Source<'_>) -> bool {
        self.sender.backpressure(to) < SPENT
            && self.sender.send_short(to, EAGER, envelope.as_bytes().into(), data)
    }

    /// Whether it may go before its receive is known.
    #[inline(always)]
    pub fn is_eager(&self, message: &Message) -> bool {
        let is_allowed = || {
            message.is_blocking
                || message.len <= SMALL
                || self.sender.backpressure(message.to) == FREE
        };
        message.is_begun
            || (!message.is_synchronous && message.len <= self.eager_limit && is_allowed())
    }

    /// Whether an eager message must wait, because its receiver has no memory for more.
    #[inline(always)]
    pub fn is_held_back(&self, message: &Message) -> bool {
        !message.is_begun && self.sender.backpressure(message.to) >= SPENT
    }

    /// Sends an eager message, in pieces that its receiver copies out while the next are copied in.
    #[inline(always)]
    pub fn send_eager(&mut self, message: &mut Message) -> Result<(), Refusal> {
        let piece = self.chunks.size_for(message.len, message.flow);
        if !message.is_begun && message.len <= piece {
            match self.send_whole(message) {
                Err(Refusal::Starved) => {}
                outcome => return outcome,
            }
        }
        let Message { to, envelope, len, ref mut data, .. } = *message;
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
    pub fn send_whole(&mut self, message: &mut Message) -> Result<(), Refusal> {
        self.send(message.to, EAGER, message.envelope.as_bytes(), &mut message.data, message.len)
    }

    /// Starts a rendezvous.
    pub fn offer(
        &mut self,
        message: &mut Message,
        key: usize,
        serial: Serial,
    ) -> Result<Offer, Refusal> {
        let offer = message.offer(key, serial);
        let Message { to, len, ref mut data, .. } = *message;
        let most =
            if self.sender.backpressure(to) < SPENT { SMALL.min(self.eager_limit) } else { SHORT };
        match self.send(to, OFFER, offer.as_bytes(), data, if len <= most { len } else { 0 }) {
            Err(Refusal::Starved) => self.send(to, OFFER, offer.as_bytes(), data, 0),
            outcome => outcome,
        }?;
        COUNTS.raise_alone(Counter::PmlRendezvous);
        Ok(offer)
    }

    /// Asks the receiver of an eager message to copy it from where it lies.
    pub fn lend(
        &mut self,
        message: &Message,
        key: usize,
        serial: Serial,
    ) -> Result<Offer, Refusal> {
        let offer = message.offer(key, serial);
        self.send(message.to, LOAN, offer.as_bytes(), &mut Source::EMPTY.into(), 0).map(|()| offer)
    }

    /// Sends the next piece of a transfer that has `left` bytes to go, and returns its length.
    pub fn send_data(
        &mut self,
        message: &mut Message,
        key: usize,
        left: usize,
    ) -> Result<usize, Refusal> {
        let piece = self.chunks.size_for(message.len, message.flow).min(left);
        self.send_some(message.to, DATA, key.as_bytes(), &mut message.data, piece)
    }

    pub fn send_control(&mut self, to: PeerId, control: Control) -> Result<(), Refusal> {
        let (tag, head) = control.encode();
        self.send(to, tag, head, &mut Source::EMPTY.into(), 0)
    }

    /// Sends up to `most` bytes, and fewer if others hold too many bulk buffers.
    #[inline(always)]
    fn send_some(
        &mut self,
        to: PeerId,
        tag: u8,
        head: &[u8],
        data: &mut Packer,
        most: usize,
    ) -> Result<usize, Refusal> {
        let len = most.min(data.len());
        match self.send(to, tag, head, data, len) {
            Err(Refusal::Starved) => {
                let pieces = self.sender.starved_pieces().map(|piece| len.min(piece - head.len()));
                let mut outcomes =
                    pieces.map(|len| self.send(to, tag, head, data, len).map(|()| len));
                outcomes
                    .find(|outcome| *outcome != Err(Refusal::Starved))
                    .unwrap_or(Err(Refusal::Starved))
            }
            outcome => outcome.map(|()| len),
        }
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
        let mut room = self.sender.reserve(to, head.len(), head.len() + len)?;
        if let Some(bytes) = data.take_in_place(len) {
            room.fill(head.into(), bytes);
        } else {
            room.fill_with(head.into(), |sink| data.pack(sink));
        }
        room.commit(tag);
        Ok(())
    }
}
