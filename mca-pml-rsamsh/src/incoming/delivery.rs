//! Reading what peers send, and the eager protocol.

use std::ops::ControlFlow;

use config::{Counter, MAX_PAYLOAD};
use shm::{Malformed, Message, PeerId, Place, Source, Verdict, entry};

use super::Incoming;
use super::arrival::{Arrival, Data};
use super::receive::{PartialMessage, Receive};
use crate::matching::Envelope;
use crate::open_mpi::COUNTS;
use crate::outgoing::Outgoing;
use crate::wire::{
    CANCEL, CANCEL_ACK, CTS, ControlMessage, DATA, EAGER, FIN, FIRST, First, NEXT, RTS, Rts,
    ZERO_COPY,
};

const MALFORMED: Malformed = "a malformed MPI message";

impl Incoming {
    #[inline(always)]
    pub fn deliver(&mut self, outgoing: &mut Outgoing, message: Message<'_>) -> Verdict {
        #[cfg(test)]
        crate::open_mpi::note_record(message);
        let Message { from, tag, mut bytes } = message;
        let is_end_of_a_wait = if tag == EAGER {
            let envelope = bytes.take::<Envelope>().ok_or(MALFORMED)?.sent_by(from);
            self.deliver_whole(outgoing, envelope, bytes)
        } else {
            self.deliver_other(outgoing, message).ok_or(MALFORMED)?
        };
        // The program is about to go on, and may well post a receive for the next message. That saves a copy.
        Ok(if is_end_of_a_wait && self.posted.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    /// Returns whether a receive was waiting for it.
    #[inline(always)]
    fn deliver_whole(
        &mut self,
        outgoing: &mut Outgoing,
        envelope: Envelope,
        bytes: Source<'_>,
    ) -> bool {
        COUNTS.raise_alone(Counter::PmlReceives);
        let receive = self.take_receive(envelope);
        let was_awaited = receive.is_some();
        match receive {
            Some(receive) => self.fill(outgoing, receive, envelope, bytes),
            None => self.keep_copy(outgoing, envelope, bytes),
        }
        was_awaited
    }

    /// `None` if it is passed over, because it is not mapped yet or has been recalled.
    fn deliver_zero_copy(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        rts: Rts,
    ) -> Option<bool> {
        let link = outgoing.encoder.sender.link(from).ok()?;
        let Place::Mapped(segment, offset) = link.arena()?.find(rts.address, rts.len) else {
            return None;
        };
        let data = rts.serial.decide(link.rts_table()?)?.then(|| segment.part(offset, rts.len))?;
        let was_awaited =
            self.deliver_whole(outgoing, rts.envelope.sent_by(from), data.source(0, rts.len)?);
        outgoing.send_control(from, ControlMessage::Fin(rts.key));
        COUNTS.add(Counter::MappedCopies, 1);
        Some(was_awaited)
    }

    /// Returns whether a receive has been matched or a request completed, unless the message is malformed.
    #[inline(never)]
    fn deliver_other(
        &mut self,
        outgoing: &mut Outgoing,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Option<bool> {
        match tag {
            FIRST => {
                let First { envelope, len } =
                    bytes.take().filter(|first: &First| first.len <= MAX_PAYLOAD)?;
                COUNTS.raise_alone(Counter::PmlReceives);
                let partial = PartialMessage {
                    envelope: envelope.sent_by(from),
                    remaining: len,
                    copy: Vec::new(),
                    receive: None,
                };
                self.add_piece(outgoing, from, partial, bytes)
            }
            NEXT => {
                let partial = entry(&mut self.partials, from).take()?;
                self.add_piece(outgoing, from, partial, bytes)
            }
            RTS => self.note_rts(outgoing, from, bytes.take()?, bytes),
            ZERO_COPY => {
                let rts = bytes.take().filter(|rts: &Rts| rts.len <= MAX_PAYLOAD)?;
                Some(self.deliver_zero_copy(outgoing, from, rts).unwrap_or(false))
            }
            CANCEL => self.note_cancel(outgoing, from, bytes.take()?),
            DATA => self.note_data(outgoing, from, bytes.take()?, bytes),
            CTS => outgoing.note_cts(from, bytes.take()?).map(|()| false),
            FIN => outgoing.note_fin(from, bytes.take()?).map(|()| true),
            CANCEL_ACK => outgoing.end_as_cancelled(from, bytes.take()?).map(|()| true),
            _ => None,
        }
    }

    /// Completes a receive with a whole message.
    #[inline(always)]
    pub(super) fn fill(
        &mut self,
        outgoing: &mut Outgoing,
        mut receive: Receive,
        envelope: Envelope,
        bytes: Source<'_>,
    ) {
        self.bind(&mut receive, envelope, bytes.len());
        receive.unpacker.unpack(bytes);
        outgoing.requests.complete(receive.request);
    }

    #[inline(never)]
    fn keep_copy(&mut self, outgoing: &mut Outgoing, envelope: Envelope, bytes: Source<'_>) {
        let data = self.buffers.copy(bytes);
        self.keep(outgoing, envelope, Arrival { data, rts: None });
    }

    fn add_piece(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        mut partial: PartialMessage,
        bytes: Source<'_>,
    ) -> Option<bool> {
        let PartialMessage { envelope, remaining, .. } = partial;
        partial.remaining = remaining.checked_sub(bytes.len())?;
        if partial.receive.is_none()
            && let Some(mut receive) = self.take_receive(envelope)
        {
            self.bind(&mut receive, envelope, partial.copy.len() + remaining);
            receive.unpacker.unpack(partial.copy.as_slice().into());
            self.buffers.recycle(Data::Long(std::mem::take(&mut partial.copy)));
            partial.receive = Some(receive);
            self.partials_matched += 1;
        }
        if let Some(receive) = &mut partial.receive {
            receive.unpacker.unpack(bytes);
        } else {
            if partial.copy.capacity() == 0 {
                partial.copy = self.buffers.take(remaining);
            }
            bytes.append_to(&mut partial.copy);
        }
        match partial {
            PartialMessage { remaining: 0, receive: Some(receive), .. } => {
                outgoing.requests.complete(receive.request);
                self.partials_matched -= 1;
                return Some(true);
            }
            PartialMessage { remaining: 0, copy, .. } => {
                self.keep(outgoing, envelope, Arrival { data: Data::Long(copy), rts: None })
            }
            _ => *entry(&mut self.partials, from) = Some(partial),
        }
        Some(false)
    }
}
