//! `MPI_Bcast` within a team. The data flows piece by piece from the root along the edges of the team's tree.

use policy::tuning::STEP_MAX;
use policy::{Chunks, Flow};

use super::{schedule, wait};
use crate::data::{Block, Pack, Unpack};
use crate::fault::Result;
use crate::layout::Shape;
use crate::steps::{Cut, Split, Steps, arrival, check_length, end, publish};

/// If it `may_announce`, the root of a pair only publishes the length of data that is better sent as a message. Both
/// members then set `is_announced`, and the caller must send the data.
#[schedule]
#[inline(always)]
pub async fn broadcast(
    steps: &mut impl Steps,
    team: &Shape,
    buffer: impl Block,
    root: usize,
    may_announce: bool,
    is_announced: &mut bool,
) -> Result {
    if root != team.own {
        return receive(steps, team, root, buffer.unpacker(), is_announced).await;
    }
    let data = buffer.packer();
    *is_announced = may_announce
        && policy::may_announce_broadcast(data.remaining(), team.size())
        && steps.prefers_messages(data.remaining(), [data.in_place()].into_iter());
    if !*is_announced {
        return send(steps, team, data).await;
    }
    let cut = Cut { max_piece: 0, ..Cut::WHOLE };
    wait(publish(steps, team.tree().downstream(team.own, None), &mut [data][..], cut)).await;
    wait(end(steps)).await
}

/// The root's part: publishes `data` piece by piece for its neighbours in the tree.
#[schedule]
#[inline(always)]
pub async fn send(steps: &mut impl Steps, team: &Shape, data: impl Pack) -> Result {
    let (max_piece, data) = (Chunks::common_size(data.remaining(), Flow::OneWay), &mut [data][..]);
    let cut = Cut { max_piece, delivery: steps.delivery_for(data), ..Cut::WHOLE };
    loop {
        wait(publish(steps, team.tree().downstream(team.own, None), data, cut)).await;
        if data[0].remaining() == 0 {
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}

/// The part of any other member. It forwards each piece along the tree before it stores the piece, so that the members
/// further on can start sooner.
#[schedule]
#[inline(always)]
pub async fn receive(
    steps: &mut impl Steps,
    team: &Shape,
    root: usize,
    mut destination: impl Unpack,
    is_announced: &mut bool,
) -> Result {
    let upstream = team.tree().upstream(team.own, root);
    let readers = team.tree().downstream(team.own, Some(upstream));
    loop {
        wait(arrival(steps, upstream, destination.remaining().min(STEP_MAX))).await;
        let mut piece = steps.piece(upstream, Split::OneForAll);
        if readers.clone().next().is_some() {
            let cut = Cut { max_piece: piece.bytes.len(), ..Cut::WHOLE };
            wait(publish(steps, readers.clone(), &mut piece, cut)).await;
        }
        check_length(steps, upstream, piece, destination.remaining());
        destination.unpack(piece.bytes);
        *is_announced = piece.is_announcement();
        if piece.following == 0 || *is_announced {
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}
