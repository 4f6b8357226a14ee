//! A sender with a backlog for each peer, for callers that cannot retry a refused message themselves.

use super::{Buffer, Reservation, Sender};
use crate::{Backlogs, Link, PeerId, Refusal, Source};

/// A message that owns its bytes, so that it can wait in a [`Queue`] until its peer's ring has a free slot.
pub trait Parcel {
    /// The value of [`Message::tag`](super::Message::tag) that the receiver will see.
    fn tag(&self) -> u8;
    /// The whole message. It must not change while the parcel is queued, since it may be sent in parts.
    fn bytes(&self) -> Source<'_>;
    /// The bulk buffer from [`Queue::reserve_buffer`] in which the message was built, if any. The queue sends that
    /// buffer without a copy, and leaves `None` in its place.
    fn buffer(&mut self) -> Option<&mut Option<Buffer>> {
        None
    }
}

/// How the sending of a parcel ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    /// The whole message is in the peer's ring. The peer may not have read it yet.
    Sent,
    /// The peer has closed or died, so the message was not sent.
    Undeliverable,
}

/// A parcel in the backlog, whose first `sent` bytes have already gone as parts.
struct Waiting<P> {
    parcel: P,
    sent: usize,
}

/// A [`Sender`] that keeps the parcels which it cannot send yet, and sends each peer's parcels in order.
pub struct Queue<P> {
    sender: Sender,
    backlogs: Backlogs<Waiting<P>>,
}

impl<P: Parcel> Queue<P> {
    /// Wraps `sender`, with an empty backlog for every peer.
    pub fn new(sender: Sender) -> Self {
        Self { sender, backlogs: Backlogs::default() }
    }

    /// Whether all backlogs are empty, so that [`Self::flush`] has nothing to do.
    pub fn is_empty(&self) -> bool {
        self.backlogs.is_empty()
    }

    /// The peers whose backlog is not empty.
    pub fn waiting(&self) -> &[PeerId] {
        self.backlogs.waiting()
    }

    /// Calls [`Sender::send_short`], unless a parcel waits that the message might overtake. It tests all backlogs
    /// together, which is cheaper than looking up the backlog of `to`.
    #[inline(always)]
    pub fn send_short(&mut self, to: PeerId, tag: u8, head: Source<'_>, body: Source<'_>) -> bool {
        self.is_empty() && self.sender.send_short(to, tag, head, body)
    }

    /// Calls [`Sender::reserve`], but refuses while parcels wait for `to`, since the message would overtake them.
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

    /// The underlying sender, for queries only: sending through it could overtake the backlog.
    pub fn sender(&self) -> &Sender {
        &self.sender
    }

    /// How many records `to` has finished reading. See [`Sender::finished`].
    pub fn finished(&mut self, to: PeerId) -> u64 {
        self.sender.finished(to)
    }

    /// Uses an idle moment to prefetch the next bulk buffer, if one is due. See [`Sender::prepare`].
    #[inline(always)]
    pub fn prepare(&mut self) {
        if self.sender.would_prepare() {
            self.sender.prepare();
        }
    }

    /// Asks the peers whose rings were full for a wake-up. See [`Sender::prepare_to_sleep`] for the result.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.sender.prepare_to_sleep()
    }

    /// The link to `to`, or [`Refusal::Full`] while the handshake runs. The first use of a peer starts the handshake.
    #[inline]
    pub fn link(&mut self, to: PeerId) -> Result<&Link, Refusal> {
        self.sender.link(to)
    }

    /// Takes a bulk buffer in which the caller can build a parcel of `len` bytes for `to`, of which `head` are a
    /// header. It refuses while parcels wait for `to`, since those must go first and may need the buffers.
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

    /// Returns a buffer from [`Self::reserve_buffer`] that will not be sent, so that it stops counting against the
    /// quota of `to`.
    pub fn give_back(&mut self, to: PeerId, buffer: Buffer) {
        self.sender.give_back(to, buffer);
    }

    /// Sends `parcel` and returns it with the outcome. If it cannot go completely now, it joins the backlog for
    /// [`Self::flush`], and the result is `None`.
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

    /// Sends as many waiting parcels as the rings can take, and passes each finished parcel to `done`.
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

    /// Releases the ring and the buffers of a peer that has gone. The next flush reports its parcels as undeliverable.
    pub fn forget(&mut self, peer: PeerId) {
        self.sender.forget(peer);
    }
}

/// Sends as much of `parcel` as fits, starting at byte `sent`, which it advances. Returns `None` if the caller must
/// retry the rest later.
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
