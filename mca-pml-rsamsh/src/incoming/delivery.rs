//! Reading what peers send, and the eager protocol.

use std::ops::ControlFlow;

use config::{Counter, MAX_PAYLOAD};
use runtime::COUNTS;
use shm::{Malformed, Message, PeerId, Place, Source, Verdict, entry};

use super::arrival::{Arrival, Data};
use super::{Incoming, Receive};
use crate::matching::Envelope;
use crate::outgoing::Outgoing;
use crate::wire::{
    CLEAR, Control, DATA, DROPPED, EAGER, FIRST, First, LOAN, NEXT, OFFER, Offer, TAKEN, WITHDRAWN,
};

const MALFORMED: Malformed = "a malformed MPI message";

/// An eager message of which `left` bytes have yet to come. Until it has a receive, they are copied. It joins
/// the unexpected queue only once it is whole, which keeps its place, as its sender starts no other before.
pub struct Partial {
    envelope: Envelope,
    left: usize,
    copy: Vec<u8>,
    receive: Option<Receive>,
}

impl Incoming {
    #[inline(always)]
    pub fn deliver(&mut self, outgoing: &mut Outgoing, message: Message<'_>) -> Verdict {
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
    fn deliver_loan(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        offer: Offer,
    ) -> Option<bool> {
        let link = outgoing.encoder.sender.link(from).ok()?;
        let Place::Mapped(segment, offset) = link.arena()?.find(offer.address, offer.len) else {
            return None;
        };
        let data =
            offer.serial.decide(link.rts_table()?)?.then(|| segment.part(offset, offer.len))?;
        let was_awaited =
            self.deliver_whole(outgoing, offer.envelope.sent_by(from), data.source(0, offer.len)?);
        outgoing.send_control(from, Control::Taken(offer.key));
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
                let partial = Partial {
                    envelope: envelope.sent_by(from),
                    left: len,
                    copy: Vec::new(),
                    receive: None,
                };
                self.add_piece(outgoing, from, partial, bytes)
            }
            NEXT => {
                let partial = entry(&mut self.partials, from).take()?;
                self.add_piece(outgoing, from, partial, bytes)
            }
            OFFER => self.note_offer(outgoing, from, bytes.take()?, bytes),
            LOAN => {
                let offer = bytes.take().filter(|offer: &Offer| offer.len <= MAX_PAYLOAD)?;
                Some(self.deliver_loan(outgoing, from, offer).unwrap_or(false))
            }
            WITHDRAWN => self.note_withdrawn(outgoing, from, bytes.take()?),
            DATA => self.note_data(outgoing, from, bytes.take()?, bytes),
            CLEAR => outgoing.note_clear(from, bytes.take()?).map(|()| false),
            TAKEN => outgoing.note_taken(from, bytes.take()?).map(|()| true),
            DROPPED => outgoing.note_dropped(from, bytes.take()?).map(|()| true),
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
        receive.room.unpack(bytes);
        outgoing.requests.complete(receive.request);
    }

    #[inline(never)]
    fn keep_copy(&mut self, outgoing: &mut Outgoing, envelope: Envelope, bytes: Source<'_>) {
        let data = self.store.copy(bytes);
        self.keep(outgoing, envelope, Arrival { data, offer: None });
    }

    fn add_piece(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        mut partial: Partial,
        bytes: Source<'_>,
    ) -> Option<bool> {
        let Partial { envelope, left, .. } = partial;
        partial.left = left.checked_sub(bytes.len())?;
        if partial.receive.is_none()
            && let Some(mut receive) = self.take_receive(envelope)
        {
            self.bind(&mut receive, envelope, partial.copy.len() + left);
            receive.room.unpack(partial.copy.as_slice().into());
            self.store.recycle(Data::Long(std::mem::take(&mut partial.copy)));
            partial.receive = Some(receive);
            self.filling += 1;
        }
        if let Some(receive) = &mut partial.receive {
            receive.room.unpack(bytes);
        } else {
            if partial.copy.capacity() == 0 {
                partial.copy = self.store.take(left);
            }
            bytes.append_to(&mut partial.copy);
        }
        match partial {
            Partial { left: 0, receive: Some(receive), .. } => {
                outgoing.requests.complete(receive.request);
                self.filling -= 1;
                return Some(true);
            }
            Partial { left: 0, copy, .. } => {
                self.keep(outgoing, envelope, Arrival { data: Data::Long(copy), offer: None })
            }
            _ => *entry(&mut self.partials, from) = Some(partial),
        }
        Some(false)
    }
}
