//! The receiver's part of a rendezvous. Data that lies in one piece at both ends is fetched by a get, which the
//! receiver can finish alone. Other data is packed by the sender while the receiver unpacks it.

use config::Counter;
use runtime::COUNTS;
use shm::{PeerId, Sink, Source};

use super::arrival::Arrival;
use super::{Incoming, Receive, claim};
use crate::outgoing::Outgoing;
use crate::wire::{Clear, Control, Offer};

/// A receive that has matched an offer.
pub struct Transfer {
    receive: Receive,
    from: PeerId,
    senders_key: usize,
    /// What the sender has yet to pack.
    left: usize,
}

/// A get to start. Its end is to be told to [`Incoming::note_fetched`].
pub struct Fetch {
    pub from: PeerId,
    pub address: u64,
    pub sink: Sink<'static>,
    pub key: usize,
}

impl Incoming {
    pub(super) fn note_offer(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        mut offer: Offer,
        bytes: Source<'_>,
    ) -> Option<bool> {
        [0, offer.len].contains(&bytes.len()).then_some(())?;
        COUNTS.raise_alone(Counter::PmlReceives);
        offer.envelope = offer.envelope.sent_by(from);
        if self.posted.find_receive(offer.envelope).is_some() {
            if !claim(outgoing, from, &mut offer) {
                return Some(false);
            }
            if let Some(receive) = self.take_receive(offer.envelope) {
                self.accept(outgoing, receive, offer, bytes);
                return Some(true);
            }
        }
        let data = self.store.copy(bytes);
        self.keep(outgoing, offer.envelope, Arrival { data, offer: Some(offer) });
        Some(false)
    }

    /// Drops the offer, unless a search has come across it already.
    pub(super) fn note_withdrawn(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        offer: Offer,
    ) -> Option<bool> {
        if let Some(&key) = self.withdrawable.get(&(from, offer.serial)) {
            self.remove(outgoing, key, from);
            if offer.serial.word().is_none() {
                outgoing.send_control(from, Control::Dropped(offer.key));
            }
        }
        Some(false)
    }

    /// Starts to receive what an offer that has been claimed holds. `bytes` is all of that, or nothing.
    pub(super) fn accept(
        &mut self,
        outgoing: &mut Outgoing,
        mut receive: Receive,
        offer: Offer,
        bytes: Source<'_>,
    ) {
        let (from, senders_key) = (offer.envelope.source(), offer.key);
        let len = offer.len.min(receive.room.remaining());
        self.bind(&mut receive, offer.envelope, offer.len);
        if bytes.len() >= len {
            outgoing.send_control(from, Control::Taken(senders_key));
            receive.room.unpack(bytes);
            return outgoing.requests.complete(receive.request);
        }
        if from == PeerId::OWN {
            outgoing.copy_own(senders_key, &mut receive.room).expect("a claimed offer stays");
            return outgoing.requests.complete(receive.request);
        }
        let (key, mut left) = (self.transfers.vacant_key(), 0);
        if offer.address != 0
            && let Some(sink) = receive.room.take_in_place(len)
        {
            self.fetches.push_back(Fetch { from, address: offer.address, sink, key });
        } else {
            outgoing
                .send_control(from, Control::Clear(Clear { senders_key, receivers_key: key, len }));
            left = len;
        }
        self.transfers.insert(Transfer { receive, from, senders_key, left });
    }

    pub fn note_fetched(&mut self, outgoing: &mut Outgoing, key: usize) {
        let Transfer { receive, from, senders_key, .. } = self.transfers.remove(key);
        outgoing.send_control(from, Control::Taken(senders_key));
        outgoing.requests.complete(receive.request);
    }

    pub(super) fn note_data(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        key: usize,
        bytes: Source<'_>,
    ) -> Option<bool> {
        let transfer = self
            .transfers
            .get_mut(key)
            .filter(|transfer| transfer.from == from && transfer.left > 0)?;
        transfer.left = transfer.left.checked_sub(bytes.len())?;
        transfer.receive.room.unpack(bytes);
        let is_whole = transfer.left == 0;
        if is_whole {
            outgoing.requests.complete(self.transfers.remove(key).receive.request);
        }
        Some(is_whole)
    }
}
