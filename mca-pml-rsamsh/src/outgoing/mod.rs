//! The sending side. It keeps each send that could not finish at once, whether that waits for room in its peer's ring
//! or for the receiver's answer to an RTS.

mod awaited;
mod buffered;
mod cancelling;
mod encoder;
mod serials;
mod zero_copy;

use std::sync::Arc;

use config::{Counter, Settings};
use policy::tuning;
use runtime::note_unfinished;
use shm::{
    Backlogs, Collapser, HUGE_PAGE, Lease, Node, PeerId, Presence, Refusal, RtsTable, Sender,
    Source, Words,
};
use slab::Slab;

use crate::open_mpi::{COUNTS, Pending, Unpacker};
use crate::requests::Requests;
use crate::wire::{ControlMessage, Cts, Rts, Serial};
use awaited::Awaited;
pub use buffered::Buffered;
use buffered::DataCopy;
use encoder::Encoder;
pub use encoder::OutgoingMessage;
use serials::Serials;

/// What keeps a pending send's data valid, and must be released when the send ends.
pub enum Owner {
    /// The program's own buffer, which it may reuse once this request completes.
    Request(Pending),
    /// The copy that `MPI_Bsend` has made.
    Buffered(DataCopy),
    /// The send was cancelled while queued. Its entry stays until the backlog reaches its key.
    Nobody,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The send waits in its peer's backlog, for room in the ring or for the backpressure to fall.
    Queued,
    /// The RTS or zero-copy record has gone, and the send waits for a FIN or a CTS.
    RtsSent(Rts),
    /// A CTS has come. Its `len` counts down the bytes that have yet to be packed.
    SendingData(Cts),
}

struct PendingSend {
    message: OutgoingMessage,
    stage: Stage,
    owner: Owner,
    /// Lets the service thread move the buffer to huge pages while the send is under way.
    lease: Option<Lease>,
}

pub struct Outgoing {
    pub encoder: Encoder,
    pub requests: Requests,
    pub awaited: Awaited,
    /// Where the peers learn that this rank has a backlog.
    presence: Presence<Words>,
    collapser: Option<Arc<Collapser>>,
    /// All unfinished sends. A send's index here is the key that its RTS carries.
    sends: Slab<PendingSend>,
    /// The bytes of all that have ever entered `sends`, and of all that have left it.
    pub bytes_begun: usize,
    pub bytes_ended: usize,
    /// Control messages that found no room. They have their own backlog, since a peer may be waiting for one while the
    /// sends to that peer are held back.
    controls: Backlogs<ControlMessage>,
    /// The keys of the sends in [`Stage::Queued`].
    queued: Backlogs<usize>,
    /// The keys of the sends in [`Stage::SendingData`].
    sending_data: Backlogs<usize>,
    /// For each peer, how many more sends skip zero-copy because that peer left a zero-copy message unread.
    zero_copy_pauses: Vec<u32>,
    serials: Serials,
    /// For each peer, whether it has invited this rank to send longer messages than `eager_limit` early.
    pub invitations: Vec<bool>,
}

impl Outgoing {
    pub fn new(mut sender: Sender, settings: &Settings, requests: Requests, node: &Node) -> Self {
        let rts_table = sender.link(PeerId::OWN).ok().and_then(|link| link.rts_table().cloned());
        let (sends, controls, queued, sending_data, zero_copy_pauses) = Default::default();
        let serials =
            Serials::new(rts_table.expect("the PML has no link from this process to itself"));
        Self {
            encoder: Encoder::new(sender, settings),
            requests,
            awaited: Awaited::default(),
            presence: node.presence(),
            collapser: node.collapser(),
            sends,
            bytes_begun: 0,
            bytes_ended: 0,
            controls,
            queued,
            sending_data,
            zero_copy_pauses,
            serials,
            invitations: Vec::new(),
        }
    }

    /// Whether any send, control message or request callback still needs this rank to poll.
    pub fn has_unfinished(&self) -> bool {
        self.has_sends() || self.has_backlog() || !self.requests.ended.is_empty()
    }

    pub fn has_sends(&self) -> bool {
        !self.sends.is_empty()
    }

    /// The envelopes of the program's unfinished sends that have requests.
    pub fn envelopes(&self) -> impl Iterator<Item = opal::pml::call::Envelope> {
        self.sends.iter().filter_map(|(_, send)| match &send.owner {
            Owner::Request(pending) => Some(pending.request().envelope()),
            _ => None,
        })
    }

    /// Whether a send or a control message has yet to enter the ring of any peer for which `is_member` holds.
    pub fn has_queued_for(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.controls.waiting().iter().chain(self.queued.waiting()).any(|to| is_member(*to))
    }

    /// Whether [`Self::flush`] has anything to do.
    pub fn has_backlog(&self) -> bool {
        !(self.controls.is_empty() & self.queued.is_empty() & self.sending_data.is_empty())
    }

    /// Whether sends to `to` wait in its backlog. A new send must then queue behind them, to keep MPI's order.
    #[inline(always)]
    pub fn has_queued(&self, to: PeerId) -> bool {
        self.queued.has_waiting(to)
    }

    /// Whether `message` is above `eager_limit`, but is to go as an eager one all the same. That takes its receiver's
    /// invitation, and data that a single copy would not fetch faster.
    #[inline(always)]
    pub fn may_go_early(&self, node: &Node, message: &OutgoingMessage) -> bool {
        let suits_single_copy = |bytes: Source<'_>| {
            node.arena().holds(message.address(), message.len) || node.is_on_huge_pages(bytes)
        };
        self.encoder.sends.may_go_early(message.len)
            && self.invitations.get(message.to.index()) == Some(&true)
            && !message.data.in_place().is_some_and(suits_single_copy)
    }

    /// Whether `message` is eager and may be written now: no older send to its peer waits, and backpressure allows it.
    #[inline(always)]
    fn may_go_now(&self, message: &OutgoingMessage) -> bool {
        !self.has_queued(message.to)
            && self.encoder.is_eager(message)
            && !self.encoder.is_held_back(message)
    }

    /// Writes as much of an eager message as the ring has room for, and returns whether that was all of it. If not, the
    /// caller must pass the message to [`Self::keep`] without releasing the lock.
    #[inline(always)]
    pub fn try_send(&mut self, message: &mut OutgoingMessage) -> bool {
        self.may_go_now(message) && self.encoder.send_eager(message).is_ok()
    }

    /// Like [`Self::try_send`], but writes the message as one record or not at all.
    pub fn try_send_whole(&mut self, message: &mut OutgoingMessage) -> bool {
        self.may_go_now(message) && self.encoder.send_whole(message).is_ok()
    }

    /// Takes over a send that [`Self::try_send`] has not finished. A rendezvous sends its RTS at once if it can, and
    /// anything else joins the peer's backlog.
    pub fn keep(&mut self, message: OutgoingMessage, owner: Owner) {
        let (to, is_eager) = (message.to, self.encoder.is_eager(&message));
        if let Owner::Request(pending) = &owner {
            pending.request().set_key(self.sends.vacant_key());
        }
        let lease = message.data.in_place().and_then(|bytes| self.lease(to, bytes));
        let key = self.insert(PendingSend { message, stage: Stage::Queued, owner, lease });
        note_unfinished();
        if is_eager || self.has_queued(to) || self.advance(key).is_err() {
            COUNTS.add(Counter::QueuedSends, 1);
            self.queued.push_back(to, key);
            self.presence.note_backlog();
            if self.queued.len(to).is_multiple_of(tuning::SENDS_PER_RETRY) {
                self.flush_queued(to);
            }
        }
    }

    /// Counts a transfer of the program's `bytes` to or from `peer`, if single copy could gain by their lying on huge
    /// pages. The result must be dropped before the request completes.
    #[inline(always)]
    pub fn lease(&mut self, peer: PeerId, bytes: Source<'_>) -> Option<Lease> {
        let collapser = self.collapser.as_ref().filter(|_| bytes.len() >= HUGE_PAGE)?;
        self.encoder.sender.link(peer).ok()?.reading_copier()?;
        let start = bytes.as_ptr().addr();
        collapser.note_transfer(start..start + bytes.len())
    }

    /// Sends a buffered message from its copy, and keeps the copy until all of the data has gone.
    pub fn send_buffered(&mut self, buffered: Buffered) {
        let (mut message, copy) = buffered.into_parts();
        if self.try_send(&mut message) {
            copy.end_with(message);
        } else {
            self.keep(message, Owner::Buffered(copy));
            self.presence.note_work();
        }
    }

    /// Sends a control message, or queues it if the peer's ring is full.
    pub fn send_control(&mut self, to: PeerId, control: ControlMessage) {
        if self.encoder.send_control(to, control).is_err() {
            self.controls.push_back(to, control);
            self.presence.note_backlog();
            note_unfinished();
        }
    }

    /// Tries to get the send `key` out of [`Stage::Queued`]: it finishes an eager send, or sends the RTS of a
    /// rendezvous. After an error the send is still queued.
    fn advance(&mut self, key: usize) -> Result<(), Refusal> {
        let PendingSend { message, stage, owner, .. } = &mut self.sends[key];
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

    /// Puts a send in the table, and returns its key.
    fn insert(&mut self, send: PendingSend) -> usize {
        self.awaited.add(send.message.to);
        self.bytes_begun += send.message.len;
        self.sends.insert(send)
    }

    /// Takes a send out of the table, and frees the word that its RTS had in the RTS table.
    fn remove(&mut self, key: usize) -> PendingSend {
        let mut send = self.sends.remove(key);
        send.lease = None;
        self.awaited.remove(send.message.to);
        self.bytes_ended += send.message.len;
        if let Stage::RtsSent(rts) = send.stage {
            self.serials.give_back(rts.serial);
        }
        send
    }

    /// Ends a send whose data is no longer needed: it completes the request, or frees the buffered copy.
    fn finish(&mut self, key: usize) {
        let PendingSend { message, owner, .. } = self.remove(key);
        match owner {
            Owner::Request(pending) => self.requests.complete(pending),
            Owner::Buffered(copy) => self.requests.release(|| copy.end_with(message)),
            Owner::Nobody => {}
        }
    }

    /// Sends as much from all backlogs as the rings have room for, and returns the number of sends, control messages
    /// and pieces that went. Like Open MPI's own transports, it treats a message to a peer that has finalized as sent.
    #[inline(never)]
    pub fn flush(&mut self) -> usize {
        self.flush_each(|outgoing| &outgoing.controls, Self::flush_controls)
            + self.flush_each(|outgoing| &outgoing.queued, Self::flush_queued)
            + self.flush_each(|outgoing| &outgoing.sending_data, Self::flush_data)
    }

    /// Calls `flush` for each peer that has anything in `backlogs`, and returns the sum of the results.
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

    /// Packs pieces of the rendezvous that `to` has answered with a CTS. It stops after `PIECES_PER_POLL`, so that the
    /// ranks of an exchange pack and unpack in turn.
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

    /// The RTS table of `peer`, in which its cancels race with this rank's matches. `None` if the peer has gone.
    pub fn rts_table_of(&mut self, peer: PeerId) -> Option<&RtsTable> {
        self.encoder.sender.link(peer).ok()?.rts_table()
    }

    /// The send `key`, if it has sent an RTS to `to` and awaits the answer. Keys come from a peer, so they are checked.
    fn awaiting_answer(&mut self, to: PeerId, key: usize) -> Option<&mut PendingSend> {
        self.sends
            .get_mut(key)
            .filter(|send| send.message.to == to && matches!(send.stage, Stage::RtsSent(_)))
    }

    /// Handles a FIN by finishing the send `key`. `None` means that no such send awaits an answer from this peer.
    pub fn note_fin(&mut self, from: PeerId, key: usize) -> Option<()> {
        self.awaiting_answer(from, key)?;
        self.finish(key);
        Some(())
    }

    /// Handles a CTS by queueing its send for packing. `None` means that the CTS names no such send, or asks for more
    /// bytes than the message has.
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

    /// Copies the send `key`, a rendezvous of this rank with itself, straight into `unpacker`, and finishes the send.
    pub fn copy_own(&mut self, key: usize, unpacker: &mut Unpacker) -> Option<()> {
        unpacker.unpack_from(&mut self.awaiting_answer(PeerId::OWN, key)?.message.data);
        self.note_fin(PeerId::OWN, key)
    }
}
