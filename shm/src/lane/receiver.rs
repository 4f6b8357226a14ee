//! The reading end of a lane: which rings to look at, and when.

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

/// A ring that is read on every poll.
struct Watched {
    inbound: Rc<Inbound>,
    /// The last poll found records.
    is_busy: bool,
    silent_ticks: u32,
    /// The peer has been told to use the doorbell again.
    ending: bool,
}

/// Receives from all peers on one lane. A delivery may poll again: the rings are not borrowed during one.
pub struct Receiver {
    rings: RefCell<Rings>,
    doorbell: Doorbell<Words>,
    usage: Usage,
    news: crossbeam_channel::Receiver<News>,
    peers: Arc<Peers>,
}

// SAFETY: every clone of a ring's `Rc` lies in the receiver, or in a call that borrows it. It is not `Sync`.
#[allow(unsafe_code, reason = "an Arc would cost each delivery two locked instructions")]
unsafe impl Send for Receiver {}

#[derive(Default)]
struct Rings {
    watched: Vec<Watched>,
    /// Doorbell bits whose rings are to be visited on the next poll.
    due: u64,
    polls: u32,
    /// The rings that are not watched, by peer.
    others: Vec<Option<Rc<Inbound>>>,
    most_watched: usize,
    /// Every bit that has ever been set. Other rings have never been written, and are not touched.
    heard: u64,
    /// The bit that was last visited unasked.
    swept: u32,
    /// Peers that have gone and whose rings may not be empty yet.
    leaving: Vec<PeerId>,
}

impl Receiver {
    pub(crate) fn new(usage: Usage, most_watched: usize, peers: Arc<Peers>) -> Self {
        let rings =
            Rings { watched: Vec::with_capacity(most_watched), most_watched, ..Rings::default() };
        let (doorbell, news) = (peers.doorbell().clone(), peers.subscribe(usage.lane));
        Self { rings: RefCell::new(rings), doorbell, usage, news, peers }
    }

    /// Delivers some of the messages that have arrived, each peer's in order. Returns how many
    /// records it read, which is zero only if nothing happened. If `deliver` says what is wrong with a
    /// message, its sender is given up.
    ///
    /// On a lane that [is re-entrant](Usage::is_reentrant), a poll from inside `deliver` goes on with the next messages. Their sender gets no room back until
    /// the outermost delivery of one of its messages has returned.
    #[inline(always)]
    pub fn poll(&self, mut deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        self.poll_while(
            #[inline(always)]
            |message| deliver(message).map(ControlFlow::Continue),
        )
    }

    /// As [`Self::poll`], for a `deliver` that may leave a sender's further messages for the next poll.
    #[inline(always)]
    pub fn poll_while(&self, mut deliver: impl FnMut(Message<'_>) -> Verdict) -> usize {
        let (mut rings, mut at, mut count) = (self.rings.borrow_mut(), 0, 0);
        while let Some(ring) = rings.watched.get_mut(at) {
            let was_busy = std::mem::replace(&mut ring.is_busy, ring.inbound.has_records());
            if ring.is_busy {
                ring.silent_ticks = 0;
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

    /// Whether every sender will use the doorbell. Until one does, polling can be left off, except
    /// now and then.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        let rings = self.rings.borrow();
        rings.watched.is_empty() && rings.due == 0
    }

    /// Whether a poll is likely to read anything. This is quicker than one that does not.
    #[inline(always)]
    pub fn has_records(&self) -> bool {
        let rings = self.rings.borrow();
        rings.watched.iter().any(|ring| ring.inbound.has_records())
            || rings.due != 0
            || self.doorbell.is_notified(self.usage.lane)
    }

    /// Whether nobody has ever written to the lane. Polling can then be left off until the doorbell is used.
    pub fn is_unused(&self) -> bool {
        self.rings.borrow().heard == 0 && self.is_quiet()
    }

    /// Adds the rings that it watches, and returns whether `set` then shows every message that comes.
    pub fn add_to(&self, set: &mut PollSet) -> bool {
        let rings = self.rings.borrow();
        rings.due == 0 && rings.watched.iter().all(|ring| ring.inbound.add_to(set))
    }

    /// Hastens the end of its watches, and returns whether it [is quiet](Self::is_quiet). Poll for a few microseconds
    /// between two calls.
    pub fn prepare_to_sleep(&self) -> bool {
        let is_quiet = self.is_quiet();
        if !is_quiet {
            self.rings.borrow_mut().end_watches(0);
        }
        is_quiet
    }

    /// Has the next poll visit every ring that was ever written, announced or not.
    pub fn visit_all(&self) {
        let rings = &mut *self.rings.borrow_mut();
        rings.due |= rings.heard;
    }

    #[inline(always)]
    fn drain(
        &self,
        inbound: &Inbound,
        is_busy: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> usize {
        inbound.drain(is_busy, deliver).unwrap_or_else(|what| self.reject(inbound, what))
    }

    /// Gives up on a peer. That counts as one event.
    #[cold]
    fn reject(&self, inbound: &Inbound, what: Malformed) -> usize {
        let (rings, peer) = (&mut *self.rings.borrow_mut(), inbound.from);
        rings.unwatch(peer);
        rings.others[peer.index()] = None;
        self.peers.set_gone(peer, Some(inbound.failure.take().unwrap_or(Error::Protocol(what))));
        1
    }

    #[inline(never)]
    fn poll_others(&self, deliver: &mut impl FnMut(Message<'_>) -> Verdict) -> usize {
        let mut rings = self.rings.borrow_mut();
        if rings.polls == tuning::POLLS_PER_TICK {
            rings.tick();
        }
        let notified = self.doorbell.take(self.usage.lane);
        rings.heard |= notified & !NEWS_BIT;
        rings.due |= notified & !NEWS_BIT;
        if notified & NEWS_BIT != 0 {
            self.news.try_iter().for_each(|news| rings.note(news, self.usage));
        }
        let (mut bits, mut count) = (rings.due, 0);
        while bits != 0 {
            let bit = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            for index in (bit..rings.others.len()).step_by(BELL_BITS) {
                // Its bit stays due meanwhile, so a poll from inside a delivery finds what this one would.
                if let Some(inbound) = rings.begin_visit(index) {
                    drop(rings);
                    count += self.drain(&inbound, true, deliver);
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
    /// A ring that is not watched, if it has records. It is watched from now on, if there is a place.
    fn begin_visit(&mut self, index: usize) -> Option<Rc<Inbound>> {
        let inbound =
            Rc::clone(self.others[index].as_ref().filter(|inbound| inbound.has_records())?);
        let has_place = self.watched.len() < self.most_watched || inbound.is_across();
        if has_place && !self.leaving.contains(&inbound.from) {
            inbound.watch.begin();
            let watched =
                |inbound| Watched { inbound, is_busy: true, silent_ticks: 0, ending: false };
            self.watched.extend(self.others[index].take().map(watched));
        }
        Some(inbound)
    }

    fn note(&mut self, news: News, usage: Usage) {
        match news {
            News::Linked(peer, link) => {
                self.others.resize_with(self.others.len().max(peer.index() + 1), || None);
                self.others[peer.index()] = Some(Rc::new(Inbound::new(peer, usage, link)));
                // The peer may have been linked, and have written, before we were.
                self.due |= self.heard & peer.bell_bit();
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

    /// Ends the watch on silent rings, and visits one other unasked: see `Watch` for why.
    fn tick(&mut self) {
        self.polls = 0;
        self.end_watches(tuning::SILENT_TICKS);
        let later = self.heard.rotate_right(self.swept + 1).trailing_zeros();
        self.swept = (self.swept + 1 + later) % u64::BITS;
        self.due |= self.heard & 1 << self.swept;
    }

    /// Announces that for rings that have been silent for so many calls, and drops them at the next.
    fn end_watches(&mut self, silence: u32) {
        let ended = self.watched.extract_if(.., |ring| {
            if ring.ending && ring.silent_ticks > 0 {
                return true;
            }
            ring.silent_ticks += 1;
            if ring.silent_ticks >= silence {
                ring.inbound.watch.end();
                ring.ending = true;
            } else if std::mem::take(&mut ring.ending) {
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
