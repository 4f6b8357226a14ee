//! The link to one peer: the memory that the pair shares, and the ways to copy to that peer and to wake it.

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
use crate::sync::presence::{Answer, Presence};
use crate::{
    ArenaView, Copier, Direction, Dma, KernelCopy, Migrant, Migratory, PeerId, Refused, RtsTable,
    Share, Waiters, lock,
};

/// Stores `value` unless `word` has it already, since a store takes the line from a reader that loads it for each
/// message.
fn post(word: &Words, value: u64) {
    if word.load(0, Relaxed) != value {
        word.store(0, value, Relaxed);
    }
}

/// The parts of a link that exist only if the peer is reached through shared memory.
pub(crate) struct Nearby {
    /// The peer's home segment, in which `doorbell`, `rts_table` and `presence` lie.
    pub home: Home,
    pub doorbell: Doorbell<Words>,
    pub rts_table: RtsTable,
    pub presence: Presence<Words>,
    /// The peer's pools of bulk buffers, by lane, until each lane's receiver takes its own. The list is empty for the
    /// loopback link, whose pools are mapped with `home`.
    pub pools: Mutex<Vec<Option<Growing>>>,
    /// The bit that stands for this process in the peer's doorbell.
    pub bell_bit: u64,
    /// Single copy to and from the peer. It is `None` for the loopback link, and for a peer that has no id in this PID
    /// namespace.
    pub copier: Option<Copier>,
    /// The segments of the peer's arena, mapped on demand. It is `None` for the loopback link.
    pub arena: Option<Box<ArenaView>>,
    /// The buffers that pass back and forth between the pair. It is `None` for the loopback link.
    pub migratory: Option<Box<Migratory>>,
    /// True on exactly one side of a pair: the side that chooses for both in [`Link::trade_notice`].
    pub is_leader: bool,
    /// The socket of the peer's service thread, for [`Link::nudge`]. It is `None` for the loopback link.
    pub contact: Option<Box<Contact>>,
}

impl Nearby {
    /// The state for the link from the owner of `home` to itself, which carries a rank's messages to itself.
    pub fn loopback(home: Home) -> Self {
        Self {
            doorbell: home.doorbell(),
            rts_table: home.rts_table(),
            presence: home.presence(),
            home,
            pools: Mutex::default(),
            bell_bit: PeerId::OWN.bell_bit(),
            copier: None,
            arena: None,
            migratory: None,
            is_leader: true,
            contact: None,
        }
    }
}

/// The interconnect by which a peer is reached, with the state that only that interconnect has.
#[allow(
    clippy::large_enum_variant,
    reason = "the larger is the usual one, and a box would slow it down"
)]
pub(crate) enum Reach {
    Memory(Nearby),
    Scif(Bridge),
}

/// The connection to one peer, which all lanes and components share.
pub struct Link {
    /// The estimate of whether the peer shares a cache with this process.
    pub distance: Distance,
    /// The peer's inbox for this process, where this process writes its credits and flags.
    pub(crate) outbox: Outbox,
    pub(crate) reach: Reach,
    /// This process's inbox for the peer, where the peer writes its credits and flags.
    pub(crate) inbox: Inbox,
    /// Whether each lane carries a conversation or a stream. The spare entry lets `Lane::index` need no bounds check.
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

    /// Single copy (`process_vm_readv` and `process_vm_writev`) to and from the peer, if the link has it. A link over
    /// SCIF has none.
    #[inline]
    pub fn copier(&self) -> Option<&Copier> {
        if let Reach::Memory(nearby) = &self.reach { nearby.copier.as_ref() } else { None }
    }

    /// The [copier](Self::copier), if the kernel is thought to let this process read the peer's memory.
    #[inline]
    pub fn reading_copier(&self) -> Option<&Copier> {
        self.copier().filter(|copier| copier.can(Direction::Read))
    }

    /// The view of the peer's arena, through which this process maps that memory. Loopback and SCIF links have none.
    #[inline]
    pub fn arena(&self) -> Option<&ArenaView> {
        if let Reach::Memory(nearby) = &self.reach { nearby.arena.as_deref() } else { None }
    }

    /// The buffers that pass back and forth between the pair. Loopback and SCIF links have none.
    #[inline]
    pub fn migratory(&self) -> Option<&Migratory> {
        if let Reach::Memory(nearby) = &self.reach { nearby.migratory.as_deref() } else { None }
    }

    /// Takes a migratory buffer for `len` bytes that start `padding` bytes after a cache line, if this side holds one
    /// and the data is long enough to gain by it.
    #[inline(always)]
    pub fn take_migrant(&self, padding: usize, len: usize) -> Option<Migrant<'_>> {
        policy::migrates(len).then_some(())?;
        self.migratory()?.take(self.arena()?, padding, len)
    }

    /// Makes `copy` by loads and stores if the peer's bytes are mapped here, which is faster, and else by single copy.
    /// Fails if neither way is available, or the kernel refuses.
    pub fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        self.arena()
            .ok_or(Refused)?
            .copy(copy)
            .or_else(|copy| self.copier().ok_or(Refused)?.copy(copy))
    }

    /// The table in which the peer's cancellable sends are matched or cancelled. A link over SCIF has none.
    #[inline]
    pub fn rts_table(&self) -> Option<&RtsTable> {
        if let Reach::Memory(nearby) = &self.reach { Some(&nearby.rts_table) } else { None }
    }

    /// Asks the peer to hold back its sends on `lane`. The peer reads `level` by
    /// [`Sender::backpressure`](crate::Sender::backpressure).
    pub fn set_backpressure(&self, lane: Lane, level: u64) {
        self.outbox.set_backpressure(lane, level);
    }

    /// The DMA engine for long transfers, which only a link over SCIF has.
    #[inline]
    pub fn dma(&self) -> Option<&Dma> {
        if let Reach::Scif(bridge) = &self.reach { Some(&bridge.dma) } else { None }
    }

    /// Claims up to `most` bytes of a split transfer for this side to copy. Both sides use the counter in the target's
    /// inbox. Returns `None` if no bytes are left, or the link is over SCIF.
    pub fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        let peer_inbox = self.outbox.shared()?;
        (if share.is_origin() { peer_inbox } else { &self.inbox }).claims().claim(share, most)
    }

    /// Whether this side chooses for both. Across SCIF and on the loopback link, nobody does.
    pub(crate) fn is_leader(&self) -> bool {
        matches!(self.reach, Reach::Memory(Nearby { is_leader: true, contact: Some(_), .. }))
    }

    /// Says whether this side and the peer hold off their polls for answers, each on its one of `lanes`.
    #[cold]
    pub(crate) fn set_hold_off(&self, lanes: [Lane; 2], is_held: bool) {
        for (inbox, lane) in [&self.inbox].into_iter().chain(self.outbox.shared()).zip(lanes) {
            post(&inbox.hold_off(lane), is_held.into());
        }
    }

    /// Lets both sides of an exchange use the same protocol. The pair's leader posts its choice `own`, and gets `None`.
    /// The follower gets the leader's last notice, or 0 if there has been none.
    pub fn trade_notice(&self, own: u64) -> Option<u64> {
        if matches!(self.reach, Reach::Memory(Nearby { is_leader: false, .. })) {
            return Some(self.inbox.notice().load(0, Relaxed));
        }
        post(&self.outbox.shared()?.notice(), own);
        None
    }

    /// Makes the peer's service thread run the hook from [`Node::on_nudge`](crate::Node::on_nudge), so that requests
    /// are served while the peer computes.
    pub fn nudge(&self) {
        match &self.reach {
            // Only one datagram is outstanding at a time, so that a stopped peer cannot fill the socket's buffer.
            Reach::Memory(Nearby { home, contact: Some(contact), .. })
                if !home.replace_nudged(true) =>
            {
                contact.call()
            }
            Reach::Memory(_) => {}
            Reach::Scif(bridge) => bridge.signal(Signal::Nudge),
        }
    }

    /// The peer's signs of work and the state of its deputy. A link over SCIF has none.
    pub fn presence(&self) -> Option<&Presence<Words>> {
        if let Reach::Memory(nearby) = &self.reach { Some(&nearby.presence) } else { None }
    }

    /// Calls the peer's deputy to `core`, and returns whether it will come.
    pub fn call_deputy(&self, core: usize) -> bool {
        let answer = self.presence().map_or(Answer::Unavailable, |presence| presence.call(core));
        if answer == Answer::Unstarted {
            self.nudge();
        }
        answer != Answer::Unavailable
    }

    /// Whether the peer is in [`Node::sleep`](crate::Node::sleep).
    pub fn is_asleep(&self) -> bool {
        matches!(&self.reach, Reach::Memory(nearby) if nearby.doorbell.is_asleep())
    }

    /// Wakes the peer from [`Node::sleep`](crate::Node::sleep). If it is awake, its next sleep returns at once, so no
    /// wake-up is lost.
    #[inline(never)]
    pub fn wake(&self) {
        self.notify(Lane::WAKING);
    }

    pub(crate) fn home(&self) -> Option<&Home> {
        if let Reach::Memory(nearby) = &self.reach { Some(&nearby.home) } else { None }
    }

    /// Tells the peer that a ring of `lane`, which it does not poll, has a new record, and wakes it if it sleeps.
    pub(crate) fn notify(&self, lane: Lane) {
        match &self.reach {
            Reach::Memory(nearby) => nearby.doorbell.notify(lane, nearby.bell_bit),
            Reach::Scif(bridge) => bridge.signal(Signal::Notify),
        }
    }

    /// The processes that wait for a change at `address` in the peer's address space. Their bits lie in the peer's
    /// home, so a link over SCIF has none.
    pub fn waiters(&self, address: u64) -> Option<Waiters<Words>> {
        self.home().map(|home| home.waiters(address))
    }

    /// Takes the mapping of the bulk buffers in which the peer sends on `lane`. Only that lane's receiver may call
    /// this, and only once.
    pub(crate) fn take_bulk(&self, lane: Lane) -> Growing {
        match &self.reach {
            Reach::Memory(Nearby { pools, home, .. }) => match lock(pools).get_mut(lane.index()) {
                Some(pool) => {
                    pool.take().expect("a second receiver asked for a peer's bulk buffers")
                }
                None => home.pool(lane).into(),
            },
            Reach::Scif(_) => self.inbox.pool(lane).into(),
        }
    }

    /// Whether the peer has marked its node as closed, which tells an orderly exit from a crash.
    pub(crate) fn has_closed(&self) -> bool {
        match &self.reach {
            Reach::Memory(nearby) => nearby.home.is_closed(),
            Reach::Scif(_) => self.inbox.has_farewell(),
        }
    }
}
