//! How the service thread and the lanes report to a node's owner: a queue of events, and the counters.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use config::Counts;
use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::error::{Error, NoSingleCopy};
use crate::id::PeerId;

/// Something that the owner of a node must act on or may want to log. `Node::take_events` returns these.
#[derive(Debug)]
pub enum Event {
    /// The peer closed its node in an orderly way. Messages that it sent before can still be received.
    Left(PeerId),
    /// The peer died, never answered, or broke the protocol.
    Lost(PeerId, Error),
    /// The service thread stopped with this error, so no more peers can connect to the node.
    Broken(Error),
    /// The settings allow single copy, but it does not work with the peer that has this label.
    NoSingleCopy(u64, NoSingleCopy),
}

/// The event queue and the counters of one node. Any thread may report.
pub struct Journal {
    pub counts: &'static Counts,
    events: (Sender<Event>, Receiver<Event>),
    /// Set by `report`, so that a poll can check for events with one load.
    has_events: AtomicBool,
}

impl Journal {
    pub fn new(counts: &'static Counts) -> Self {
        Self { counts, events: unbounded(), has_events: AtomicBool::new(false) }
    }

    pub fn report(&self, event: Event) {
        self.events.0.send(event).expect("the node's event queue is disconnected");
        self.has_events.store(true, SeqCst);
    }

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
