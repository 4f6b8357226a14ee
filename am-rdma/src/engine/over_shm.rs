//! The channel traits for `shm`'s lanes.

use std::ops::Range;

use shm::{
    Direction, Dma, Link, Message, Parcel, PeerId, Queue, Receiver, Refusal, Refused, Sender,
    Share, Sink, Source,
};

use crate::engine::{Inlet, Outlet, Shortcut};

/// A private copy of a message for which no bulk buffer was to be had.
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

/// The sending end of a lane.
pub struct ShmOutlet {
    queue: Queue<Copied>,
    nudges: bool,
}

impl From<Sender> for ShmOutlet {
    fn from(sender: Sender) -> Self {
        Self { queue: Queue::new(sender), nudges: true }
    }
}

impl ShmOutlet {
    /// For peers whose service threads do not serve, and so need not be woken.
    pub fn without_nudges(self) -> Self {
        Self { nudges: false, ..self }
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        let sent = self.queue.reserve(to, head.len(), head.len() + body.len()).map(|mut room| {
            room.fill(head.into(), body);
            room.commit(kind);
        });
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
    type Shortcut = Link;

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

    #[inline(always)]
    fn idle(&mut self) {
        self.queue.prepare();
    }

    fn shortcut(&mut self, peer: PeerId) -> Result<&Link, Refusal> {
        self.queue.link(peer)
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
    fn poll(&mut self, deliver: impl FnMut(Message<'_>)) -> usize {
        self.poll(deliver)
    }

    fn reject(&mut self, peer: PeerId, what: &'static str) {
        self.reject(peer, what);
    }

    fn is_quiet(&self) -> bool {
        self.is_quiet()
    }

    fn sweep(&mut self) {
        self.visit_all();
    }
}

impl Shortcut for Link {
    fn can(&self, direction: Direction) -> bool {
        self.copier().is_some_and(|copier| copier.can(direction))
    }

    fn read(&self, remote: u64, local: Sink<'_>) -> Result<(), Refused> {
        self.copier().ok_or(Refused)?.read(remote, local)
    }

    fn write(&self, remote: u64, local: Source<'_>) -> Result<(), Refused> {
        self.copier().ok_or(Refused)?.write(remote, local)
    }

    fn dma(&self) -> Option<&Dma> {
        self.dma()
    }

    fn trade_notice(&self, own: u64) -> Option<u64> {
        self.trade_notice(own)
    }

    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        self.claim(share, most)
    }
}
