//! Decodes the records that peers send, and receives eager and zero-copy messages.

use std::ops::ControlFlow;

use config::{Counter, MAX_PAYLOAD};
use policy::tuning;
use shm::{Malformed, Message, PeerId, Place, Source, Verdict, entry};

use super::Incoming;
use super::arrival::{Arrival, Data};
use super::receive::{PartialMessage, Receive};
use crate::aliases::INTRODUCTION;
use crate::matching::Envelope;
use crate::open_mpi::COUNTS;
use crate::outgoing::Outgoing;
use crate::wire::{
    CANCEL, CANCEL_ACK, CTS, ControlMessage, DATA, EAGER, FIN, FIRST, First, INVITATION, NEXT, RTS,
    Rts, ZERO_COPY,
};

const MALFORMED: Malformed = "a malformed MPI message";

impl Incoming {
    /// Handles one record from a peer's ring. The verdict says whether to read on, or that the record is malformed.
    #[inline(always)]
    pub fn deliver(&mut self, outgoing: &mut Outgoing, message: Message<'_>) -> Verdict {
        #[cfg(test)]
        crate::open_mpi::note_record(message);
        let Message { from, tag, mut bytes } = message;
        let is_end_of_a_wait = if tag == EAGER {
            let envelope = bytes.take::<Envelope>().ok_or(MALFORMED)?;
            if envelope.context() < Envelope::FIRST_ALIAS {
                self.deliver_whole(outgoing, envelope.sent_by(from), bytes)
            } else {
                self.deliver_aliased(outgoing, from, envelope, bytes).ok_or(MALFORMED)?
            }
        } else {
            self.deliver_other(outgoing, message).ok_or(MALFORMED)?
        };
        // With no receive left, the program is about to return from its wait, and may well post a receive for the next
        // message. Leaving that message in the ring saves copying it to the unexpected queue.
        Ok(if is_end_of_a_wait && self.posted.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    /// Gives a whole eager message to its receive, or copies it to the unexpected queue. Returns whether a receive was
    /// posted for it.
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

    /// Like [`Self::deliver_whole`] for a communicator that has an alias, or notes an introduction. `None` means that the
    /// record is malformed.
    #[inline(never)]
    fn deliver_aliased(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        envelope: Envelope,
        mut bytes: Source<'_>,
    ) -> Option<bool> {
        if envelope.context() != INTRODUCTION {
            return Some(self.deliver_whole(
                outgoing,
                self.aliases.translate(from, envelope),
                bytes,
            ));
        }
        self.aliases.note_introduction(from, envelope.tag() as u32, bytes.take()?)?;
        if let Some(stale) = self.aliases.take_stale() {
            self.forget_context(outgoing, stale);
        }
        Some(false)
    }

    /// Copies a zero-copy message out of its sender's arena, answers with a FIN, and returns whether a receive was
    /// posted for it. `None` means that the arena is not mapped yet or the sender has recalled the message, which then
    /// comes again as a plain eager one.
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
        let envelope = self.aliases.translate(from, rts.envelope);
        let was_awaited = self.deliver_whole(outgoing, envelope, data.source(0, rts.len)?);
        outgoing.send_control(from, ControlMessage::Fin(rts.key));
        COUNTS.add(Counter::MappedCopies, 1);
        Some(was_awaited)
    }

    /// Handles any record but `EAGER`. Returns whether it has matched a receive or completed a request, or `None` if
    /// the record is malformed.
    #[inline(never)]
    fn deliver_other(
        &mut self,
        outgoing: &mut Outgoing,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Option<bool> {
        match tag {
            FIRST => {
                let First { envelope, len } =
                    bytes.take().filter(|first: &First| first.len <= tuning::EARLY_MAX)?;
                COUNTS.raise_alone(Counter::PmlReceives);
                let partial = PartialMessage {
                    envelope: self.aliases.translate(from, envelope),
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
            INVITATION => {
                *entry(&mut outgoing.invitations, from) = bytes.take::<u8>()? != 0;
                Some(false)
            }
            _ => None,
        }
    }

    /// Unpacks a whole message into `receive`, and completes the request.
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

    /// Adds `bytes` to an eager message that comes in pieces. It looks for a receive at each piece until it finds one,
    /// since the program may have posted it meanwhile. Returns whether a receive has completed, or `None` if the piece
    /// is too long.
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
                self.invitations.note_unexpected(outgoing, from, copy.len());
                self.keep(outgoing, envelope, Arrival { data: Data::Long(copy), rts: None })
            }
            _ => *entry(&mut self.partials, from) = Some(partial),
        }
        Some(false)
    }
}
