//! The reading end of a lane: which rings to look at, and when.

use std::sync::Arc;

use config::Settings;

use super::inbound::Inbound;
use super::{Lane, Message};
use crate::os::region::Words;
use crate::peers::{BELL_BITS, NEWS_BIT, News, Peers};
use crate::sync::doorbell::Doorbell;
use crate::{Error, PeerId};

/// Polls from one round of housekeeping to the next.
const TICK: u32 = 1024;
/// The silent ticks after which a watch ends. The ring is polled for one tick more.
const SILENT_TICKS: u32 = 8;

/// A ring that is read on every poll.
struct Watched {
    inbound: Inbound,
    /// The last poll found records.
    is_busy: bool,
    silent_ticks: u32,
    /// The peer has been told to ring again.
    ending: bool,
}

/// Receives from all peers on one lane.
pub struct Receiver {
    lane: Lane,
    watched: Vec<Watched>,
    doorbell: Doorbell<Words>,
    /// Doorbell bits whose rings are to be visited on the next poll.
    due: u64,
    until_tick: u32,
    /// The rings that are not watched, by peer.
    others: Vec<Option<Inbound>>,
    most_watched: usize,
    /// Every bit that has ever been rung. Other rings have never been written, and are not touched.
    heard: u64,
    /// The bit that was last visited unasked.
    swept: u32,
    /// Peers that have gone and whose rings may not be empty yet.
    leaving: Vec<PeerId>,
    news: crossbeam_channel::Receiver<News>,
    peers: Arc<Peers>,
}

impl Receiver {
    pub(crate) fn new(
        lane: Lane,
        settings: &Settings,
        doorbell: Doorbell<Words>,
        peers: Arc<Peers>,
        news: crossbeam_channel::Receiver<News>,
    ) -> Self {
        Self {
            lane,
            watched: Vec::with_capacity(settings.watched_peers),
            doorbell,
            due: 0,
            until_tick: TICK,
            others: Vec::new(),
            most_watched: settings.watched_peers,
            heard: 0,
            swept: 0,
            leaving: Vec::new(),
            news,
            peers,
        }
    }

    /// Delivers some of the messages that have arrived, each peer's in order. Returns how many
    /// records it read, which is zero only if nothing happened.
    #[inline(always)]
    pub fn poll(&mut self, mut deliver: impl FnMut(Message<'_>)) -> usize {
        let mut count = 0;
        for ring in &mut self.watched {
            let was_busy = std::mem::replace(&mut ring.is_busy, ring.inbound.has_records());
            if ring.is_busy {
                ring.silent_ticks = 0;
                let Ok(records) = ring.inbound.drain(was_busy, &mut deliver) else {
                    let peer = ring.inbound.from;
                    self.reject(peer, "a malformed record");
                    return 1;
                };
                count += records;
            }
        }
        self.until_tick -= 1;
        if self.until_tick == 0 || self.due != 0 || self.doorbell.is_rung(self.lane) {
            count += self.poll_others(&mut deliver);
        }
        count
    }

    /// Whether every sender will ring the doorbell. Until it does, polling can be left off, except
    /// now and then.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.watched.is_empty() && self.due == 0
    }

    /// Gives up on a peer that sent `what`, which no rsamsh does.
    #[cold]
    pub fn reject(&mut self, peer: PeerId, what: &'static str) {
        self.unwatch(peer);
        self.others[peer.index()] = None;
        self.peers.set_gone(peer, Some(Error::Protocol(what)));
    }

    /// Has the next poll visit every ring that was ever written, rung or not.
    pub fn visit_all(&mut self) {
        self.due |= self.heard;
    }

    #[inline(never)]
    fn poll_others(&mut self, deliver: &mut impl FnMut(Message<'_>)) -> usize {
        if self.until_tick == 0 {
            self.tick();
        }
        let rung = self.doorbell.take(self.lane);
        self.heard |= rung & !NEWS_BIT;
        if rung & NEWS_BIT != 0 {
            self.read_news();
        }
        let (mut bits, mut count) = ((std::mem::take(&mut self.due) | rung) & !NEWS_BIT, 0);
        while bits != 0 {
            for index in (bits.trailing_zeros() as usize..self.others.len()).step_by(BELL_BITS) {
                count += self.visit(PeerId(index as u32), deliver);
            }
            bits &= bits - 1;
        }
        self.leaving.retain(|peer| {
            let ring = &mut self.others[peer.index()];
            ring.take_if(|inbound| !inbound.has_records());
            ring.is_some()
        });
        count
    }

    /// Reads a ring that is not watched, and starts to watch it if it has records.
    fn visit(&mut self, peer: PeerId, deliver: &mut impl FnMut(Message<'_>)) -> usize {
        let place = &mut self.others[peer.index()];
        let Some(inbound) = place.as_mut().filter(|inbound| inbound.has_records()) else {
            return 0;
        };
        let Ok(count) = inbound.drain(true, deliver) else {
            self.reject(peer, "a malformed record");
            return 1;
        };
        let has_place = self.watched.len() < self.most_watched || inbound.is_across();
        if has_place && !self.leaving.contains(&peer) {
            inbound.watch.begin();
            let watched =
                |inbound| Watched { inbound, is_busy: true, silent_ticks: 0, ending: false };
            self.watched.extend(place.take().map(watched));
        } else if inbound.has_records() {
            self.due |= peer.bell_bit();
        }
        count
    }

    fn read_news(&mut self) {
        while let Ok(news) = self.news.try_recv() {
            match news {
                News::Linked(peer, link) => {
                    self.others.resize_with(self.others.len().max(peer.index() + 1), || None);
                    self.others[peer.index()] = Some(Inbound::new(peer, self.lane, link));
                    // The peer may have been linked, and have rung, before we were.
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
    }

    fn unwatch(&mut self, peer: PeerId) {
        if let Some(at) = self.watched.iter().position(|ring| ring.inbound.from == peer) {
            self.others[peer.index()] = Some(self.watched.swap_remove(at).inbound);
        }
    }

    /// Ends the watch on silent rings, and visits one other unasked: see `Watch` for why.
    fn tick(&mut self) {
        self.until_tick = TICK;
        let ended = self.watched.extract_if(.., |ring| {
            if ring.ending && ring.silent_ticks > 0 {
                return true;
            }
            ring.silent_ticks += 1;
            if ring.silent_ticks >= SILENT_TICKS {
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
        let later = self.heard.rotate_right(self.swept + 1).trailing_zeros();
        self.swept = (self.swept + 1 + later) % u64::BITS;
        self.due |= self.heard & 1 << self.swept;
    }
}
