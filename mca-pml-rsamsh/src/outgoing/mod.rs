//! Sends that could not finish at once: those that wait for room, and those that wait for their receiver.

mod buffered;
mod cancelling;
mod encoder;
mod loans;

use std::collections::VecDeque;

use config::{Counter, Settings};
use engine::entry;
use opal::datatype::Unpacker;
use opal::pml::request::Pending;
use runtime::{COUNTS, note_unfinished};
use shm::{Offers, PeerId, Refusal, Sender};
use slab::Slab;

use crate::requests::Requests;
use crate::wire::{Clear, Control, Offer, Serial};
pub use buffered::Buffered;
use buffered::DataCopy;
use cancelling::Serials;
use encoder::Encoder;
pub use encoder::Message;

/// How many pieces of cleared transfers go to a peer between two polls, so that an exchange packs and unpacks in turn.
const PIECES_PER_FLUSH: usize = 2;
/// After so many sends have joined a backlog, it is tried again, since a long burst has no poll in it.
const SENDS_PER_RETRY: usize = 16;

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

/// What waits for room in the ring to one peer.
#[derive(Default)]
struct Backlog {
    controls: VecDeque<Control>,
    /// The keys of the sends in the stages of those names.
    queued: VecDeque<usize>,
    cleared: VecDeque<usize>,
    is_listed: bool,
    /// How many messages are to go without a loan, since the peer has let one pass.
    unlent: u32,
}

pub struct Outgoing {
    pub encoder: Encoder,
    pub requests: Requests,
    sends: Slab<Send>,
    backlogs: Vec<Backlog>,
    /// The peers whose backlog may not be empty.
    waiting: Vec<PeerId>,
    serials: Serials,
}

impl Outgoing {
    pub fn new(mut sender: Sender, settings: &Settings, requests: Requests) -> Self {
        let offers = sender.link(PeerId::OWN).ok().and_then(|link| link.offers().cloned());
        let (sends, backlogs, waiting) = Default::default();
        let serials = Serials::new(offers.expect("a node reaches itself"));
        Self {
            encoder: Encoder::new(sender, settings),
            requests,
            sends,
            backlogs,
            waiting,
            serials,
        }
    }

    /// Whether any send or notice needs more polls.
    pub fn has_unfinished(&self) -> bool {
        !self.sends.is_empty() || self.has_backlog() || !self.requests.ended.is_empty()
    }

    /// Whether a message or a notice for a member has yet to get into its ring.
    pub fn has_queued_for(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.waiting.iter().any(|to| {
            let Backlog { controls, queued, .. } = &self.backlogs[to.index()];
            !(controls.is_empty() && queued.is_empty()) && is_member(*to)
        })
    }

    /// Whether [`Self::flush`] has anything to do.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether a new message to `to` would overtake another.
    #[inline(always)]
    pub fn has_queued(&self, to: PeerId) -> bool {
        self.has_backlog()
            && self.backlogs.get(to.index()).is_some_and(|backlog| !backlog.queued.is_empty())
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
            let queued = &mut self.backlog(to).queued;
            queued.push_back(key);
            if queued.len().is_multiple_of(SENDS_PER_RETRY) {
                self.flush_queued(to);
            }
        }
    }

    pub fn send_control(&mut self, to: PeerId, control: Control) {
        if self.encoder.send_control(to, control).is_err() {
            self.backlog(to).controls.push_back(control);
            note_unfinished();
        }
    }

    fn backlog(&mut self, to: PeerId) -> &mut Backlog {
        let backlog = entry(&mut self.backlogs, to);
        if !std::mem::replace(&mut backlog.is_listed, true) {
            self.waiting.push(to);
        }
        backlog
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
        let (mut waiting, mut steps) = (std::mem::take(&mut self.waiting), 0);
        waiting.retain(|to| {
            steps += self.flush_controls(*to) + self.flush_queued(*to) + self.flush_cleared(*to);
            let Backlog { controls, queued, cleared, is_listed, .. } =
                &mut self.backlogs[to.index()];
            *is_listed = !(controls.is_empty() && queued.is_empty() && cleared.is_empty());
            *is_listed
        });
        self.waiting = waiting;
        steps
    }

    fn flush_controls(&mut self, to: PeerId) -> usize {
        let (controls, mut steps) = (&mut self.backlogs[to.index()].controls, 0);
        while let Some(&control) = controls.front()
            && let Ok(()) | Err(Refusal::Gone) = self.encoder.send_control(to, control)
        {
            controls.pop_front();
            steps += 1;
        }
        steps
    }

    fn flush_queued(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while let Some(&key) = self.backlogs[to.index()].queued.front() {
            match self.advance(key) {
                Ok(()) => {}
                Err(Refusal::Gone) => self.finish(key),
                Err(_) => break,
            }
            self.backlogs[to.index()].queued.pop_front();
            steps += 1;
        }
        steps
    }

    fn flush_cleared(&mut self, to: PeerId) -> usize {
        let mut steps = 0;
        while steps < PIECES_PER_FLUSH
            && let Some(&key) = self.backlogs[to.index()].cleared.front()
            && let Send { message, stage: Stage::Cleared(clear), .. } = &mut self.sends[key]
        {
            match self.encoder.send_data(message, clear.receivers_key, clear.len) {
                Ok(sent) => clear.len -= sent,
                Err(Refusal::Gone) => clear.len = 0,
                Err(_) => break,
            }
            if clear.len == 0 {
                self.backlogs[to.index()].cleared.pop_front();
                self.finish(key);
            }
            steps += 1;
        }
        steps
    }

    /// The table of a peer that has not gone.
    pub fn offers_of(&mut self, peer: PeerId) -> Option<&Offers> {
        self.encoder.sender.link(peer).ok()?.offers()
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
        self.backlog(from).cleared.push_back(clear.senders_key);
        Some(())
    }

    /// Copies what this process has offered to itself.
    pub fn copy_own(&mut self, key: usize, room: &mut Unpacker) -> Option<()> {
        room.unpack_from(&mut self.offered(PeerId::OWN, key)?.message.data);
        self.note_taken(PeerId::OWN, key)
    }
}
