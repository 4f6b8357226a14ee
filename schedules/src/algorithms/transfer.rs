//! Gathers, scatters and all-to-alls within a team. No tree is used, since each byte has to cross only once anyway.

use policy::tuning::STEP_MAX;
use policy::{Chunks, Flow};

use super::{schedule, wait};
use crate::data::{Block, Pack, Unpack};
use crate::fault::Result;
use crate::layout::Shape;
use crate::steps::{Cut, Delivery, Split, Steps, arrival, check_length, end, publish, share_in};
use crate::transfer::{Cursors, OwnCopy, Pattern, Transfer};

/// If it `may_announce`, a member whose blocks are better sent as messages only publishes their lengths, and the caller must then send
/// them as messages, and copy its own block if that [is deferred](Pattern::defers_own). Each writer decides that alone, so the members need not agree on any length.
#[schedule]
#[inline(always)]
pub async fn transfer<B: Block>(
    steps: &mut impl Steps,
    team: &Shape,
    transfer: &mut Transfer<B>,
    may_announce: bool,
) -> Result {
    let Transfer { pattern, sends, receives, own, cursors } = transfer;
    for (_, block) in &*sends {
        cursors.outgoing.push(block.packer());
    }
    for (writer, block) in receives.iter().filter(|(_, block)| block.packed_len() > 0) {
        cursors.incoming.push((*writer, block.unpacker()));
    }
    if let Some((data, destination)) = own
        && data.packed_len() != destination.packed_len()
    {
        steps.note_length(team.own, data.packed_len(), destination.packed_len());
    }
    let mut copy = OwnCopy::Whole(*own);
    move_pieces(steps, team, *pattern, cursors, may_announce, |most| copy.advance(most)).await
}

/// Moves all blocks, and leaves no cursor. In each step this member publishes the next piece of every outgoing block,
/// and reads the next piece of every incoming one. While the pieces travel, `meanwhile` may copy as many bytes as it is
/// told: a piece's worth, so that no reader is kept waiting, and all once nothing is left to publish.
///
/// In place, both ends cut a block into the same pieces, so a piece is published before it is overwritten.
#[schedule]
#[inline(always)]
pub async fn move_pieces<S: Steps, P: Pack>(
    steps: &mut S,
    team: &Shape,
    pattern: Pattern,
    Cursors { outgoing, incoming, announcers }: &mut Cursors<P, impl Unpack>,
    may_announce: bool,
    mut meanwhile: impl FnMut(usize),
) -> Result {
    let longest = |outgoing: &[P]| outgoing.iter().map(P::remaining).max().unwrap_or(0);
    let (split, most, root) = match pattern {
        Pattern::Gather(root) => (Split::OneForAll, STEP_MAX, root),
        _ => (Split::OnePerReader, share_in::<S>(team), None),
    };
    let (mut unsent, own) = (longest(outgoing), team.own);
    let mut cut = Cut {
        split,
        max_piece: Chunks::common_size(unsent, Flow::new(!incoming.is_empty())).min(most),
        delivery: match pattern {
            Pattern::InPlace => Delivery::Copy,
            _ => steps.delivery_for(outgoing.as_slice()),
        },
    };
    let is_announced = may_announce
        && unsent > 0
        && cut.delivery == Delivery::Copy
        && (matches!(pattern, Pattern::Personal | Pattern::Gather(Some(_)))
            || (pattern == Pattern::Gather(None) && team.size() == 2))
        && steps.prefers_messages(unsent, outgoing.iter().map(P::in_place));
    if is_announced {
        cut.max_piece = 0;
        announcers.push(own);
    }
    let defers_own = is_announced && pattern.defers_own(unsent);
    let readers = root.map_or(0..team.size(), |root| root..root + 1).filter(|at| *at != own);
    loop {
        if unsent > 0 {
            wait(publish(steps, readers.clone(), outgoing.as_mut_slice(), cut)).await;
            unsent = if cut.max_piece == 0 { 0 } else { unsent.saturating_sub(cut.max_piece) };
        }
        if !defers_own && (unsent == 0 || !incoming.is_empty()) {
            meanwhile(if unsent == 0 { usize::MAX } else { cut.max_piece });
        }
        steps.prefetch(incoming.iter().map(|(writer, _)| *writer));
        let mut unfinished = 0;
        for at in 0..incoming.len() {
            let (writer, destination) = &mut incoming[at];
            wait(arrival(steps, *writer, destination.remaining().min(most))).await;
            let piece = steps.piece(*writer, split);
            check_length(steps, *writer, piece, destination.remaining());
            destination.unpack(piece.bytes);
            if may_announce && piece.is_announcement() {
                announcers.push(*writer);
            } else if piece.following > 0 {
                incoming.swap(unfinished, at);
                unfinished += 1;
            }
        }
        incoming.truncate(unfinished);
        if unfinished == 0 && unsent == 0 {
            outgoing.clear();
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}
