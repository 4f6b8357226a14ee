//! The receiver's part of a rendezvous. Data that is contiguous at both ends is fetched by a get, which needs no help
//! from the sender, and a FIN follows. For other data the receiver sends a CTS, and unpacks the pieces while the sender
//! packs them.

use config::Counter;
use policy::Flow;
use shm::{PeerId, Source};

use super::arrival::Arrival;
use super::receive::{Fetch, Receive, Rendezvous};
use super::{Incoming, claim};
use crate::open_mpi::COUNTS;
use crate::outgoing::Outgoing;
use crate::wire::{ControlMessage, Cts, Rts};

impl Incoming {
    /// Matches an RTS with a posted receive, or appends it to the unexpected queue. Returns whether it was matched, or
    /// `None` if `bytes` is neither all of the data nor empty.
    pub(super) fn note_rts(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        mut rts: Rts,
        bytes: Source<'_>,
    ) -> Option<bool> {
        [0, rts.len].contains(&bytes.len()).then_some(())?;
        COUNTS.raise_alone(Counter::PmlReceives);
        rts.envelope = self.aliases.translate(from, rts.envelope);
        let was_awaited = self.posted.find_receive(rts.envelope).is_some();
        self.invitations.note_rts(outgoing, from, rts.len, was_awaited);
        if was_awaited {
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

    /// Handles a CANCEL by dropping its RTS from the unexpected queue. The RTS may be gone already, because it was
    /// matched or a search found it cancelled.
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

    /// Starts to receive the message of an `rts` that can no longer be cancelled. `bytes` is the data that came with
    /// the RTS, which is all of the message or nothing.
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
        let (key, mut remaining, mut lease) = (self.rendezvous.vacant_key(), 0, None);
        let sent_before = outgoing.bytes_ended;
        if rts.address != 0
            && let Some(sink) = receive.unpacker.take_in_place(len)
        {
            lease = outgoing.lease(from, sink.as_source());
            let flow = match self.last_flow {
                Flow::OneWay => Flow::between(len, Some(outgoing.bytes_begun - sent_before)),
                flow => flow,
            };
            self.fetches.push_back(Fetch { from, address: rts.address, sink, key, flow });
        } else {
            outgoing.send_control(
                from,
                ControlMessage::Cts(Cts { senders_key, receivers_key: key, len }),
            );
            outgoing.awaited.add(from);
            remaining = len;
        }
        self.rendezvous.insert(Rendezvous {
            receive,
            from,
            senders_key,
            remaining,
            len,
            sent_before,
            lease,
        });
    }

    /// Completes the rendezvous `key`, whose get has ended, and sends the FIN that completes the send.
    pub fn note_fetched(&mut self, outgoing: &mut Outgoing, key: usize) {
        let Rendezvous { receive, from, senders_key, len, sent_before, lease, .. } =
            self.rendezvous.remove(key);
        self.last_flow = Flow::between(len, Some(outgoing.bytes_begun - sent_before));
        drop(lease);
        outgoing.send_control(from, ControlMessage::Fin(senders_key));
        outgoing.requests.complete(receive.request);
    }

    /// Unpacks a `DATA` piece of the rendezvous `key`. Returns whether that has completed the receive, or `None` if no
    /// such piece was asked for.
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
            outgoing.awaited.remove(from);
            outgoing.requests.complete(self.rendezvous.remove(key).receive.request);
        }
        Some(is_whole)
    }
}
