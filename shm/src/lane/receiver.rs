//! The reading end of a lane, which decides which peers' rings each poll reads.
//!
//! The rings of recent senders are *watched*: every poll reads them. Other senders set their bit in the doorbell, so an
//! empty poll stays cheap with many peers. A *tick*, once in `POLLS_PER_TICK` polls, ends the watch on silent rings.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use policy::tuning;

use super::inbound::Inbound;
use super::message::{Malformed, Message, Verdict};
use super::poll_set::PollSet;
use super::usage::Usage;
use crate::error::Error;
use crate::id::{BELL_BITS, NEWS_BIT, PeerId};
use crate::os::region::Words;
use crate::peers::{News, Peers};
use crate::sync::doorbell::Doorbell;

/// A ring that every poll reads, so that its writer need not ring the doorbell.
struct Watched {
    inbound: Rc<Inbound>,
    /// Whether the last poll found records here. Two such polls in a row suggest a stream.
    is_busy: bool,
    /// How many ticks have passed since the last record.
    silent_ticks: u32,
    /// Whether the peer has been told to use the doorbell again. The ring stays watched for one more tick, since a
    /// record may have been sent just before the peer saw that.
    is_ending: bool,
    /// Whether a poll has looked for the answer to what was sent after the last record.
    is_awaited: bool,
}

/// Receives messages from all peers on one lane. A handler may poll again, since `rings` is not borrowed during a
/// delivery.
pub struct Receiver {
    rings: RefCell<Rings>,
    doorbell: Doorbell<Words>,
    usage: Usage,
    /// The service thread's reports of peers that have connected or gone.
    news: crossbeam_channel::Receiver<News>,
    peers: Arc<Peers>,
}

// SAFETY: the `Rc<Inbound>`s are all that is not `Send`. This file keeps every clone either in `rings` or on the stack
// of a call that borrows the receiver, so all clones move to another thread together. The `RefCell` keeps the receiver
// from being `Sync`, so two threads never touch a count at once.
#[allow(unsafe_code, reason = "an Arc would cost each delivery two locked instructions")]
unsafe impl Send for Receiver {}

#[derive(Default)]
struct Rings {
    watched: Vec<Watched>,
    /// The doorbell bits whose rings the next poll must read.
    due: u64,
    /// The polls since the last tick.
    polls: u32,
    /// The rings that are not watched, indexed by [`PeerId`].
    others: Vec<Option<Rc<Inbound>>>,
    /// The parameter `watched_peers`, which bounds the cost of an empty poll.
    most_watched: usize,
    /// Every doorbell bit that has ever been set. The rings of other bits have never been written, and reading them
    /// would make their pages take memory.
    ever_notified: u64,
    /// The doorbell bit whose rings the last tick made due without a notification.
    swept: u32,
    /// Peers that have gone. Their rings are kept until they are empty, so that their last messages are delivered.
    leaving: Vec<PeerId>,
}

impl Receiver {
    pub(crate) fn new(usage: Usage, most_watched: usize, peers: Arc<Peers>) -> Self {
        let rings =
            Rings { watched: Vec::with_capacity(most_watched), most_watched, ..Rings::default() };
        let (doorbell, news) = (peers.doorbell().clone(), peers.subscribe(usage.lane));
        Self { rings: RefCell::new(rings), doorbell, usage, news, peers }
    }

    /// Passes some of the messages that have arrived to `deliver`, each peer's in order. Returns how many records it
    /// read, which is zero only if nothing happened. If `deliver` returns an error, the sender is disconnected.
    ///
    /// On a lane that [is re-entrant](Usage::is_reentrant), a poll from inside `deliver` goes on with the next
    /// messages. Their sender gets no slots back until the outermost delivery of one of its messages has returned.
    #[inline(always)]
    pub fn poll(&self, mut deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        self.poll_while(
            #[inline(always)]
            |message| deliver(message).map(ControlFlow::Continue),
        )
    }

    /// Like [`Self::poll`], but `deliver` may return `Break` to leave that sender's further messages for the next poll.
    #[inline(always)]
    pub fn poll_while(&self, mut deliver: impl FnMut(Message<'_>) -> Verdict) -> usize {
        let (mut rings, mut at, mut count) = (self.rings.borrow_mut(), 0, 0);
        while let Some(ring) = rings.watched.get_mut(at) {
            if !ring.is_awaited && ring.inbound.is_answer_due() {
                ring.is_awaited = true;
                // A hold-off takes the place of the empty polls that tell a conversation from a stream.
                ring.is_busy &= !ring.inbound.hold_off();
            }
            let was_busy = std::mem::replace(&mut ring.is_busy, ring.inbound.has_records());
            if ring.is_busy {
                (ring.silent_ticks, ring.is_awaited) = (0, false);
                let inbound = Rc::clone(&ring.inbound);
                drop(rings);
                count += self.drain(&inbound, was_busy, &mut deliver);
                rings = self.rings.borrow_mut();
            }
            at += 1;
        }
        rings.polls += 1;
        if rings.polls == tuning::POLLS_PER_TICK
            || rings.due != 0
            || self.doorbell.is_notified(self.usage.lane)
        {
            drop(rings);
            count += self.poll_others(&mut deliver);
        }
        count
    }

    /// Whether no ring is watched or due, so that every sender will ring the doorbell. The caller may then sleep or
    /// skip polls until the doorbell rings, but must still poll now and then for a record that raced with the end of a
    /// watch.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        let rings = self.rings.borrow();
        rings.watched.is_empty() && rings.due == 0
    }

    /// Whether a poll is likely to read anything. This test is cheaper than an empty poll.
    #[inline(always)]
    pub fn has_records(&self) -> bool {
        let rings = self.rings.borrow();
        rings.watched.iter().any(|ring| ring.inbound.has_records())
            || rings.due != 0
            || self.doorbell.is_notified(self.usage.lane)
    }

    /// Whether no peer has ever written to the lane. The caller may then skip all polls until the doorbell rings.
    pub fn is_unused(&self) -> bool {
        self.rings.borrow().ever_notified == 0 && self.is_quiet()
    }

    /// Adds the next slot of each watched ring to `set`. Returns false if a record is already waiting or due, since
    /// `set` would not show that record.
    pub fn add_to(&self, set: &mut PollSet) -> bool {
        let rings = self.rings.borrow();
        rings.due == 0 && rings.watched.iter().all(|ring| ring.inbound.add_to(set))
    }

    /// Takes one step towards ending all watches, and returns whether the receiver [is quiet](Self::is_quiet) already.
    /// Poll for a few microseconds between two calls, to catch records that were sent as a watch ended.
    pub fn prepare_to_sleep(&self) -> bool {
        let is_quiet = self.is_quiet();
        if !is_quiet {
            self.rings.borrow_mut().end_watches(0);
        }
        is_quiet
    }

    /// Makes the next poll read every ring that was ever written, which finds any record that no doorbell announced.
    pub fn visit_all(&self) {
        let rings = &mut *self.rings.borrow_mut();
        rings.due |= rings.ever_notified;
    }

    /// Delivers a batch from `inbound`, and disconnects its peer if a record is malformed.
    #[inline(always)]
    fn drain(
        &self,
        inbound: &Inbound,
        is_busy: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> usize {
        inbound.drain(is_busy, deliver).unwrap_or_else(|what| self.reject(inbound, what))
    }

    /// Disconnects the peer of `inbound`, and reports why. Returns 1, so that the poll does not look empty.
    #[cold]
    fn reject(&self, inbound: &Inbound, what: Malformed) -> usize {
        let (rings, peer) = (&mut *self.rings.borrow_mut(), inbound.from);
        rings.unwatch(peer);
        rings.others[peer.index()] = None;
        self.peers.set_gone(peer, Some(inbound.failure.take().unwrap_or(Error::Protocol(what))));
        1
    }

    /// The slow part of a poll: runs the tick, takes the doorbell's bits and the news of peers, and reads the rings
    /// that are due.
    #[inline(never)]
    fn poll_others(&self, deliver: &mut impl FnMut(Message<'_>) -> Verdict) -> usize {
        let mut rings = self.rings.borrow_mut();
        if rings.polls == tuning::POLLS_PER_TICK {
            rings.tick();
        }
        let notified = self.doorbell.take(self.usage.lane);
        rings.ever_notified |= notified & !NEWS_BIT;
        rings.due |= notified & !NEWS_BIT;
        if notified & NEWS_BIT != 0 {
            self.news.try_iter().for_each(|news| rings.note(news, self.usage));
        }
        let (mut bits, mut count) = (rings.due, 0);
        while bits != 0 {
            let bit = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            for index in (bit..rings.others.len()).step_by(BELL_BITS) {
                // The bit stays in `due` during the delivery, so a nested poll reads the same rings as this poll would.
                if let Some(inbound) = rings.begin_visit(index) {
                    drop(rings);
                    let is_busy = true;
                    count += self.drain(&inbound, is_busy, deliver);
                    rings = self.rings.borrow_mut();
                }
            }
            let mut sharers = rings.others.iter().skip(bit).step_by(BELL_BITS).flatten();
            if !sharers.any(|inbound| inbound.has_records()) {
                rings.due &= !(1 << bit);
            }
        }
        let Rings { leaving, others, .. } = &mut *rings;
        leaving.retain(|peer| {
            let ring = &mut others[peer.index()];
            ring.take_if(|inbound| !inbound.has_records());
            ring.is_some()
        });
        count
    }
}

impl Rings {
    /// The unwatched ring of peer `index`, if it has records. The ring becomes watched if fewer than `most_watched`
    /// are. A SCIF peer's ring always does, since each notification would cost that peer a system call.
    fn begin_visit(&mut self, index: usize) -> Option<Rc<Inbound>> {
        let inbound =
            Rc::clone(self.others[index].as_ref().filter(|inbound| inbound.has_records())?);
        let has_place = self.watched.len() < self.most_watched || inbound.is_across();
        if has_place && !self.leaving.contains(&inbound.from) {
            inbound.watch.begin();
            let (silent_ticks, is_ending, is_awaited) = Default::default();
            let watched =
                |inbound| Watched { inbound, is_busy: true, silent_ticks, is_ending, is_awaited };
            self.watched.extend(self.others[index].take().map(watched));
        }
        Some(inbound)
    }

    /// Adds the ring of a peer that has connected, or starts to retire the ring of a peer that has gone.
    fn note(&mut self, news: News, usage: Usage) {
        match news {
            News::Linked(peer, link) => {
                self.others.resize_with(self.others.len().max(peer.index() + 1), || None);
                self.others[peer.index()] = Some(Rc::new(Inbound::new(peer, usage, link)));
                // The peer may have finished its handshake first, and rung the doorbell before
                // this ring existed.
                self.due |= self.ever_notified & peer.bell_bit();
            }
            News::Gone(peer) if peer.index() < self.others.len() => {
                self.unwatch(peer);
                self.leaving.push(peer);
                self.due |= peer.bell_bit();
            }
            News::Gone(_) => {}
        }
    }

    fn unwatch(&mut self, peer: PeerId) {
        if let Some(at) = self.watched.iter().position(|ring| ring.inbound.from == peer) {
            self.others[peer.index()] = Some(self.watched.swap_remove(at).inbound);
        }
    }

    /// Ends the watch on silent rings. It also makes the next doorbell bit in turn due, since a record that raced with
    /// the end of a watch may never be announced: see [`Watch`](crate::sync::doorbell::Watch).
    fn tick(&mut self) {
        self.polls = 0;
        self.end_watches(tuning::SILENT_TICKS);
        let later = self.ever_notified.rotate_right(self.swept + 1).trailing_zeros();
        self.swept = (self.swept + 1 + later) % u64::BITS;
        self.due |= self.ever_notified & 1 << self.swept;
    }

    /// Tells the writers of rings that have been silent for `silence` calls to use the doorbell again. The next call
    /// stops watching those rings, or renews the watch if a record has come in between.
    fn end_watches(&mut self, silence: u32) {
        let ended = self.watched.extract_if(.., |ring| {
            if ring.is_ending && ring.silent_ticks > 0 {
                return true;
            }
            ring.silent_ticks += 1;
            if ring.silent_ticks >= silence {
                ring.inbound.watch.end();
                ring.is_ending = true;
            } else if std::mem::take(&mut ring.is_ending) {
                ring.inbound.watch.begin();
            }
            false
        });
        for Watched { inbound, .. } in ended {
            let peer = inbound.from;
            self.others[peer.index()] = Some(inbound);
            self.due |= peer.bell_bit();
        }
    }
}
