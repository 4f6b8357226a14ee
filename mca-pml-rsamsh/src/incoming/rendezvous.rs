//! The receiver's part of a rendezvous. Data that lies in one piece at both ends is fetched by a get, which the
//! receiver can finish alone. Other data is packed by the sender while the receiver unpacks it.

use config::Counter;
use shm::{PeerId, Source};

use super::arrival::Arrival;
use super::receive::{Fetch, Receive, Rendezvous};
use super::{Incoming, claim};
use crate::open_mpi::COUNTS;
use crate::outgoing::Outgoing;
use crate::wire::{ControlMessage, Cts, Rts};

impl Incoming {
    pub(super) fn note_rts(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        mut rts: Rts,
        bytes: Source<'_>,
    ) -> Option<bool> {
        [0, rts.len].contains(&bytes.len()).then_some(())?;
        COUNTS.raise_alone(Counter::PmlReceives);
        rts.envelope = rts.envelope.sent_by(from);
        if self.posted.find_receive(rts.envelope).is_some() {
            if !claim(outgoing, from, &mut rts) {
                return Some(false);
            }
            if let Some(receive) = self.take_receive(rts.envelope) {
                self.accept(outgoing, receive, rts, bytes);
                return Some(true);
            }
        }
        let data = self.buffers.copy(bytes);
        self.keep(outgoing, rts.envelope, Arrival { data, rts: Some(rts) });
        Some(false)
    }

    /// Drops the offer, unless a search has come across it already.
    pub(super) fn note_cancel(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        rts: Rts,
    ) -> Option<bool> {
        if let Some(&key) = self.cancellable.get(&(from, rts.serial)) {
            self.remove(outgoing, key, from);
            if rts.serial.word().is_none() {
                outgoing.send_control(from, ControlMessage::CancelAck(rts.key));
            }
        }
        Some(false)
    }

    /// Starts to receive what an offer that has been claimed holds. `bytes` is all of that, or nothing.
    pub(super) fn accept(
        &mut self,
        outgoing: &mut Outgoing,
        mut receive: Receive,
        rts: Rts,
        bytes: Source<'_>,
    ) {
        let (from, senders_key) = (rts.envelope.source(), rts.key);
        let len = rts.len.min(receive.unpacker.remaining());
        self.bind(&mut receive, rts.envelope, rts.len);
        if bytes.len() >= len {
            outgoing.send_control(from, ControlMessage::Fin(senders_key));
            receive.unpacker.unpack(bytes);
            return outgoing.requests.complete(receive.request);
        }
        if from == PeerId::OWN {
            outgoing
                .copy_own(senders_key, &mut receive.unpacker)
                .expect("a send to the own rank vanished after it was matched");
            return outgoing.requests.complete(receive.request);
        }
        let (key, mut remaining) = (self.rendezvous.vacant_key(), 0);
        if rts.address != 0
            && let Some(sink) = receive.unpacker.take_in_place(len)
        {
            self.fetches.push_back(Fetch { from, address: rts.address, sink, key });
        } else {
            outgoing.send_control(
                from,
                ControlMessage::Cts(Cts { senders_key, receivers_key: key, len }),
            );
            remaining = len;
        }
        self.rendezvous.insert(Rendezvous { receive, from, senders_key, remaining });
    }

    pub fn note_fetched(&mut self, outgoing: &mut Outgoing, key: usize) {
        let Rendezvous { receive, from, senders_key, .. } = self.rendezvous.remove(key);
        outgoing.send_control(from, ControlMessage::Fin(senders_key));
        outgoing.requests.complete(receive.request);
    }

    pub(super) fn note_data(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        key: usize,
        bytes: Source<'_>,
    ) -> Option<bool> {
        let rendezvous = self
            .rendezvous
            .get_mut(key)
            .filter(|rendezvous| rendezvous.from == from && rendezvous.remaining > 0)?;
        rendezvous.remaining = rendezvous.remaining.checked_sub(bytes.len())?;
        rendezvous.receive.unpacker.unpack(bytes);
        let is_whole = rendezvous.remaining == 0;
        if is_whole {
            outgoing.requests.complete(self.rendezvous.remove(key).receive.request);
        }
        Some(is_whole)
    }
}
