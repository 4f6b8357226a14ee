//! Noticing that a peer in shared memory has gone, with no descriptor for each.
//!
//! Every service thread counts beats in its home. A count that stands still may mean a peer that is stopped, or
//! short of a core, so it only makes us ask the kernel whether that peer's socket is still there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::connect::socket::Contact;
use crate::layout::Home;
use crate::link::{Nearby, Reach};
use crate::{Link, PeerId};

/// A death is noticed within two of these.
const BEAT: Duration = Duration::from_millis(200);

struct Heard {
    home: Home,
    contact: Contact,
    beats: u64,
}

pub struct Heartbeats {
    own: Home,
    peers: HashMap<PeerId, Heard>,
    next: Instant,
}

impl Heartbeats {
    pub fn new(own: Home) -> Self {
        Self { own, peers: HashMap::new(), next: Instant::now() }
    }

    pub fn add(&mut self, peer: PeerId, link: &Link) {
        if let Reach::Memory(Nearby { home, contact: Some(contact), .. }) = &link.reach {
            let heard =
                Heard { home: home.clone(), contact: *contact.clone(), beats: home.beats() };
            self.peers.insert(peer, heard);
        }
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
    }

    /// When [`Self::beat`] is next due. With no peers, it never is.
    pub fn next(&self) -> Option<Instant> {
        (!self.peers.is_empty()).then_some(self.next)
    }

    /// Returns the peers that have closed or ended since the last beat, and forgets them.
    pub fn beat(&mut self, now: Instant) -> Vec<PeerId> {
        self.next = now + BEAT;
        self.own.beat();
        let gone = self.peers.extract_if(|_, Heard { home, contact, beats }| {
            let is_still = std::mem::replace(beats, home.beats()) == *beats;
            home.is_closed() || is_still && contact.has_ended()
        });
        gone.map(|(peer, _)| peer).collect()
    }
}
