//! Noticing that a peer in shared memory has ended, without keeping a descriptor open for each peer.
//!
//! Every service thread increments a counter in its home segment. A peer whose counter stands still may only be stopped
//! or short of a core, so the kernel is then asked whether that peer's socket still exists.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::layout::Home;
use crate::link::{Nearby, Reach};
use crate::os::socket::Contact;
use crate::{Link, PeerId};

/// The time between two heartbeats. A death is noticed within two such periods.
const BEAT: Duration = Duration::from_millis(200);

/// A linked peer, with the count of its heartbeats at the last check.
struct Monitored {
    home: Home,
    contact: Contact,
    beats: u64,
}

pub struct Heartbeats {
    own: Home,
    peers: HashMap<PeerId, Monitored>,
    next: Instant,
}

impl Heartbeats {
    pub fn new(own: Home) -> Self {
        Self { own, peers: HashMap::new(), next: Instant::now() }
    }

    pub fn add(&mut self, peer: PeerId, link: &Link) {
        if let Reach::Memory(Nearby { home, contact: Some(contact), .. }) = &link.reach {
            let monitored =
                Monitored { home: home.clone(), contact: *contact.clone(), beats: home.beats() };
            self.peers.insert(peer, monitored);
        }
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
    }

    /// When [`Self::beat`] is next due, or `None` if there is no peer to monitor.
    pub fn next(&self) -> Option<Instant> {
        (!self.peers.is_empty()).then_some(self.next)
    }

    /// Counts this process's heartbeat. Removes and returns the peers that have closed their node or died.
    pub fn beat(&mut self, now: Instant) -> Vec<PeerId> {
        self.next = now + BEAT;
        self.own.beat();
        let gone = self.peers.extract_if(|_, Monitored { home, contact, beats }| {
            let is_still = std::mem::replace(beats, home.beats()) == *beats;
            home.is_closed() || is_still && contact.has_ended()
        });
        gone.map(|(peer, _)| peer).collect()
    }
}
