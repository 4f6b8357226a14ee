//! The queue behind a lane's rings. It takes any message, and keeps each peer's in order.

use std::collections::VecDeque;

use super::{Buffer, Refusal, Reservation, Sender};
use crate::{Link, PeerId, Source};

/// A message that can be queued.
pub trait Parcel {
    /// The tag to deliver it with.
    fn tag(&self) -> u8;
    /// Its content.
    fn bytes(&self) -> Source<'_>;
    /// The buffer from [`Queue::lend`] that it starts in, if it is to be sent from there. The queue
    /// takes the buffer when it does so.
    fn buffer(&mut self) -> Option<&mut Option<Buffer>> {
        None
    }
}

/// What became of a parcel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is in the peer's ring.
    Sent,
    /// The peer had gone.
    Undeliverable,
}

struct Backlog<P> {
    parcels: VecDeque<P>,
    /// How much of the first has gone.
    sent: usize,
}

/// A [`Sender`] that refuses nothing.
pub struct Queue<P> {
    sender: Sender,
    backlogs: Vec<Backlog<P>>,
    /// The peers whose backlog is not empty.
    waiting: Vec<PeerId>,
}

impl<P: Parcel> Queue<P> {
    /// Puts a queue behind `sender`.
    pub fn new(sender: Sender) -> Self {
        Self { sender, backlogs: Vec::new(), waiting: Vec::new() }
    }

    /// Whether nothing waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether anything waits to go to `to`.
    #[inline(always)]
    pub fn has_waiting(&self, to: PeerId) -> bool {
        !self.is_empty()
            && self.backlogs.get(to.index()).is_some_and(|backlog| !backlog.parcels.is_empty())
    }

    /// The peers for which anything waits.
    pub fn waiting(&self) -> &[PeerId] {
        &self.waiting
    }

    /// As [`Sender::send_short`], but only while no parcel waits.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        self.is_empty() && self.sender.send_short(to, tag, head, body)
    }

    /// As [`Sender::reserve`], but never ahead of a parcel.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Reservation<'_>, Refusal> {
        if self.has_waiting(to) {
            return Err(Refusal::Full);
        }
        self.sender.reserve(to, head, len)
    }

    /// The sender in front of it.
    #[inline(always)]
    pub fn sender(&self) -> &Sender {
        &self.sender
    }

    /// As [`Sender::finished`].
    #[inline(always)]
    pub fn finished(&mut self, to: PeerId) -> u64 {
        self.sender.finished(to)
    }

    /// As [`Sender::prepare`].
    #[inline(always)]
    pub fn prepare(&mut self) {
        if self.sender.would_prepare() {
            self.sender.prepare();
        }
    }

    /// As [`Sender::prepare_to_sleep`].
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.sender.prepare_to_sleep()
    }

    /// As [`Sender::link`].
    #[inline]
    pub fn link(&mut self, to: PeerId) -> Result<&Link, Refusal> {
        self.sender.link(to)
    }

    /// A bulk buffer in which to build a parcel of `len` bytes for `to`. A parcel that will
    /// have to wait gets none, since those ahead of it may need them.
    pub fn lend(&mut self, to: PeerId, head: usize, len: usize) -> Result<Buffer, Refusal> {
        if self.has_waiting(to) {
            return Err(Refusal::Full);
        }
        self.sender.lend(to, head, len)
    }

    /// Returns a buffer that was lent for `to` and not sent.
    pub fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        self.sender.give_back(to, buffer);
    }

    /// Sends `parcel` and returns it, or else keeps it for [`Self::flush`].
    #[inline]
    pub fn send(&mut self, to: PeerId, mut parcel: P) -> Option<(P, Fate)> {
        if self.has_waiting(to) {
            self.backlogs[to.index()].parcels.push_back(parcel);
            return None;
        }
        let mut sent = 0;
        if let Some(fate) = advance(&mut self.sender, to, &mut parcel, &mut sent) {
            return Some((parcel, fate));
        }
        let len = self.backlogs.len().max(to.index() + 1);
        self.backlogs.resize_with(len, || Backlog { parcels: VecDeque::new(), sent: 0 });
        self.backlogs[to.index()].parcels.push_back(parcel);
        self.backlogs[to.index()].sent = sent;
        self.waiting.push(to);
        None
    }

    /// Sends what there is room for, and hands each parcel that is done with to `done`.
    pub fn flush(&mut self, mut done: impl FnMut(P, Fate)) {
        self.waiting.retain(|to| {
            let Backlog { parcels, sent } = &mut self.backlogs[to.index()];
            while let Some(parcel) = parcels.front_mut()
                && let Some(fate) = advance(&mut self.sender, *to, parcel, sent)
                && let Some(parcel) = parcels.pop_front()
            {
                *sent = 0;
                done(parcel, fate);
            }
            !parcels.is_empty()
        });
    }

    /// As [`Sender::forget`]. The peer's parcels come out of the next flush as undeliverable.
    pub fn forget(&mut self, peer: PeerId) {
        self.sender.forget(peer);
    }
}

/// Sends as much of `parcel` as fits. Returns `None` if some is left.
#[inline]
fn advance(
    sender: &mut Sender,
    to: PeerId,
    parcel: &mut impl Parcel,
    sent: &mut usize,
) -> Option<Fate> {
    let (tag, len) = (parcel.tag(), parcel.bytes().len());
    let outcome = match parcel.buffer() {
        Some(buffer @ Some(_)) => sender.send_lent(to, tag, buffer, len),
        _ => loop {
            match sender.send_part(to, tag, parcel.bytes().slice(*sent..len), *sent == 0) {
                Ok(part) if *sent + part < len => *sent += part,
                outcome => break outcome.map(drop),
            }
        },
    };
    match outcome {
        Ok(()) => Some(Fate::Sent),
        Err(Refusal::Gone) => Some(Fate::Undeliverable),
        Err(Refusal::Full | Refusal::Starved) => None,
    }
}
