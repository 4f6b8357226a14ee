//! Sends that could not finish at once: those that wait for room, and those that wait for their receiver.

mod buffered;
mod cancelling;
mod encoder;
mod serials;
mod zero_copy;

use config::{Counter, Settings};
use policy::tuning;
use runtime::note_unfinished;
use shm::{Backlogs, PeerId, Refusal, RtsTable, Sender};
use slab::Slab;

use crate::open_mpi::{COUNTS, Pending, Unpacker};
use crate::requests::Requests;
use crate::wire::{ControlMessage, Cts, Rts, Serial};
pub use buffered::Buffered;
use buffered::DataCopy;
use encoder::Encoder;
pub use encoder::OutgoingMessage;
use serials::Serials;

/// What holds a send's data.
pub enum Owner {
    Request(Pending),
    Buffered(DataCopy),
    /// The send has been cancelled, and only its key is left in a backlog.
    Nobody,
}

#[derive(Clone, Copy)]
enum Stage {
    Queued,
    RtsSent(Rts),
    /// With what is left of it in `len`.
    SendingData(Cts),
}

struct PendingSend {
    message: OutgoingMessage,
    stage: Stage,
    owner: Owner,
}

pub struct Outgoing {
    pub encoder: Encoder,
    pub requests: Requests,
    sends: Slab<PendingSend>,
    /// ControlMessage messages that found no room. They may overtake sends, since a peer may be waiting for them.
    controls: Backlogs<ControlMessage>,
    /// The keys of the sends in [`Stage::Queued`].
    queued: Backlogs<usize>,
    /// The keys of the sends in [`Stage::SendingData`].
    sending_data: Backlogs<usize>,
    /// By peer, how many more sends are copied because that peer has left a zero-copy message unread.
    zero_copy_pauses: Vec<u32>,
    serials: Serials,
}

impl Outgoing {
    pub fn new(mut sender: Sender, settings: &Settings, requests: Requests) -> Self {
        let rts_table = sender.link(PeerId::OWN).ok().and_then(|link| link.rts_table().cloned());
        let (sends, controls, queued, sending_data, zero_copy_pauses) = Default::default();
        let serials =
            Serials::new(rts_table.expect("the PML has no link from this process to itself"));
        Self {
            encoder: Encoder::new(sender, settings),
            requests,
            sends,
            controls,
            queued,
            sending_data,
            zero_copy_pauses,
            serials,
        }
    }

    /// Whether any send or notice needs more polls.
    pub fn has_unfinished(&self) -> bool {
        !self.sends.is_empty() || self.has_backlog() || !self.requests.ended.is_empty()
    }

    /// Whether a message or a notice for a member has yet to get into its ring.
    pub fn has_queued_for(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.controls.waiting().iter().chain(self.queued.waiting()).any(|to| is_member(*to))
    }

    /// Whether [`Self::flush`] has anything to do.
    pub fn has_backlog(&self) -> bool {
        !(self.controls.is_empty() & self.queued.is_empty() & self.sending_data.is_empty())
    }

    /// Whether a new message to `to` would overtake another.
    #[inline(always)]
    pub fn has_queued(&self, to: PeerId) -> bool {
        self.queued.has_waiting(to)
    }

    /// Whether it is eager, and has nothing to wait for but room.
    #[inline(always)]
    fn may_go_now(&self, message: &OutgoingMessage) -> bool {
        !self.has_queued(message.to)
            && self.encoder.is_eager(message)
            && !self.encoder.is_held_back(message)
    }

    /// Sends as much as it can without keeping anything, and returns whether that was all.
    #[inline(always)]
    pub fn try_send(&mut self, message: &mut OutgoingMessage) -> bool {
        self.may_go_now(message) && self.encoder.send_eager(message).is_ok()
    }

    /// Likewise, but it sends all or nothing.
    pub fn try_send_whole(&mut self, message: &mut OutgoingMessage) -> bool {
        self.may_go_now(message) && self.encoder.send_whole(message).is_ok()
    }

    /// Takes over a send that [`Self::try_send`] has not finished.
    pub fn keep(&mut self, message: OutgoingMessage, owner: Owner) {
        let (to, is_eager) = (message.to, self.encoder.is_eager(&message));
        if let Owner::Request(pending) = &owner {
            pending.request().set_key(self.sends.vacant_key());
        }
        let key = self.sends.insert(PendingSend { message, stage: Stage::Queued, owner });
        note_unfinished();
        if is_eager || self.has_queued(to) || self.advance(key).is_err() {
            COUNTS.add(Counter::QueuedSends, 1);
            self.queued.push_back(to, key);
            if self.queued.len(to).is_multiple_of(tuning::SENDS_PER_RETRY) {
                self.flush_queued(to);
            }
        }
    }

    /// Sends what it can of a buffered message, and keeps the rest.
    pub fn send_buffered(&mut self, buffered: Buffered) {
        let (mut message, copy) = buffered.into_parts();
        if self.try_send(&mut message) {
            copy.end_with(message);
        } else {
            self.keep(message, Owner::Buffered(copy));
        }
    }

    pub fn send_control(&mut self, to: PeerId, control: ControlMessage) {
        if self.encoder.send_control(to, control).is_err() {
            self.controls.push_back(to, control);
            note_unfinished();
        }
    }

    /// Gets a queued send out of that stage.
    fn advance(&mut self, key: usize) -> Result<(), Refusal> {
        let PendingSend { message, stage, owner } = &mut self.sends[key];
        if let Owner::Nobody = owner {
            self.finish(key);
        } else if self.encoder.is_eager(message) {
            if self.encoder.is_held_back(message) {
                return Err(Refusal::Full);
            }
            let short = message.data.in_place().filter(|_| !message.is_begun);
            if !short
                .is_some_and(|bytes| self.encoder.send_short(message.to, message.envelope, bytes))
            {
                self.encoder.send_eager(message)?;
            }
            self.finish(key);
        } else {
            let can_cancel = matches!(owner, Owner::Request(_)) && !message.is_blocking;
            let serial = if can_cancel { self.serials.take() } else { Serial::NONE };
            let rts = self.encoder.send_rts(message, key, serial);
            *stage = Stage::RtsSent(rts.inspect_err(|_| self.serials.give_back(serial))?);
        }
        Ok(())
    }

    fn remove(&mut self, key: usize) -> PendingSend {
        let send = self.sends.remove(key);
        if let Stage::RtsSent(rts) = send.stage {
            self.serials.give_back(rts.serial);
        }
        send
    }

    fn finish(&mut self, key: usize) {
        let PendingSend { message, owner, .. } = self.remove(key);
        match owner {
            Owner::Request(pending) => self.requests.complete(pending),
            Owner::Buffered(copy) => copy.end_with(message),
            Owner::Nobody => {}
        }
    }

    /// Sends what there is room for, and returns how many steps that took. As stock transports do, it takes a
    /// message as sent if its peer has finalized without it.
    #[inline(never)]
    pub fn flush(&mut self) -> usize {
        self.flush_each(|outgoing| &outgoing.controls, Self::flush_controls)
            + self.flush_each(|outgoing| &outgoing.queued, Self::flush_queued)
            + self.flush_each(|outgoing| &outgoing.sending_data, Self::flush_data)
    }

    /// Calls `flush` for each peer that has anything in one of the backlogs, and adds up the steps that it took.
    fn flush_each<T>(
        &mut self,
        backlogs: impl Fn(&Self) -> &Backlogs<T>,
        flush: impl Fn(&mut Self, PeerId) -> usize,
    ) -> usize {
        let (mut round, mut steps) = (backlogs(self).round(), 0);
        while let Some(to) = round.next(backlogs(self)) {
            steps += flush(self, to);
        }
        steps
    }

    fn flush_controls(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&mut control) = self.controls.front(to)
            && let Ok(()) | Err(Refusal::Gone) = self.encoder.send_control(to, control)
        {
            self.controls.pop_front(to);
            steps += 1;
        }
        steps
    }

    fn flush_queued(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&mut key) = self.queued.front(to) {
            match self.advance(key) {
                Ok(()) => {}
                Err(Refusal::Gone) => self.finish(key),
                Err(_) => break,
            }
            self.queued.pop_front(to);
            steps += 1;
        }
        steps
    }

    fn flush_data(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while steps < tuning::PIECES_PER_POLL
            && let Some(&mut key) = self.sending_data.front(to)
            && let PendingSend { message, stage: Stage::SendingData(cts), .. } =
                &mut self.sends[key]
        {
            match self.encoder.send_data(message, cts.receivers_key, cts.len) {
                Ok(sent) => cts.len -= sent,
                Err(Refusal::Gone) => cts.len = 0,
                Err(_) => break,
            }
            if cts.len == 0 {
                self.sending_data.pop_front(to);
                self.finish(key);
            }
            steps += 1;
        }
        steps
    }

    /// The table of a peer that has not gone.
    pub fn rts_table_of(&mut self, peer: PeerId) -> Option<&RtsTable> {
        self.encoder.sender.link(peer).ok()?.rts_table()
    }

    fn awaiting_answer(&mut self, to: PeerId, key: usize) -> Option<&mut PendingSend> {
        self.sends
            .get_mut(key)
            .filter(|send| send.message.to == to && matches!(send.stage, Stage::RtsSent(_)))
    }

    /// Ends a send whose receiver has what it wants. Like the next two, it fails if there is no such offer.
    pub fn note_fin(&mut self, from: PeerId, key: usize) -> Option<()> {
        self.awaiting_answer(from, key)?;
        self.finish(key);
        Some(())
    }

    pub fn note_cts(&mut self, from: PeerId, cts: Cts) -> Option<()> {
        let send = self
            .awaiting_answer(from, cts.senders_key)
            .filter(|send| cts.len <= send.message.data.len())?;
        if let Stage::RtsSent(rts) = std::mem::replace(&mut send.stage, Stage::SendingData(cts)) {
            self.serials.give_back(rts.serial);
        }
        self.sending_data.push_back(from, cts.senders_key);
        Some(())
    }

    /// Copies what this process has offered to itself.
    pub fn copy_own(&mut self, key: usize, unpacker: &mut Unpacker) -> Option<()> {
        unpacker.unpack_from(&mut self.awaiting_answer(PeerId::OWN, key)?.message.data);
        self.note_fin(PeerId::OWN, key)
    }
}
