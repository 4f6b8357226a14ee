//! Tells the profile which bytes a collective moves.

use opal::communicator::Communicator;
use profile::{Transfer, note as note_transfer};
use runtime::profiled_rank;
use schedules::{Block, Pattern};

use crate::buffer::Buffer;
use crate::coll::Collective;

fn len(buffer: &Buffer) -> u64 {
    buffer.packed_len() as u64
}

/// Notes the lengths of the buffers that this rank gives and gets, and each block that is meant for one other rank.
#[inline(never)]
pub fn note(communicator: Communicator, collective: &Collective) {
    note_transfer(Transfer::Data(match collective {
        Collective::Barrier => return,
        Collective::Broadcast { buffer, root, .. } if *root == communicator.rank() => {
            [len(buffer), 0]
        }
        Collective::Broadcast { buffer, .. } => [0, len(buffer)],
        Collective::Reduction(reduction) => [len(&reduction.input), len(&reduction.result)],
        Collective::Transfer(transfer) => {
            for (rank, block) in transfer.sends.iter().filter(|(_, block)| len(block) > 0) {
                let rank = match transfer.pattern {
                    Pattern::Gather(None) => continue,
                    Pattern::Gather(Some(root)) => root,
                    _ => *rank,
                };
                let peer = profiled_rank(communicator.peer(rank as i32));
                note_transfer(Transfer::Share(peer, [len(block), 0]));
            }
            let own = transfer.own.as_ref().map_or(0, |(data, _)| len(data));
            let [sent, received] = [&transfer.sends, &transfer.receives]
                .map(|blocks| blocks.iter().map(|(_, block)| len(block)).sum::<u64>());
            // An allgather's own block is the one that it sends.
            [
                if transfer.pattern == Pattern::Gather(None) { sent } else { sent + own },
                received + own,
            ]
        }
    }));
}
