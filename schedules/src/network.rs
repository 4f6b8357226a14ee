//! The point-to-point messages on which collectives run before a team has shared memory, and between hosts.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::task::Poll;

use shm::{Sink, Source};

use crate::call::{CallKind, Entry};
use crate::data::Block;
use crate::fault::{Fault, Result};
use crate::layout::Shape;

/// Keeps the messages of different kinds of call apart. It is below [`Tag::COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub u8);

impl Tag {
    pub const COUNT: u8 = 32;
    /// The tag of all messages that carry steps. Those name their call themselves.
    pub(crate) const STEPS: Self = Self(Self::COUNT - 1);
    /// The tag of the steps that set up a team's shared memory, which may go on beside its collectives.
    pub(crate) const SETUP: Self = Self(Self::COUNT - 2);

    pub(crate) fn of(kind: CallKind) -> Self {
        Self(kind as u8)
    }
}

/// Messages between the ranks of one communicator. Those of one pair and tag arrive in order.
pub trait Network {
    type Block: Block;
    /// A send or a receive that is under way. It must be polled to its end.
    type Request;

    fn send(&self, rank: usize, tag: Tag, data: Self::Block) -> Self::Request;

    fn receive(&self, rank: usize, tag: Tag, buffer: Self::Block) -> Self::Request;

    /// Ends `request` if it can. A receive gives the number of bytes that came, or [`Fault::Length`] if they did not
    /// fit.
    fn poll(&self, request: &mut Self::Request) -> Poll<Result<usize>>;

    /// Tells the user that in `entry` this rank called `own`, but `rank` called `theirs`.
    fn report(&self, entry: Entry, own: &dyn Display, rank: usize, theirs: &dyn Display);
}

/// Ends the process if it is dropped, since the network would go on using buffers that are about to be freed. Whoever
/// runs a schedule never drops it halfway.
pub struct InFlight;

impl Drop for InFlight {
    fn drop(&mut self) {
        assert!(std::thread::panicking(), "a collective was dropped with messages under way");
    }
}

/// The outcome of a receive from `rank` that has not brought the `expected` bytes.
#[cold]
pub fn judge(
    network: &impl Network,
    entry: Entry,
    rank: usize,
    arrived: Result<usize>,
    expected: usize,
) -> Result {
    let sent = match arrived {
        Ok(sent) if sent < expected && entry.kind.allows_short() => return Ok(()),
        Ok(sent) => sent.to_string(),
        Err(Fault::Length) => "more".to_owned(),
        Err(fault) => return Err(fault),
    };
    let [own, theirs] = entry.describe_lengths(expected, &sent);
    network.report(entry, &own, rank, &theirs);
    Err(Fault::Length)
}

/// Receives and sends at most one message each, of plain bytes.
pub async fn exchange_bytes<N: Network>(
    network: &N,
    entry: Entry,
    receive: Option<(usize, Sink<'_>)>,
    send: Option<(usize, Source<'_>)>,
) -> Result {
    // SAFETY: this future borrows both buffers until the exchange has ended, and cannot be dropped before. Only the
    // sink is written to.
    let [receive, send] = [receive.as_ref().map(|(rank, sink)| (*rank, sink.as_source())), send]
        .map(|half| half.map(|(rank, bytes)| (rank, unsafe { N::Block::of_bytes(bytes) })));
    crate::resumable::exchange(network, entry, receive.into_iter(), send.into_iter()).await
}

/// Broadcasts plain bytes from the member `root` of `team`, in whole messages.
pub async fn broadcast_bytes<N: Network>(
    network: &N,
    entry: Entry,
    team: &Shape,
    data: Sink<'_>,
    root: usize,
) -> Result {
    // SAFETY: this future borrows the writable buffer until the broadcast has ended, and cannot be dropped before.
    let buffer = unsafe { N::Block::of_bytes(data.as_source()) };
    crate::resumable::broadcast_directly(network, entry, team, buffer, root).await
}

/// A message that owns its bytes, so that it can stay under way while its schedule goes on.
pub struct Letter<N: Network> {
    bytes: Vec<u8>,
    request: N::Request,
    in_flight: InFlight,
}

impl<N: Network> Letter<N> {
    fn start(mut bytes: Vec<u8>, start: impl FnOnce(N::Block) -> N::Request) -> Self {
        // SAFETY: the letter keeps the bytes where they are, and lends them to nobody until its request has ended.
        let block = unsafe { N::Block::of_bytes(Sink::from(&mut bytes[..]).as_source()) };
        Self { request: start(block), bytes, in_flight: InFlight }
    }

    pub fn send(network: &N, rank: usize, tag: Tag, bytes: Vec<u8>) -> Self {
        Self::start(bytes, |data| network.send(rank, tag, data))
    }

    /// Starts to receive up to `len` bytes.
    pub fn receive(network: &N, rank: usize, tag: Tag, len: usize) -> Self {
        Self::start(vec![0; len], |buffer| network.receive(rank, tag, buffer))
    }

    /// The bytes and the outcome of the message, or the letter itself if it is still under way.
    pub fn open(mut self, network: &N) -> std::result::Result<(Vec<u8>, Result<usize>), Self> {
        let Poll::Ready(outcome) = network.poll(&mut self.request) else { return Err(self) };
        std::mem::forget(self.in_flight);
        Ok((self.bytes, outcome))
    }
}
