//! Everything that a connected pair shares.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::connect::socket;
use crate::lane::Turn;
use crate::layout::{Home, Inbox, Outbox};
use crate::os::fork::PrivateFd;
use crate::os::region::{Region, Words};
use crate::scif::{Bridge, Signal};
use crate::sync::Memory;
use crate::sync::doorbell::Doorbell;
use crate::{Copier, Dma, Lane, Share};

/// A peer that shares our memory.
pub(crate) struct Nearby {
    pub home: Home,
    pub doorbell: Doorbell<Words>,
    /// Our bit in its doorbell.
    pub bell_bit: u64,
    /// Loopback has none, and nor has a peer without an id in our PID namespace.
    pub copier: Option<Copier>,
    /// True on exactly one side of a pair.
    pub is_senior: bool,
    /// Loopback has none.
    pub socket: Option<Arc<PrivateFd>>,
}

pub(crate) enum Reach {
    Memory(Nearby),
    Scif(Bridge),
}

/// The connection to one peer.
pub struct Link {
    pub(crate) outbox: Outbox,
    pub(crate) reach: Reach,
    pub(crate) inbox: Inbox,
    pub(crate) turns: [Turn; Lane::ALL.len()],
}

impl Link {
    pub(crate) fn new(inbox: Inbox, outbox: Outbox, reach: Reach) -> Self {
        Self { outbox, reach, inbox, turns: Default::default() }
    }

    /// The kernel's way into the peer's memory. There is none between SCIF nodes.
    #[inline]
    pub fn copier(&self) -> Option<&Copier> {
        if let Reach::Memory(nearby) = &self.reach { nearby.copier.as_ref() } else { None }
    }

    /// The DMA engine, if the link is over SCIF.
    #[inline]
    pub fn dma(&self) -> Option<&Dma> {
        if let Reach::Scif(bridge) = &self.reach { Some(&bridge.dma) } else { None }
    }

    /// Claims up to `most` bytes of a transfer that either side offered to share.
    pub fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        let peers = self.outbox.shared()?;
        (if share.is_origin() { peers } else { &self.inbox }).claims().claim(share, most)
    }

    /// Lets a pair act alike: on the senior side this returns what was last posted, or 0, and on the
    /// junior side it posts `own`.
    pub fn trade_notice(&self, own: u64) -> Option<u64> {
        if matches!(self.reach, Reach::Memory(Nearby { is_senior: true, .. })) {
            return Some(self.inbox.notice().load(0, Relaxed));
        }
        self.outbox.shared()?.notice().store(0, own, Relaxed);
        None
    }

    /// Makes the peer's service thread run what was given to [`Node::on_nudge`](crate::Node::on_nudge).
    pub fn nudge(&self) {
        match &self.reach {
            Reach::Memory(nearby) => nearby.socket.iter().for_each(|socket| socket::nudge(socket)),
            Reach::Scif(bridge) => bridge.signal(Signal::Nudge),
        }
    }

    /// Tells the peer that a ring which it does not watch has a record.
    pub(crate) fn ring(&self, lane: Lane) {
        match &self.reach {
            Reach::Memory(nearby) => nearby.doorbell.ring(lane, nearby.bell_bit),
            Reach::Scif(bridge) => bridge.signal(Signal::Ring),
        }
    }

    /// Where the peer's bulk buffers for us lie.
    pub(crate) fn bulk(&self, lane: Lane) -> Region {
        match &self.reach {
            Reach::Memory(nearby) => nearby.home.pool(lane),
            Reach::Scif(_) => self.inbox.pool(lane),
        }
    }

    /// Whether the peer has closed its node in order.
    pub(crate) fn has_closed(&self) -> bool {
        match &self.reach {
            Reach::Memory(nearby) => nearby.home.is_closed(),
            Reach::Scif(_) => self.inbox.has_farewell(),
        }
    }
}
