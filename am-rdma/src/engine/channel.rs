//! What the engine needs from a transport.

use std::ops::Range;

use shm::{Direction, Dma, Message, PeerId, Refusal, Refused, Share, Sink, Source};

/// Sends messages that reach each peer in order.
pub trait Outlet {
    /// The way round the messages.
    type Shortcut: Shortcut;

    /// Sends `head` and `body` as one message, or nothing. It may refuse at any time.
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal>;

    /// How much data to put in each message to `to`, if the channel knows better than the settings.
    #[inline(always)]
    fn chunk(&self, _to: PeerId) -> Option<usize> {
        None
    }

    /// Whether a message of this size would probably be taken now.
    fn has_room(&mut self, _to: PeerId, _head: usize, _body: usize) -> bool {
        true
    }

    /// Moves on messages that were taken but are not yet with their peers. Returns whether any remain.
    fn flush(&mut self) -> bool {
        false
    }

    /// Says that there is a moment to spare.
    fn idle(&mut self) {}

    /// The shortcut to a peer, once it is connected.
    fn shortcut(&mut self, _peer: PeerId) -> Result<&Self::Shortcut, Refusal> {
        Err(Refusal::Gone)
    }

    /// Asks a peer that has long been silent to look at its requests.
    fn nudge(&mut self, _peer: PeerId) {}

    /// Frees what is held for a peer that has gone.
    fn forget(&mut self, _peer: PeerId) {}
}

/// Receives messages.
pub trait Inlet {
    /// Delivers some of what has arrived. Returns zero only if nothing happened.
    fn poll(&mut self, deliver: impl FnMut(Message<'_>)) -> usize;

    /// Gives up on a peer that sent `what`.
    fn reject(&mut self, peer: PeerId, what: &'static str);

    /// Like [`Self::poll`], but gives up on the sender of a message that `read` calls unsound. `what` is
    /// the name for such a message.
    #[inline(always)]
    fn poll_strictly(
        &mut self,
        what: &'static str,
        mut read: impl FnMut(Message<'_>) -> bool,
    ) -> usize {
        let mut culprit = None;
        let events = self.poll(
            #[inline(always)]
            |message| {
                if !read(message) {
                    culprit = Some(message.from);
                }
            },
        );
        if let Some(peer) = culprit {
            self.reject(peer, what);
        }
        events
    }

    /// Whether the next message would end a sleep on the channel.
    fn is_quiet(&self) -> bool {
        true
    }

    /// Has the next poll look for messages that slipped in unannounced.
    fn sweep(&mut self) {}
}

/// For an owner that hands over each message as it comes.
impl Inlet for () {
    fn poll(&mut self, _: impl FnMut(Message<'_>)) -> usize {
        0
    }

    fn reject(&mut self, _: PeerId, _: &'static str) {}
}

/// Direct copies to and from one peer's memory, and the counters by which the pair shares them out.
pub trait Shortcut {
    /// Whether there can be one at all.
    const EXISTS: bool = true;

    /// Whether a copy in this direction is worth trying.
    fn can(&self, direction: Direction) -> bool;

    /// Fills `local` from the peer's address `remote`.
    fn read(&self, remote: u64, local: Sink<'_>) -> Result<(), Refused>;

    /// Copies `local` to the peer's address `remote`.
    fn write(&self, remote: u64, local: Source<'_>) -> Result<(), Refused>;

    /// The DMA engine of a pair that shares no memory. It then has none of the rest.
    fn dma(&self) -> Option<&Dma> {
        None
    }

    /// On one side of the pair, posts `own`. On the other, returns what was last posted, or 0.
    fn trade_notice(&self, own: u64) -> Option<u64>;

    /// Claims up to `most` bytes of a transfer that either side offered to share.
    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>>;
}

/// The shortcut of a channel that has none.
pub enum NoShortcut {}

impl Shortcut for NoShortcut {
    const EXISTS: bool = false;

    fn can(&self, _: Direction) -> bool {
        match *self {}
    }

    fn read(&self, _: u64, _: Sink<'_>) -> Result<(), Refused> {
        match *self {}
    }

    fn write(&self, _: u64, _: Source<'_>) -> Result<(), Refused> {
        match *self {}
    }

    fn trade_notice(&self, _: u64) -> Option<u64> {
        match *self {}
    }

    fn claim(&self, _: &mut Share, _: usize) -> Option<Range<usize>> {
        match *self {}
    }
}
