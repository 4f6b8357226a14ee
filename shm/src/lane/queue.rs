//! The queue behind a lane's rings. It takes any message, and keeps each peer's in order.

use super::{Buffer, Reservation, Sender};
use crate::{Backlogs, Link, PeerId, Refusal, Source};

/// A message that can be queued.
pub trait Parcel {
    /// The tag to deliver it with.
    fn tag(&self) -> u8;
    /// Its content.
    fn bytes(&self) -> Source<'_>;
    /// The buffer from [`Queue::reserve_buffer`] that it starts in, if it is to be sent from there. The queue
    /// takes the buffer when it does so.
    fn buffer(&mut self) -> Option<&mut Option<Buffer>> {
        None
    }
}

/// What became of a parcel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    /// It is in the peer's ring.
    Sent,
    /// The peer had gone.
    Undeliverable,
}

/// A parcel in the backlog, of which `sent` bytes have gone.
struct Waiting<P> {
    parcel: P,
    sent: usize,
}

/// A [`Sender`] that refuses nothing.
pub struct Queue<P> {
    sender: Sender,
    backlogs: Backlogs<Waiting<P>>,
}

impl<P: Parcel> Queue<P> {
    /// Puts a queue behind `sender`.
    pub fn new(sender: Sender) -> Self {
        Self { sender, backlogs: Backlogs::default() }
    }

    /// Whether nothing waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.backlogs.is_empty()
    }

    /// The peers for which anything waits.
    pub fn waiting(&self) -> &[PeerId] {
        self.backlogs.waiting()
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
        if self.backlogs.has_waiting(to) {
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
    pub fn reserve_buffer(
        &mut self,
        to: PeerId,
        head: usize,
        len: usize,
    ) -> Result<Buffer, Refusal> {
        if self.backlogs.has_waiting(to) {
            return Err(Refusal::Full);
        }
        self.sender.reserve_buffer(to, head, len)
    }

    /// Returns a buffer that was lent for `to` and not sent.
    pub fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        self.sender.give_back(to, buffer);
    }

    /// Sends `parcel` and returns it, or else keeps it for [`Self::flush`].
    #[inline]
    pub fn send(&mut self, to: PeerId, mut parcel: P) -> Option<(P, SendOutcome)> {
        let mut sent = 0;
        if !self.backlogs.has_waiting(to)
            && let Some(outcome) = advance(&mut self.sender, to, &mut parcel, &mut sent)
        {
            return Some((parcel, outcome));
        }
        self.backlogs.push_back(to, Waiting { parcel, sent });
        None
    }

    /// Sends what there is room for, and hands each parcel that is done with to `done`.
    pub fn flush(&mut self, mut done: impl FnMut(P, SendOutcome)) {
        let mut round = self.backlogs.round();
        while let Some(to) = round.next(&self.backlogs) {
            while let Some(Waiting { parcel, sent }) = self.backlogs.front(to)
                && let Some(outcome) = advance(&mut self.sender, to, parcel, sent)
                && let Some(Waiting { parcel, .. }) = self.backlogs.pop_front(to)
            {
                done(parcel, outcome);
            }
        }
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
) -> Option<SendOutcome> {
    let (tag, len) = (parcel.tag(), parcel.bytes().len());
    let outcome = match parcel.buffer() {
        Some(buffer @ Some(_)) => sender.send_buffer(to, tag, buffer, len),
        _ => loop {
            match sender.send_part(to, tag, parcel.bytes().slice(*sent..len), *sent == 0) {
                Ok(part) if *sent + part < len => *sent += part,
                outcome => break outcome.map(drop),
            }
        },
    };
    match outcome {
        Ok(()) => Some(SendOutcome::Sent),
        Err(Refusal::Gone) => Some(SendOutcome::Undeliverable),
        Err(Refusal::Full | Refusal::Starved) => None,
    }
}
