//! Collectives that send each block as one message, straight from the program's buffer. Those need no shared memory,
//! and a receiver can fetch a long one while its sender computes.

use std::iter::empty;

use smallvec::SmallVec;

use super::{schedule, wait};
use crate::call::Entry;
use crate::data::Block;
use crate::fault::Result;
use crate::layout::{Layout, Shape};
use crate::network::{InFlight, Network, Tag, judge};
use crate::transfer::{OwnCopy, Pattern, Transfer};

/// Starts all `receives` and `sends` of the call `entry`, each with its rank, and waits for them.
#[schedule]
#[inline(always)]
pub async fn exchange<N: Network>(
    network: &N,
    entry: Entry,
    receives: impl Iterator<Item = (usize, N::Block)>,
    sends: impl Iterator<Item = (usize, N::Block)>,
) -> Result {
    let (tag, in_flight, mut outcome) = (Tag::of(entry.kind), InFlight, Ok(()));
    let mut requests = SmallVec::<[_; 8]>::new();
    for (rank, buffer) in receives {
        requests.push((network.receive(rank, tag, buffer), Some((rank, buffer.packed_len()))));
    }
    for (rank, data) in sends {
        requests.push((network.send(rank, tag, data), None));
    }
    // The sends are ended first, since they are usually complete while the receives are still on their way.
    for (request, expected) in requests.iter_mut().rev() {
        let arrived = wait(|_| network.poll(request)).await;
        outcome = outcome.and(match *expected {
            Some((rank, len)) if arrived != Ok(len) => judge(network, entry, rank, arrived, len),
            _ => arrived.map(drop),
        });
    }
    std::mem::forget(in_flight);
    outcome
}

/// Sends the whole buffer along each edge of the tree.
#[schedule]
pub async fn broadcast_directly<N: Network>(
    network: &N,
    entry: Entry,
    team: &Shape,
    buffer: N::Block,
    root: usize,
) -> Result {
    let upstream = (root != team.own).then(|| team.tree().upstream(team.own, root));
    let message = |member: usize| (team.ranks[member], buffer);
    exchange(network, entry, upstream.map(message).into_iter(), empty()).await?;
    exchange(network, entry, empty(), team.tree().downstream(team.own, upstream).map(message)).await
}

/// Runs a `transfer` that is not in place. Empty blocks are left out, except along the edges of a graph, where Open MPI
/// sends them too and programs may name a longer receive.
#[schedule]
#[inline(never)]
pub async fn transfer_directly<N: Network>(
    network: &N,
    entry: Entry,
    layout: &Layout,
    transfer: &Transfer<N::Block>,
) -> Result {
    let (Transfer { pattern, sends, receives, .. }, mut outcome) = (transfer, Ok(()));
    if *pattern == Pattern::Neighbours {
        return exchange(network, entry, receives.iter().copied(), sends.iter().copied()).await;
    }
    if let Some((data, destination)) = transfer.own {
        let (sent, expected) = (data.packed_len(), destination.packed_len());
        if sent != expected {
            outcome = judge(network, entry, layout.rank(), Ok(sent), expected);
        }
        destination.copy_from(data);
    }
    let receives = receives.iter().copied().filter(has_bytes);
    outcome.and(exchange(network, entry, receives, messages_of(transfer, layout)).await)
}

/// Moves the blocks that the steps of `transfer` have only announced. The communicator must be on one host.
#[schedule]
#[inline(never)]
pub async fn transfer_announced<N: Network>(
    network: &N,
    entry: Entry,
    layout: &Layout,
    transfer: &mut Transfer<N::Block>,
) -> Result {
    let mut announcers = std::mem::take(&mut transfer.cursors.announcers);
    announcers.sort_unstable();
    let has_announced = |rank: usize| announcers.binary_search(&rank).is_ok();
    let receives = transfer.receives.iter().copied().filter(|(rank, _)| has_announced(*rank));
    let sends = has_announced(layout.rank()).then(|| messages_of(transfer, layout));
    let outcome = exchange(network, entry, receives, sends.into_iter().flatten()).await;
    let is_deferred = |(data, _): &(N::Block, _)| {
        has_announced(layout.rank()) && transfer.pattern.defers_own(data.packed_len())
    };
    OwnCopy::Whole(transfer.own.filter(is_deferred)).advance(usize::MAX);
    outcome
}

fn has_bytes((_, block): &(usize, impl Block)) -> bool {
    block.packed_len() > 0
}

/// The blocks that `transfer` sends, each with its receiver. Each rank starts with the one after it, so that they do
/// not all send to the same rank first.
fn messages_of<B: Block>(
    Transfer { pattern, sends, .. }: &Transfer<B>,
    layout: &Layout,
) -> impl Iterator<Item = (usize, B)> {
    let (own, ranks) = (layout.rank(), layout.size());
    let count = if *pattern == Pattern::Gather(None) { ranks - 1 } else { sends.len() };
    let message = move |at| match pattern {
        Pattern::Gather(root) => (root.unwrap_or((own + 1 + at) % ranks), sends[0].1),
        _ => sends[(own + at) % count],
    };
    (0..count).map(message).filter(has_bytes)
}
