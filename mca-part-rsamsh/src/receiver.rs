//! The receiving end of a transfer.

use std::collections::VecDeque;
use std::ops::Range;

use config::Counter;
use runtime::COUNTS;
use zerocopy::FromBytes;

use crate::arrivals::Arrivals;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::offers::Offers;
use crate::route::{Parcel, Route, Underway};
use crate::wire::{Identity, Offer, Piece, Shape};

/// Where the sender's pieces go, once its offer has told how it divides the data.
struct Landing {
    sent: Shape,
    tag: u32,
    /// Takes the pieces in place of the program's buffer, if they would end within its elements or beyond its end. Each
    /// of the program's partitions is then copied from here once it is whole.
    stage: Option<Buffer>,
    arrivals: Arrivals,
    /// How many of the sender's partitions no batch of this epoch has named yet.
    unnamed: usize,
    /// The receives of long pieces, oldest first.
    underway: VecDeque<(Underway, Range<usize>)>,
}

impl Landing {
    fn new(Offer { shape: sent, tag, .. }: Offer, buffer: &Buffer) -> Self {
        let fits = buffer.can_be_cut_at(sent.part_len) && sent.len() <= buffer.shape.len();
        Self {
            sent,
            tag: tag as u32,
            stage: (!fits).then(|| Buffer::packed(sent)),
            arrivals: Arrivals::new(sent, buffer.shape),
            unnamed: sent.parts,
            underway: VecDeque::new(),
        }
    }

    /// Stores the short pieces of `batch`, and starts to receive the long ones.
    fn read(&mut self, mut batch: &[u8], route: Route, buffer: &Buffer) -> Result {
        while let Ok((piece, rest)) = Piece::read_from_prefix(batch) {
            let parts = piece.parts();
            if parts.is_empty() || parts.end > self.sent.parts || parts.len() > self.unnamed {
                return Err(Error::Malformed);
            }
            self.unnamed -= parts.len();
            let (target, bytes) = (self.stage.as_ref().unwrap_or(buffer), self.sent.bytes(&parts));
            batch = rest;
            if let Some(len) = self.sent.inline_len(&parts) {
                target.unpack(bytes.start, batch.split_off(..len).ok_or(Error::Malformed)?);
                self.note_arrival(&parts, buffer);
            } else {
                self.underway.push_back((target.receive(route, self.tag, bytes), parts));
            }
        }
        Ok(())
    }

    fn note_arrival(&mut self, parts: &Range<usize>, buffer: &Buffer) {
        COUNTS.add_alone(Counter::PartitionsReceived, parts.len() as u64);
        self.arrivals.note(parts, |whole| {
            if let Some(stage) = &self.stage {
                let bytes = buffer.shape.bytes(&(whole..whole + 1));
                buffer.copy_from(stage, bytes.start..bytes.end.min(self.sent.len()));
            }
        });
    }

    /// Ends the oldest receive of a long piece, if that is complete.
    fn finish_one(&mut self, buffer: &Buffer) -> Option<Result> {
        let outcome = self.underway.front_mut()?.0.finish()?;
        let (_, parts) = self.underway.pop_front()?;
        Some(outcome.map(|_| self.note_arrival(&parts, buffer)))
    }
}

pub struct Receiver {
    buffer: Buffer,
    route: Route,
    /// The number of the communicator and the request's identity there, by which it finds its offer.
    place: (u64, Identity),
    landing: Option<Landing>,
    batch: Parcel,
    /// After an error, the epoch receives no further batch.
    error: Option<Error>,
}

impl Receiver {
    pub fn new(buffer: Buffer, route: Route, place: (u64, Identity)) -> Self {
        Self { buffer, route, place, landing: None, batch: Parcel::default(), error: None }
    }

    pub fn start(&mut self) {
        self.error = None;
        if let Some(landing) = &mut self.landing {
            landing.arrivals.reset();
            landing.unnamed = landing.sent.parts;
        }
    }

    /// Takes in what has come, and returns the number of messages that have ended.
    pub fn advance(&mut self, offers: &mut Offers) -> usize {
        let Self { buffer, route, place: (number, identity), landing, batch, error } = self;
        let mut events = 0;
        if landing.is_none()
            && error.is_none()
            && let Some(offer) = offers.take(*number, *route, *identity)
        {
            (*landing, *error) = (offer.ok().map(|offer| Landing::new(offer, buffer)), offer.err());
            events += 1;
        }
        let Some(landing) = landing else { return events };
        // What follows the last partition belongs to the next epoch, and so is left in the PML.
        while landing.unnamed > 0
            && error.is_none()
            && let Some(bytes) = batch.receive(*route, landing.tag, landing.sent.longest_batch())
        {
            *error = bytes.and_then(|bytes| landing.read(bytes, *route, buffer)).err();
            events += 1;
        }
        while let Some(outcome) = landing.finish_one(buffer) {
            *error = error.or(outcome.err());
            events += 1;
        }
        events
    }

    /// Whether all of `parts`, which must be some of the buffer's, have arrived in this epoch.
    pub fn have_arrived(&self, mut parts: Range<usize>) -> bool {
        let landing = self.landing.as_ref();
        landing.is_some_and(|landing| parts.all(|part| landing.arrivals.is_whole(part)))
    }

    /// Once the epoch has ended, the number of bytes stored and any error.
    pub fn outcome(&self) -> Option<(usize, Option<Error>)> {
        let Some(landing) = &self.landing else { return self.error.map(|error| (0, Some(error))) };
        let (sent, room) = (landing.sent.len(), self.buffer.shape.len());
        let truncation = (sent > room).then_some(Error::Truncated { sent, room });
        (landing.underway.is_empty() && (landing.unnamed == 0 || self.error.is_some()))
            .then(|| (sent.min(room), self.error.or(truncation)))
    }
}
