//! Implements the traits of `channel` for the lanes and links of the `shm` crate.

use std::ops::Range;

use config::Settings;
use policy::tuning;
use shm::{
    Direction, Ends, KernelCopy, Lane, Link, Malformed, Message, Node, Parcel, PeerId, Place,
    Queue, Receiver, Refusal, Refused, Share, Source, Usage,
};

use crate::channel::{Direct, Inlet, KernelCopier, Outlet, Pipes};

/// Opens the request lane and the reply lane of `node`, and returns them in that order. `nudges` says whether the
/// peers' service threads serve requests, and so are worth waking.
pub fn open_lanes(
    node: &Node,
    settings: &Settings,
    nudges: bool,
) -> [Pipes<ShmOutlet, Receiver>; 2] {
    let (requests, replies) = (Lane::REQUESTS, Lane::REPLIES);
    [(requests, replies), (replies, requests)].map(|(lane, answered_on)| {
        let quota = settings.bulk_quota / tuning::ONE_SIDED_QUOTA_FRACTION;
        let usage = Usage {
            lane,
            answered_on,
            is_answered_at_once: lane == requests,
            is_reentrant: false,
            quota,
        };
        let Ends { sender, receiver } = node.open_lane(usage);
        Pipes { outlet: ShmOutlet { queue: Queue::new(sender), nudges }, inlet: receiver }
    })
}

/// A private copy of a message that waits in the backlog because the pool had no bulk buffer for it.
struct Copied {
    kind: u8,
    bytes: Vec<u8>,
}

impl Parcel for Copied {
    fn tag(&self) -> u8 {
        self.kind
    }

    fn bytes(&self) -> Source<'_> {
        self.bytes.as_slice().into()
    }
}

/// The sending end of a shared-memory lane.
pub struct ShmOutlet {
    queue: Queue<Copied>,
    /// Whether [`Outlet::nudge`] wakes the peer's service thread, or does nothing.
    nudges: bool,
}

impl ShmOutlet {
    /// Whether the lane to `to` is ready for sends, so that the caller need not connect first.
    #[inline]
    pub fn is_attached(&self, to: PeerId) -> bool {
        self.queue.sender().is_attached(to)
    }

    /// Reserves a ring slot or a bulk buffer for the message, and fills it in place.
    #[inline(never)]
    fn send_in_buffer(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        self.queue.reserve(to, head.len(), head.len() + body.len()).map(|mut reservation| {
            reservation.fill(head.into(), body);
            reservation.commit(kind);
        })
    }

    /// The slow path of `try_send`. If the pool has no bulk buffer, it queues a private copy, which goes through the
    /// ring in parts. Waiting for a buffer instead would depend on other peers to free one.
    #[inline(never)]
    fn send_any(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        let sent = self.send_in_buffer(to, kind, head, body);
        if sent != Err(Refusal::Starved) {
            return sent;
        }
        let mut bytes = head.to_vec();
        body.append_to(&mut bytes);
        self.queue.send(to, Copied { kind, bytes });
        Ok(())
    }
}

impl Outlet for ShmOutlet {
    #[inline(always)]
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        if self.queue.send_short(to, kind, head.into(), body) {
            return Ok(());
        }
        self.send_any(to, kind, head, body)
    }

    #[inline(always)]
    fn post(&mut self, to: PeerId, kind: u8, head: &[u8], body: Source<'_>) -> Option<u64> {
        (self.queue.send_short(to, kind, head.into(), body)
            || self.send_in_buffer(to, kind, head, body).is_ok())
        .then(|| self.queue.sender().sent(to))
    }

    #[inline]
    fn finished(&mut self, to: PeerId) -> u64 {
        self.queue.finished(to)
    }

    fn has_room(&mut self, to: PeerId, head: usize, body: usize) -> bool {
        self.queue.reserve(to, head, head + body).err() != Some(Refusal::Full)
    }

    #[inline(always)]
    fn flush(&mut self) -> bool {
        if !self.queue.is_empty() {
            self.queue.flush(|_, _| {});
        }
        !self.queue.is_empty()
    }

    #[inline]
    fn idle(&mut self) {
        self.queue.prepare();
    }

    fn prepare_to_sleep(&mut self) -> bool {
        self.queue.prepare_to_sleep()
    }

    fn direct(&mut self, peer: PeerId) -> Result<Direct<'_>, Refusal> {
        self.queue.link(peer).map(|link| link.dma().map_or(Direct::Kernel(link), Direct::Dma))
    }

    fn nudge(&mut self, peer: PeerId) {
        if self.nudges
            && let Ok(link) = self.queue.link(peer)
        {
            link.nudge();
        }
    }

    fn forget(&mut self, peer: PeerId) {
        self.queue.forget(peer);
    }
}

impl Inlet for Receiver {
    #[inline(always)]
    fn poll(&mut self, deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        Receiver::poll(self, deliver)
    }

    fn prepare_to_sleep(&mut self) -> bool {
        Receiver::prepare_to_sleep(self)
    }

    fn sweep(&mut self) {
        self.visit_all();
    }
}

impl KernelCopier for Link {
    fn can(&self, direction: Direction) -> bool {
        self.copier().is_some_and(|copier| copier.can(direction))
    }

    fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        self.copy(copy)
    }

    fn is_mapped(&self, address: u64, len: usize) -> bool {
        self.arena().is_some_and(|arena| matches!(arena.find(address, len), Place::Mapped(..)))
    }

    fn huge_bytes(&self, address: u64, len: usize) -> usize {
        self.copier().map_or(0, |copier| copier.huge_stretch(address, len).len())
    }

    fn is_mappable(&self, address: u64, len: usize) -> bool {
        self.arena().is_some_and(|arena| arena.is_mappable(address, len))
    }

    fn trade_notice(&self, own: u64) -> Option<u64> {
        self.trade_notice(own)
    }

    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        self.claim(share, most)
    }
}
