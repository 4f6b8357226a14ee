//! The writing end of a lane. It never waits and never queues: it sends or it refuses.

use std::collections::VecDeque;
use std::sync::Arc;

use config::Settings;

use super::pool::{Buffer, Pool, Shape};
use super::record::Record;
use super::{INLINE, Lane, Refusal};
use crate::os::region::Region;
use crate::peers::Peers;
use crate::sync::doorbell::{Doorbell, Watch};
use crate::sync::ring::Producer;
use crate::{Link, PeerId, Sink, Source};

/// The ring to one peer.
struct Outbound {
    ring: Producer<Region>,
    watch: Watch<Region>,
    doorbell: Doorbell<Region>,
    link: Arc<Link>,
    lane: Lane,
    /// Buffers that the peer has yet to let go of, each with the count of records up to its own.
    loans: VecDeque<(u64, Buffer)>,
    /// The bytes in `loans`, and in buffers that are being filled for this peer.
    held: usize,
    is_borrower: bool,
}

impl Outbound {
    #[inline(always)]
    fn commit(&mut self, record: Record) {
        self.ring.commit(record.label());
        if self.watch.must_ring() {
            self.ring_doorbell();
        }
    }

    #[cold]
    fn ring_doorbell(&self) {
        self.doorbell.ring(self.lane, self.link.remote.bell_bit);
    }

    fn reclaim(&mut self, pool: &mut Pool) {
        let released = self.ring.released();
        while self.loans.front().is_some_and(|(until, _)| *until <= released)
            && let Some((_, buffer)) = self.loans.pop_front()
        {
            self.held -= buffer.size();
            pool.put(buffer);
        }
    }
}

/// Sends to all peers on one lane.
pub struct Sender {
    lane: Lane,
    outbound: Vec<Option<Box<Outbound>>>,
    pool: Pool,
    quota: usize,
    /// The peers that may hold buffers.
    borrowers: Vec<PeerId>,
    peers: Arc<Peers>,
}

/// Room for one message in shared memory. Dropping it sends nothing.
pub struct Reservation<'a> {
    to: &'a mut Outbound,
    pool: &'a mut Pool,
    slot: usize,
    buffer: Option<Buffer>,
    len: usize,
}

impl Reservation<'_> {
    /// Where to write the message.
    #[inline(always)]
    pub fn sink(&mut self) -> Sink<'_> {
        match &self.buffer {
            Some(buffer) => self.pool.sink(buffer, self.len),
            None => self.to.ring.slots().sink(self.slot, self.len),
        }
    }

    /// Sends the message.
    #[inline(always)]
    pub fn commit(self, tag: u8) {
        self.commit_part(tag, false);
    }

    #[inline(always)]
    fn commit_part(mut self, tag: u8, more: bool) {
        let record = Record { tag, len: self.len, bulk: self.buffer.is_some(), more };
        let Some(buffer) = self.buffer.take() else { return self.to.commit(record) };
        self.to.ring.slots().sink(self.slot, INLINE).put_value(&(buffer.offset() as u64));
        self.to.commit(record);
        self.to.loans.push_back((self.to.ring.committed(), buffer));
    }
}

impl Drop for Reservation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.to.held -= buffer.size();
            self.pool.put(buffer);
        }
    }
}

/// The ring to a peer that is known to be attached.
#[inline(always)]
fn attached(outbound: &mut [Option<Box<Outbound>>], to: PeerId) -> &mut Outbound {
    outbound[to.index()].as_mut().expect("the peer is attached")
}

impl Sender {
    pub(crate) fn new(lane: Lane, settings: &Settings, pool: Region, peers: Arc<Peers>) -> Self {
        let (pool, quota) = (Pool::new(pool), settings.bulk_quota);
        Self { lane, outbound: Vec::new(), pool, quota, borrowers: Vec::new(), peers }
    }

    /// Reserves room for a message of `len` bytes, at most [`MAX_MESSAGE`](super::MAX_MESSAGE),
    /// whose first `head` bytes are a header.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        let slot = self.free_slot(to)?;
        let buffer = if len > INLINE { Some(self.lend(to, head, len)?) } else { None };
        Ok(Reservation {
            to: attached(&mut self.outbound, to),
            pool: &mut self.pool,
            slot,
            buffer,
            len,
        })
    }

    /// The link to `to`, once there is one. The first use of a peer starts the handshake.
    #[inline]
    pub fn link(&mut self, to: PeerId) -> Result<&Link, Refusal> {
        self.attach(to).map(|outbound| &*outbound.link)
    }

    #[inline(always)]
    fn free_slot(&mut self, to: PeerId) -> Result<usize, Refusal> {
        self.attach(to)?.ring.reserve().ok_or(Refusal::Full)
    }

    #[inline(always)]
    fn attach(&mut self, to: PeerId) -> Result<&mut Outbound, Refusal> {
        if !matches!(self.outbound.get(to.index()), Some(Some(_))) {
            self.attach_new(to)?;
        }
        Ok(attached(&mut self.outbound, to))
    }

    #[cold]
    fn attach_new(&mut self, to: PeerId) -> Result<(), Refusal> {
        let (link, lane) = (self.peers.link(to)?, self.lane);
        self.outbound.resize_with(self.outbound.len().max(to.index() + 1), || None);
        self.outbound[to.index()] = Some(Box::new(Outbound {
            ring: link.remote.outbox.producer(lane, &link.inbox),
            watch: link.inbox.watch(lane),
            doorbell: link.remote.home.doorbell(),
            link,
            lane,
            loans: VecDeque::new(),
            held: 0,
            is_borrower: false,
        }));
        Ok(())
    }

    /// A bulk buffer for a message to `to`, to be filled now and sent or given back later.
    #[inline]
    pub(super) fn lend(&mut self, to: PeerId, head: usize, len: usize) -> Result<Buffer, Refusal> {
        let (shape, quota) = (Shape::new(head, len), self.quota);
        let within_quota = self.attach(to)?.held < quota;
        let buffer = match within_quota.then(|| self.pool.take_cheap(shape)).flatten() {
            Some(buffer) => buffer,
            None => self.lend_reclaimed(to, shape)?,
        };
        let outbound = attached(&mut self.outbound, to);
        outbound.held += buffer.size();
        if !std::mem::replace(&mut outbound.is_borrower, true) {
            self.borrowers.push(to);
        }
        Ok(buffer)
    }

    #[inline(never)]
    fn lend_reclaimed(&mut self, to: PeerId, shape: Shape) -> Result<Buffer, Refusal> {
        let outbound = attached(&mut self.outbound, to);
        outbound.reclaim(&mut self.pool);
        let refusal = if outbound.loans.is_empty() { Refusal::Starved } else { Refusal::Full };
        if outbound.held >= self.quota {
            return Err(refusal);
        }
        if let Some(buffer) = self.pool.take_cheap(shape) {
            return Ok(buffer);
        }
        self.borrowers.retain(|peer| {
            let other = attached(&mut self.outbound, *peer);
            if *peer != to {
                other.reclaim(&mut self.pool);
            }
            other.is_borrower = other.held > 0;
            other.is_borrower
        });
        self.pool.take(shape).ok_or(refusal)
    }

    pub(super) fn sink(&self, buffer: &Buffer, len: usize) -> Sink<'_> {
        self.pool.sink(buffer, len)
    }

    pub(super) fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        if let Some(Some(outbound)) = self.outbound.get_mut(to.index()) {
            outbound.held -= buffer.size();
        }
        self.pool.put(buffer);
    }

    /// Sends the first `len` bytes of the buffer that was lent for `to`, and takes it if it can.
    pub(super) fn send_lent(
        &mut self,
        to: PeerId,
        tag: u8,
        buffer: &mut Option<Buffer>,
        len: usize,
    ) -> Result<(), Refusal> {
        let slot = self.free_slot(to)?;
        let to = attached(&mut self.outbound, to);
        Reservation { to, pool: &mut self.pool, slot, buffer: buffer.take(), len }.commit(tag);
        Ok(())
    }

    /// Sends all of `rest` if a buffer can be had, and else as much as a slot holds. Returns how many
    /// bytes went. Nothing else may be sent to `to` until the last of them has.
    pub(super) fn send_part(
        &mut self,
        to: PeerId,
        tag: u8,
        rest: Source<'_>,
    ) -> Result<usize, Refusal> {
        let mut send = |len: usize| {
            let mut room = self.reserve(to, 0, len)?;
            room.sink().put(rest.slice(0..len));
            room.commit_part(tag, len < rest.len());
            Ok(len)
        };
        match send(rest.len()) {
            Err(Refusal::Starved) => send(INLINE),
            outcome => outcome,
        }
    }

    /// Unmaps a peer that has gone, and takes back its buffers.
    pub fn forget(&mut self, peer: PeerId) {
        if let Some(outbound) = self.outbound.get_mut(peer.index()).and_then(Option::take) {
            outbound.loans.into_iter().for_each(|(_, buffer)| self.pool.put(buffer));
            self.borrowers.retain(|borrower| *borrower != peer);
        }
    }
}
