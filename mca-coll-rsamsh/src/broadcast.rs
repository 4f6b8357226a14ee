//! `MPI_Bcast` within a team. The data flows piece by piece from the root along the edges of the team's tree.

use opal::datatype::{Packer, Unpacker};
use policy::{Chunks, Flow};

use crate::error::Result;
use crate::parts::Piece;
use crate::team::{Delivery, Readers, Split, Team};

impl Team {
    /// The root's part in a broadcast: publishes `data` piece by piece for its neighbours in the tree.
    #[inline(always)]
    pub fn broadcast(&self, data: Packer) -> Result {
        let (max_piece, data) = (Chunks::common_size(data.len(), Flow::OneWay), &mut [data][..]);
        let delivery = self.delivery_for(data);
        loop {
            self.publish(Readers::Neighbours, data, max_piece, delivery);
            if data[0].len() == 0 {
                return self.end(Ok(()));
            }
            self.next_step();
        }
    }

    /// A non-root rank's part in a broadcast. It forwards each piece along the tree before it stores the piece, so that
    /// the ranks further on can start sooner.
    #[inline(always)]
    pub fn receive_broadcast(&self, root: usize, mut destination: Unpacker) -> Result {
        let (upstream, mut outcome) = (self.tree.upstream(self.rank, root), Ok(()));
        let forwards = self.tree.forwards(self.rank, upstream);
        loop {
            let more = self.read(upstream, Split::OneForAll, |piece, more| {
                if forwards {
                    self.publish(
                        Readers::Neighbours,
                        &mut Piece { bytes: piece, following: more },
                        piece.len(),
                        Delivery::Copy,
                    );
                }
                outcome = outcome.and(self.check_length(
                    upstream,
                    piece.len() + more,
                    destination.remaining(),
                ));
                destination.unpack(piece);
                more
            });
            match more {
                Ok(1..) => self.next_step(),
                _ => return self.end(more.and(outcome)),
            }
        }
    }
}
