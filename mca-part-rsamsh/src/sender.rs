//! The sending end of a transfer.
//!
//! A partition goes as soon as it is ready, unless the batch before it has found no room. Those that become ready
//! meanwhile are joined where they are consecutive, and share the next batch. So a sender that outruns its receiver
//! sends fewer and longer messages.

use std::collections::VecDeque;
use std::ops::Range;

use config::Counter;
use runtime::COUNTS;
use zerocopy::IntoBytes;

use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::route::{Parcel, Route, Underway};
use crate::wire::{Identity, LONGEST_BATCH, OFFER_TAG, Offer, Piece};

pub struct Sender {
    buffer: Buffer,
    route: Route,
    /// The number of the tag of this transfer's messages.
    pub tag: u32,
    /// This is `None` once the first start has sent the offer.
    identity: Option<Identity>,
    offer: Parcel,
    is_ready: Vec<bool>,
    /// How many partitions of this epoch have not been in a batch yet.
    unsent: usize,
    /// The partitions that are ready and wait for the next batch.
    queued: VecDeque<Range<usize>>,
    batch: Parcel,
    /// The messages of long pieces, oldest first.
    underway: VecDeque<Underway>,
    error: Option<Error>,
}

impl Sender {
    pub fn new(buffer: Buffer, route: Route, identity: Identity, tag: u32) -> Self {
        let (offer, is_ready, unsent, queued, batch, underway, error) = Default::default();
        let identity = Some(identity);
        Self {
            buffer,
            route,
            tag,
            identity,
            offer,
            is_ready,
            unsent,
            queued,
            batch,
            underway,
            error,
        }
    }

    pub fn start(&mut self) {
        let shape = self.buffer.shape;
        self.is_ready.clear();
        self.is_ready.resize(shape.parts, false);
        (self.unsent, self.error) = (shape.parts, None);
        if let Some(identity) = self.identity.take() {
            let offer = Offer { identity, shape, tag: self.tag.into() };
            self.offer.send(self.route, OFFER_TAG, |bytes| bytes.extend(offer.as_bytes()));
        }
    }

    /// Queues `parts`, which must be some of the buffer's, for the next [`Self::advance`].
    pub fn mark_ready(&mut self, parts: Range<usize>) -> Result {
        if let Some(part) = parts.clone().find(|part| self.is_ready[*part]) {
            return Err(Error::ReadyTwice(part));
        }
        self.is_ready[parts.clone()].fill(true);
        match self.queued.back_mut() {
            Some(last) if last.end == parts.start => last.end = parts.end,
            Some(last) if last.start == parts.end => last.start = parts.start,
            _ => self.queued.push_back(parts),
        }
        Ok(())
    }

    /// Whether some partition is ready, but has found no room.
    pub fn is_held_up(&self) -> bool {
        !self.queued.is_empty()
    }

    /// Sends what is queued, as far as there is room, and returns the number of messages that have ended.
    pub fn advance(&mut self) -> usize {
        let mut events = 0;
        loop {
            while let Some(outcome) = self.finish_one() {
                self.error = self.error.or(outcome.err());
                events += 1;
            }
            if self.batch.is_underway() || self.queued.is_empty() {
                return events;
            }
            self.send_batch();
        }
    }

    fn finish_one(&mut self) -> Option<Result<usize>> {
        self.batch.finish().or_else(|| self.offer.finish()).or_else(|| {
            self.underway.front_mut()?.finish().inspect(|_| _ = self.underway.pop_front())
        })
    }

    /// Sends as many queued pieces as fit in one batch, and then the data of the long ones.
    fn send_batch(&mut self) {
        let (shape, mut pieces) = (self.buffer.shape, 0);
        self.batch.send(self.route, self.tag, |batch| {
            for parts in &self.queued {
                let inline = shape.inline_len(parts);
                if batch.len() + size_of::<Piece>() + inline.unwrap_or(0) > LONGEST_BATCH {
                    break;
                }
                batch.extend(Piece::new(parts).as_bytes());
                if inline.is_some() {
                    self.buffer.pack(shape.bytes(parts), batch);
                }
                pieces += 1;
            }
        });
        for parts in self.queued.drain(..pieces) {
            if shape.inline_len(&parts).is_none() {
                self.underway.push_back(self.buffer.send(
                    self.route,
                    self.tag,
                    shape.bytes(&parts),
                ));
            }
            self.unsent -= parts.len();
            COUNTS.add_alone(Counter::PartitionsSent, parts.len() as u64);
        }
    }

    /// Once the epoch has ended, the number of bytes sent and any error.
    pub fn outcome(&self) -> Option<(usize, Option<Error>)> {
        let is_busy =
            self.batch.is_underway() || self.offer.is_underway() || !self.underway.is_empty();
        (self.unsent == 0 && !is_busy).then(|| (self.buffer.shape.len(), self.error))
    }
}
