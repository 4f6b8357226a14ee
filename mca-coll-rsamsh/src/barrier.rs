//! The barrier. Its steps carry no bytes, so it spends nothing on packing or unpacking them.

use shm::Source;

use crate::parts::Piece;
use crate::team::{Readers, Result, Team};

impl Team {
    #[inline(always)]
    pub fn barrier(&self) -> Result {
        self.end(self.meet())
    }

    /// Word of each rank's arrival goes up the tree in one step. The roots hear it from each other, and pass it down in a
    /// second step.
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

    #[inline(always)]
    fn signal(&self, readers: Readers) {
        self.publish(readers, &mut Piece(Source::EMPTY, 0), 0, false);
    }

    /// Waits until all of `ranks` but this one have signalled in this step.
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
