//! `MPI_Barrier` within a team. Its steps carry no data, so it skips the packing and unpacking of the other calls.

use shm::Source;

use crate::error::Result;
use crate::parts::Piece;
use crate::team::{Delivery, Readers, Team};

impl Team {
    #[inline(always)]
    pub fn barrier(&self) -> Result {
        self.end(self.meet())
    }

    /// In the first step, each rank waits for its children and then signals its parent, and the roots of the tree wait
    /// for each other. If the tree has more than its roots, a second step releases the ranks from the roots down.
    #[inline(always)]
    fn meet(&self) -> Result {
        let (parent, children) = (self.tree.parent(self.rank), self.tree.children(self.rank));
        self.hear_from(children)?;
        self.signal(parent.map_or(Readers::Neighbours, Readers::One));
        if parent.is_none() {
            self.hear_from(&self.tree.roots)?;
        }
        if self.tree.roots.len() < self.members.len() {
            self.next_step();
            self.hear_from(parent.as_slice())?;
            if !children.is_empty() {
                self.signal(Readers::Neighbours);
            }
        }
        Ok(())
    }

    /// Publishes an empty step, which tells `readers` that this rank has got this far.
    #[inline(always)]
    fn signal(&self, readers: Readers) {
        self.publish(readers, &mut Piece::last(Source::EMPTY), 0, Delivery::Copy);
    }

    /// Waits until every other rank in `ranks` has signalled in the current step.
    #[inline(always)]
    fn hear_from(&self, ranks: &[usize]) -> Result {
        self.prefetch(ranks.iter().copied());
        for &rank in ranks {
            if rank != self.rank {
                self.header_of(rank)?;
            }
        }
        Ok(())
    }
}
