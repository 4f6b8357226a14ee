//! Gathers, scatters and all-to-alls within a team. Only packed bytes cross, and each step says how many remain, so a
//! sender and its receiver may use different datatypes.

use opal::datatype::{Packer, Unpacker};
use policy::{Chunks, Flow};

use crate::board;
use crate::error::Result;
use crate::team::{Delivery, Readers, Split, Team};

/// The blocks that one rank sends and receives in a gather, a scatter or an all-to-all. A communicator reuses one plan
/// for all its calls, so that they need not allocate.
#[derive(Default)]
pub struct BlockPlan {
    /// The data to send: one block for all readers, or one for each other member in rank order.
    pub outgoing: Vec<Packer>,
    /// The members to receive from, each with the buffer for its block.
    pub incoming: Vec<(usize, Unpacker)>,
    /// The source and the destination of the block that this rank sends to itself.
    pub own: Option<(Packer, Unpacker)>,
    /// The call is an all-to-all with `MPI_IN_PLACE`, in which each incoming block overwrites the outgoing one. Both
    /// ranks cut a block into the same pieces, so a piece is always published before it is overwritten.
    pub is_in_place: bool,
}

impl Team {
    /// Carries out `plan` and leaves it empty. In each step this rank publishes the next piece of every outgoing block,
    /// and reads the next piece of every incoming one. No tree is used, since each byte has to cross only once anyway.
    #[inline(always)]
    pub fn move_blocks(&self, plan: &mut BlockPlan, readers: Readers, split: Split) -> Result {
        let BlockPlan { outgoing, incoming, own, is_in_place } = plan;
        let longest = |outgoing: &[Packer]| outgoing.iter().map(Packer::len).max().unwrap_or(0);
        let share = if split == Split::OnePerReader {
            board::longest_share(self.members.len())
        } else {
            usize::MAX
        };
        incoming.retain(|(_, destination)| destination.remaining() > 0);
        let max_piece =
            Chunks::common_size(longest(outgoing), Flow::new(!incoming.is_empty())).min(share);
        let delivery = if std::mem::take(is_in_place) {
            Delivery::Copy
        } else {
            self.delivery_for(outgoing.as_slice())
        };
        let mut outcome = Ok(());
        loop {
            if longest(outgoing) > 0 {
                self.publish(readers, outgoing.as_mut_slice(), max_piece, delivery);
            }
            if let Some((mut data, mut destination)) = own.take() {
                outcome = self.check_length(self.rank, data.len(), destination.remaining());
                destination.unpack_from(&mut data);
            }
            self.prefetch(incoming.iter().map(|(from, _)| *from));
            incoming.retain_mut(|(from, destination)| {
                let more = self.read(*from, split, |piece, more| {
                    outcome = outcome.and(self.check_length(
                        *from,
                        piece.len() + more,
                        destination.remaining(),
                    ));
                    destination.unpack(piece);
                    more
                });
                more.inspect_err(|error| outcome = Err(*error)).is_ok_and(|more| more > 0)
            });
            if incoming.is_empty() && longest(outgoing) == 0 {
                outgoing.clear();
                return self.end(outcome);
            }
            self.next_step();
        }
    }
}
