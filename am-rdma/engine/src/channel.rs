//! What the engine needs from a transport.

use std::ops::Range;

use shm::{
    Direction, Dma, KernelCopy, Malformed, Message, PeerId, Refusal, Refused, Share, Source,
};

/// Sends messages reliably, and they must be delivered in order. An outlet with no [`Direct`] access, whose
/// origins' tasks are neither scattered nor long vectors, need only keep the last part of a put behind the
/// others: see [`Position`](crate::Position).
pub trait Outlet {
    /// Sends `head` and `body` as one message, or nothing. It may refuse at any time.
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal>;

    /// Sends such a message straight to its peer, if the channel can tell when that has dealt with it. Returns the
    /// value that [`Self::finished`] has from then on.
    #[inline(always)]
    fn post(&mut self, _to: PeerId, _kind: u8, _head: &[u8], _body: Source<'_>) -> Option<u64> {
        None
    }

    /// How far `to` has dealt with its messages.
    fn finished(&mut self, _to: PeerId) -> u64 {
        0
    }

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

    /// Works towards a sleep being ended by the room that it waits for, and returns whether no more can be done.
    fn prepare_to_sleep(&mut self) -> bool {
        true
    }

    /// How bytes can get to a peer without messages, once it is connected.
    fn direct(&mut self, _peer: PeerId) -> Result<Direct<'_>, Refusal> {
        Ok(Direct::None)
    }

    /// Asks a peer that has long been silent to look at its requests.
    fn nudge(&mut self, _peer: PeerId) {}

    /// Frees what is held for a peer that has gone.
    fn forget(&mut self, _peer: PeerId) {}
}

/// Receives messages.
pub trait Inlet {
    /// Delivers some of what has arrived, and gives up on the sender of each message that `deliver` finds
    /// malformed. Returns zero only if nothing happened.
    fn poll(&mut self, deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize;

    /// Works towards the next message ending a sleep on the channel, and returns whether it will.
    fn prepare_to_sleep(&mut self) -> bool {
        true
    }

    /// Has the next poll look for messages that slipped in unannounced.
    fn sweep(&mut self) {}
}

/// For an owner that hands over each message as it comes.
impl Inlet for () {
    fn poll(&mut self, _: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        0
    }
}

/// Both ends of a lane.
pub struct Pipes<O, I> {
    /// Sends to all peers.
    pub outlet: O,
    /// Receives from all peers.
    pub inlet: I,
}

/// Access to one peer's memory without messages.
#[derive(Clone, Copy)]
pub enum Direct<'a> {
    /// There is none.
    None,
    /// The two share a kernel.
    Kernel(&'a dyn KernelCopier),
    /// They share a DMA engine.
    Dma(&'a Dma),
}

impl<'a> Direct<'a> {
    pub(crate) fn kernel(self) -> Result<&'a dyn KernelCopier, Refusal> {
        if let Self::Kernel(copier) = self { Ok(copier) } else { Err(Refusal::Gone) }
    }

    pub(crate) fn dma(self) -> Option<&'a Dma> {
        if let Self::Dma(dma) = self { Some(dma) } else { None }
    }
}

/// Single copy with one peer, and the shared words by which the pair divides that work.
pub trait KernelCopier {
    /// Whether a copy in this direction is worth trying.
    fn can(&self, direction: Direction) -> bool;

    /// Whether these bytes of the peer's are mapped here, so that a copy needs no kernel and cannot fail.
    fn is_mapped(&self, _address: u64, _len: usize) -> bool {
        false
    }

    /// Whether the peer can map these bytes of this process.
    fn is_mappable(&self, _address: u64, _len: usize) -> bool {
        false
    }

    /// Makes a copy.
    fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused>;

    /// Claims up to `most` bytes of a transfer that either side offered to share.
    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>>;

    /// The pair's leader posts `own`. Its follower gets what was last posted, or 0.
    fn trade_notice(&self, own: u64) -> Option<u64>;
}
