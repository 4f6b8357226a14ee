//! Sends that could not finish at once: those that wait for room, and those that wait for their receiver.

mod buffered;
mod cancelling;
mod encoder;
mod loans;

use config::{Counter, Settings};
use opal::datatype::Unpacker;
use opal::pml::request::Pending;
use policy::tuning;
use runtime::{COUNTS, note_unfinished};
use shm::{Backlogs, PeerId, Refusal, RtsTable, Sender};
use slab::Slab;

use crate::requests::Requests;
use crate::wire::{Clear, Control, Offer, Serial};
pub use buffered::Buffered;
use buffered::DataCopy;
use cancelling::Serials;
use encoder::Encoder;
pub use encoder::Message;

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
    Offered(Offer),
    /// With what is left of it in `len`.
    Cleared(Clear),
}

struct Send {
    message: Message,
    stage: Stage,
    owner: Owner,
}

pub struct Outgoing {
    pub encoder: Encoder,
    pub requests: Requests,
    sends: Slab<Send>,
    /// Control messages that found no room. They may overtake sends, since a peer may be waiting for them.
    controls: Backlogs<Control>,
    /// The keys of the sends in [`Stage::Queued`].
    queued: Backlogs<usize>,
    /// The keys of the sends in [`Stage::Cleared`].
    cleared: Backlogs<usize>,
    /// By peer, how many more sends are copied because that peer has left a zero-copy message unread.
    unlent: Vec<u32>,
    serials: Serials,
}

impl Outgoing {
    pub fn new(mut sender: Sender, settings: &Settings, requests: Requests) -> Self {
        let offers = sender.link(PeerId::OWN).ok().and_then(|link| link.rts_table().cloned());
        let (sends, controls, queued, cleared, unlent) = Default::default();
        let serials = Serials::new(offers.expect("a node reaches itself"));
        Self {
            encoder: Encoder::new(sender, settings),
            requests,
            sends,
            controls,
            queued,
            cleared,
            unlent,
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
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !(self.controls.is_empty() & self.queued.is_empty() & self.cleared.is_empty())
    }

    /// Whether a new message to `to` would overtake another.
    #[inline(always)]
    pub fn has_queued(&self, to: PeerId) -> bool {
        self.queued.has_waiting(to)
    }

    /// Whether it is eager, and has nothing to wait for but room.
    #[inline(always)]
    fn may_go_now(&self, message: &Message) -> bool {
        !self.has_queued(message.to)
            && self.encoder.is_eager(message)
            && !self.encoder.is_held_back(message)
    }

    /// Sends as much as it can without keeping anything, and returns whether that was all.
    #[inline(always)]
    pub fn try_send(&mut self, message: &mut Message) -> bool {
        self.may_go_now(message) && self.encoder.send_eager(message).is_ok()
    }

    /// Likewise, but it sends all or nothing.
    pub fn try_send_whole(&mut self, message: &mut Message) -> bool {
        self.may_go_now(message) && self.encoder.send_whole(message).is_ok()
    }

    /// Takes over a send that [`Self::try_send`] has not finished.
    pub fn keep(&mut self, message: Message, owner: Owner) {
        let (to, is_eager) = (message.to, self.encoder.is_eager(&message));
        if let Owner::Request(pending) = &owner {
            pending.request().set_key(self.sends.vacant_key());
        }
        let key = self.sends.insert(Send { message, stage: Stage::Queued, owner });
        note_unfinished();
        if is_eager || self.has_queued(to) || self.advance(key).is_err() {
            COUNTS.add(Counter::QueuedSends, 1);
            self.queued.push_back(to, key);
            if self.queued.len(to).is_multiple_of(tuning::SENDS_PER_RETRY) {
                self.flush_queued(to);
            }
        }
    }

    pub fn send_control(&mut self, to: PeerId, control: Control) {
        if self.encoder.send_control(to, control).is_err() {
            self.controls.push_back(to, control);
            note_unfinished();
        }
    }

    /// Gets a queued send out of that stage.
    fn advance(&mut self, key: usize) -> Result<(), Refusal> {
        let Send { message, stage, owner } = &mut self.sends[key];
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
            let offer = self.encoder.offer(message, key, serial);
            *stage = Stage::Offered(offer.inspect_err(|_| self.serials.give_back(serial))?);
        }
        Ok(())
    }

    fn remove(&mut self, key: usize) -> Send {
        let send = self.sends.remove(key);
        if let Stage::Offered(offer) = send.stage {
            self.serials.give_back(offer.serial);
        }
        send
    }

    fn finish(&mut self, key: usize) {
        let Send { message, owner, .. } = self.remove(key);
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
            + self.flush_each(|outgoing| &outgoing.cleared, Self::flush_cleared)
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

    fn flush_cleared(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while steps < tuning::PIECES_PER_POLL
            && let Some(&mut key) = self.cleared.front(to)
            && let Send { message, stage: Stage::Cleared(clear), .. } = &mut self.sends[key]
        {
            match self.encoder.send_data(message, clear.receivers_key, clear.len) {
                Ok(sent) => clear.len -= sent,
                Err(Refusal::Gone) => clear.len = 0,
                Err(_) => break,
            }
            if clear.len == 0 {
                self.cleared.pop_front(to);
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

    fn offered(&mut self, to: PeerId, key: usize) -> Option<&mut Send> {
        self.sends
            .get_mut(key)
            .filter(|send| send.message.to == to && matches!(send.stage, Stage::Offered(_)))
    }

    /// Ends a send whose receiver has what it wants. Like the next two, it fails if there is no such offer.
    pub fn note_taken(&mut self, from: PeerId, key: usize) -> Option<()> {
        self.offered(from, key)?;
        self.finish(key);
        Some(())
    }

    pub fn note_clear(&mut self, from: PeerId, clear: Clear) -> Option<()> {
        let send = self
            .offered(from, clear.senders_key)
            .filter(|send| clear.len <= send.message.data.len())?;
        if let Stage::Offered(offer) = std::mem::replace(&mut send.stage, Stage::Cleared(clear)) {
            self.serials.give_back(offer.serial);
        }
        self.cleared.push_back(from, clear.senders_key);
        Some(())
    }

    /// Copies what this process has offered to itself.
    pub fn copy_own(&mut self, key: usize, room: &mut Unpacker) -> Option<()> {
        room.unpack_from(&mut self.offered(PeerId::OWN, key)?.message.data);
        self.note_taken(PeerId::OWN, key)
    }
}
