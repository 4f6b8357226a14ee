//! The traits through which the engine uses a transport: [`Outlet`] sends, [`Inlet`] receives, and [`Direct`] reaches a
//! peer's memory without messages.

use std::ops::Range;

use shm::{
    Direction, Dma, KernelCopy, Malformed, Message, PeerId, Refusal, Refused, Share, Source,
};

/// The sending side of a transport. It must deliver messages reliably and in order.
///
/// Less order will do if the outlet has no [`Direct`] access and no task is scattered or a long vector atomic: then
/// only the last part of a put must arrive after its other parts. See [`Position`](crate::Position).
pub trait Outlet {
    /// Sends `head` followed by `body` as one message of type `kind`, or sends nothing. It may refuse at any time, and
    /// the engine then tries again later.
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal>;

    /// Sends a message that gets no reply, if it can go at once and the channel can tell when `to` has served it.
    /// Returns the value that [`Self::finished`] reaches once that has happened.
    fn post(&mut self, _to: PeerId, _kind: u8, _head: &[u8], _body: Source<'_>) -> Option<u64> {
        None
    }

    /// A count that grows as `to` serves the messages sent to it, for comparing with the result of [`Self::post`].
    fn finished(&mut self, _to: PeerId) -> u64 {
        0
    }

    /// How many bytes of data to put in each message to `to`. `None` leaves that to the `policy` crate.
    fn chunk(&self, _to: PeerId) -> Option<usize> {
        None
    }

    /// Whether [`Self::try_send`] would probably accept a header of `head` bytes and a body of `body` bytes now.
    fn has_room(&mut self, _to: PeerId, _head: usize, _body: usize) -> bool {
        true
    }

    /// Retries the messages that the outlet has accepted but still holds itself. Returns whether any remain.
    fn flush(&mut self) -> bool {
        false
    }

    /// Tells the outlet that a poll found nothing to do, so it may use the time to prepare for the next send.
    fn idle(&mut self) {}

    /// Asks the peers whose channels are full to wake this process when they have made room. Returns false if the
    /// caller must poll and ask again before it sleeps.
    fn prepare_to_sleep(&mut self) -> bool {
        true
    }

    /// How `peer`'s memory can be reached without messages. It refuses while the peer is not connected.
    fn direct(&mut self, _peer: PeerId) -> Result<Direct<'_>, Refusal> {
        Ok(Direct::None)
    }

    /// Wakes the service thread of a peer that has not answered for long, so that it serves our requests.
    fn nudge(&mut self, _peer: PeerId) {}

    /// Frees whatever the outlet holds for a peer that has left or died.
    fn forget(&mut self, _peer: PeerId) {}
}

/// The receiving side of a transport.
pub trait Inlet {
    /// Calls `deliver` on some of the messages that have arrived, and disconnects the sender of any that it finds
    /// malformed. Returns a count of events, which is zero only if nothing happened.
    fn poll(&mut self, deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize;

    /// Asks the senders to wake this process with their next message. Returns false if the caller must poll and ask
    /// again before it sleeps.
    fn prepare_to_sleep(&mut self) -> bool {
        true
    }

    /// Makes the next poll look at every sender, to find any message that came without ringing the doorbell.
    fn sweep(&mut self) {}
}

/// An inlet with no messages, for a caller that hands each message to `Origin::deliver` or `Target::deliver` itself.
impl Inlet for () {
    fn poll(&mut self, _: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        0
    }
}

/// The sending and the receiving end of one lane, which carries either requests or replies.
pub struct Pipes<O, I> {
    /// The end that sends to all peers.
    pub outlet: O,
    /// The end that receives from all peers.
    pub inlet: I,
}

/// Access to one peer's memory without messages.
#[derive(Clone, Copy)]
pub enum Direct<'a> {
    /// Only messages reach the peer.
    None,
    /// The peer runs on the same kernel, so single copy may be possible.
    Kernel(&'a dyn KernelCopier),
    /// The peer is on another SCIF node, which a DMA engine reaches.
    Dma(&'a Dma),
}

impl<'a> Direct<'a> {
    /// The single-copy access. Without one, this gives [`Refusal::Gone`], so that the target drops the job.
    pub(crate) fn kernel(self) -> Result<&'a dyn KernelCopier, Refusal> {
        if let Self::Kernel(copier) = self { Ok(copier) } else { Err(Refusal::Gone) }
    }

    pub(crate) fn dma(self) -> Option<&'a Dma> {
        if let Self::Dma(dma) = self { Some(dma) } else { None }
    }
}

/// Single copy (`process_vm_readv` and `process_vm_writev`) with one peer, and the shared counters by which both sides
/// divide a transfer.
pub trait KernelCopier {
    /// Whether single copy in `direction` is allowed, and the kernel has not refused it before.
    fn can(&self, direction: Direction) -> bool;

    /// Whether the peer's `len` bytes at `address` are mapped in this process, so that a copy is a `memcpy` that cannot
    /// fail.
    fn is_mapped(&self, _address: u64, _len: usize) -> bool {
        false
    }

    /// How many of the peer's `len` bytes at `address` are thought to lie on huge pages.
    fn huge_bytes(&self, _address: u64, _len: usize) -> usize {
        0
    }

    /// Whether this process's `len` bytes at `address` lie in its arena, so that the peer can map them.
    fn is_mappable(&self, _address: u64, _len: usize) -> bool {
        false
    }

    /// Copies between this process and the peer. After a failure, the destination may be partly written.
    fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused>;

    /// Takes up to `most` unclaimed bytes of a shared transfer, which this side must then move. Returns their offsets,
    /// or `None` if no bytes are left.
    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>>;

    /// Lets both ranks of an exchange use one protocol. The pair's leader publishes its choice `own` and gets `None`.
    /// The follower gets the leader's last choice, or 0.
    fn trade_notice(&self, own: u64) -> Option<u64>;
}
