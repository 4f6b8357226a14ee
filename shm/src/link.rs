//! Everything that a connected pair shares.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use config::Lane;

use crate::distance::Distance;
use crate::layout::{Home, Inbox, Outbox};
use crate::memory::Memory;
use crate::os::growing::Growing;
use crate::os::region::Words;
use crate::os::socket::Contact;
use crate::pattern::Pattern;
use crate::scif::{Bridge, Signal};
use crate::sync::doorbell::Doorbell;
use crate::{ArenaView, Copier, Dma, KernelCopy, PeerId, Refused, RtsTable, Share, Waiters, lock};

/// A peer that shares our memory.
pub(crate) struct Nearby {
    pub home: Home,
    pub doorbell: Doorbell<Words>,
    pub rts_table: RtsTable,
    /// Its bulk buffers by lane, until the lane's receiver takes them. Loopback has them in its home.
    pub pools: Mutex<Vec<Option<Growing>>>,
    /// Our bit in its doorbell.
    pub bell_bit: u64,
    /// Loopback has none, and nor has a peer without an id in our PID namespace.
    pub copier: Option<Copier>,
    /// Loopback has none.
    pub arena: Option<Box<ArenaView>>,
    /// True on exactly one side of a pair: the one that posts notices.
    pub is_leader: bool,
    /// Loopback has none.
    pub contact: Option<Box<Contact>>,
}

impl Nearby {
    /// For the owner of `home` itself.
    pub fn loopback(home: Home) -> Self {
        Self {
            doorbell: home.doorbell(),
            rts_table: home.rts_table(),
            home,
            pools: Mutex::default(),
            bell_bit: PeerId::OWN.bell_bit(),
            copier: None,
            arena: None,
            is_leader: true,
            contact: None,
        }
    }
}

pub(crate) enum Reach {
    Memory(Nearby),
    Scif(Bridge),
}

/// The connection to one peer.
pub struct Link {
    /// Whether the peer shares a cache with this process.
    pub distance: Distance,
    pub(crate) outbox: Outbox,
    pub(crate) reach: Reach,
    pub(crate) inbox: Inbox,
    pub(crate) patterns: [Pattern; Lane::MOST + 1],
}

impl Link {
    pub(crate) fn new(inbox: Inbox, outbox: Outbox, reach: Reach, far_latency: Duration) -> Self {
        Self {
            distance: Distance::new(far_latency),
            outbox,
            reach,
            inbox,
            patterns: Default::default(),
        }
    }

    /// The kernel's way into the peer's memory. There is none between SCIF nodes.
    #[inline]
    pub fn copier(&self) -> Option<&Copier> {
        if let Reach::Memory(nearby) = &self.reach { nearby.copier.as_ref() } else { None }
    }

    /// The peer's arena, if the two share memory.
    #[inline]
    pub fn arena(&self) -> Option<&ArenaView> {
        if let Reach::Memory(nearby) = &self.reach { nearby.arena.as_deref() } else { None }
    }

    /// Makes a copy by loads and stores where the peer's bytes are mapped, and else by the kernel.
    pub fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        self.arena()
            .ok_or(Refused)?
            .copy(copy)
            .or_else(|copy| self.copier().ok_or(Refused)?.copy(copy))
    }

    /// The peer's table of offers, if the two share memory.
    #[inline]
    pub fn rts_table(&self) -> Option<&RtsTable> {
        if let Reach::Memory(nearby) = &self.reach { Some(&nearby.rts_table) } else { None }
    }

    /// Sets what the peer's [`Sender::backpressure`](crate::Sender::backpressure) says of us.
    pub fn set_backpressure(&self, lane: Lane, level: u64) {
        self.outbox.set_backpressure(lane, level);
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

    /// Lets a pair act alike: the leader posts `own`, and the follower gets what was last posted, or 0.
    pub fn trade_notice(&self, own: u64) -> Option<u64> {
        if matches!(self.reach, Reach::Memory(Nearby { is_leader: false, .. })) {
            return Some(self.inbox.notice().load(0, Relaxed));
        }
        self.outbox.shared()?.notice().store(0, own, Relaxed);
        None
    }

    /// Makes the peer's service thread run what was given to [`Node::on_nudge`](crate::Node::on_nudge).
    pub fn nudge(&self) {
        match &self.reach {
            // One call at a time keeps a peer that is stopped from using up the socket's buffer.
            Reach::Memory(Nearby { home, contact: Some(contact), .. })
                if !home.replace_nudged(true) =>
            {
                contact.call()
            }
            Reach::Memory(_) => {}
            Reach::Scif(bridge) => bridge.signal(Signal::Nudge),
        }
    }

    /// Ends the peer's sleep, or else its next one.
    #[inline(never)]
    pub fn wake(&self) {
        self.notify(Lane::WAKING);
    }

    pub(crate) fn home(&self) -> Option<&Home> {
        if let Reach::Memory(nearby) = &self.reach { Some(&nearby.home) } else { None }
    }

    /// Tells the peer that a ring which it does not watch has a record.
    pub(crate) fn notify(&self, lane: Lane) {
        match &self.reach {
            Reach::Memory(nearby) => nearby.doorbell.notify(lane, nearby.bell_bit),
            Reach::Scif(bridge) => bridge.signal(Signal::Notify),
        }
    }

    /// Those who wait for a change of the words at this address of the peer's, if the two share memory.
    pub fn waiters(&self, address: u64) -> Option<Waiters<Words>> {
        self.home().map(|home| home.waiters(address))
    }

    /// The peer's bulk buffers for us, for the one receiver of `lane`.
    pub(crate) fn take_bulk(&self, lane: Lane) -> Growing {
        match &self.reach {
            Reach::Memory(Nearby { pools, home, .. }) => match lock(pools).get_mut(lane.index()) {
                Some(pool) => pool.take().expect("a lane has one receiver"),
                None => home.pool(lane).into(),
            },
            Reach::Scif(_) => self.inbox.pool(lane).into(),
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
