//! What a node tells its owner: events to act on, and counts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use config::Counts;
use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::error::{Error, NoSingleCopy};
use crate::id::PeerId;

/// Something that the owner of a node must act on, or may want to know.
#[derive(Debug)]
pub enum Event {
    /// The peer closed its node in order. What it sent before can still be received.
    Left(PeerId),
    /// The peer died, never answered, or broke the protocol.
    Lost(PeerId, Error),
    /// No more peers can connect to this node.
    Broken(Error),
    /// The settings allow single copy, but it does not work with the peer that has this label.
    NoSingleCopy(u64, NoSingleCopy),
}

pub struct Journal {
    pub counts: &'static Counts,
    events: (Sender<Event>, Receiver<Event>),
    has_events: AtomicBool,
}

impl Journal {
    pub fn new(counts: &'static Counts) -> Self {
        Self { counts, events: unbounded(), has_events: AtomicBool::new(false) }
    }

    pub fn report(&self, event: Event) {
        self.events.0.send(event).expect("the receiving end is kept beside the sending one");
        self.has_events.store(true, SeqCst);
    }

    #[inline(always)]
    pub fn has_events(&self) -> bool {
        self.has_events.load(SeqCst)
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.has_events.store(false, SeqCst);
        self.events.1.try_iter().collect()
    }
}

#[cfg(any(test, fuzzing))]
impl Default for Journal {
    fn default() -> Self {
        Self::new(Counts::unread())
    }
}
