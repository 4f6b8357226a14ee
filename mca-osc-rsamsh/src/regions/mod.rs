//! The regions that a rank has attached to a dynamic window. They are kept in a table in its arena, so that an origin
//! can search them without the owner's help.
//!
//! A seqlock guards the table: its generation count is odd during a change, and a search is valid only if the count was
//! the same even number before and after it.

#[cfg(test)]
mod tests;
mod tree;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{Arena, Memory, User, Words};

use crate::error::{Error, Result};
use tree::{NODE, Treap};

const WORD: usize = size_of::<u64>();
const GENERATION: usize = 0;
const ADDRESS: usize = WORD;
const LEN: usize = 2 * WORD;

/// The three words, from the offset `at` on, that locate a table: the generation count, the table's address in its
/// owner, and its length in bytes.
pub struct Head<'a, M> {
    pub words: &'a M,
    pub at: usize,
}

/// The allocator of tables. It is the arena, except in tests.
pub trait Heap<M> {
    /// The size of the first table, in nodes. Each later table is twice as large.
    const FIRST_NODES: usize = 16;
    /// Allocates `len` bytes, and returns their address and a handle on them. The bytes are not cleared.
    fn allocate_table(&self, len: usize) -> Option<(u64, M)>;
    fn free_table(&self, address: u64);
}

impl Heap<Words> for Arena {
    fn allocate_table(&self, len: usize) -> Option<(u64, Words)> {
        let block = self.allocate(User::Transport, len, 1).ok()?;
        Some((block.address(0).expose_provenance() as u64, block.into_words()))
    }

    fn free_table(&self, address: u64) {
        self.free(std::ptr::with_exposed_provenance(address as usize));
    }
}

/// Searches the owner's table for the region that contains `address`, and fails with `Error::Range` if there is none.
/// `None` means that the table is changing, and the caller must retry. `map` maps a table, given its address in the
/// owner and its length.
pub fn find<M: Memory>(
    &Head { words, at }: &Head<'_, M>,
    address: u64,
    map: impl FnOnce(u64, usize) -> Result<M>,
) -> Option<Result<Range<u64>>> {
    let generation =
        Some(words.load(at + GENERATION, Acquire)).filter(|count| count.is_multiple_of(2))?;
    let is_unchanged = || (words.load(at + GENERATION, Relaxed) == generation).then_some(());
    let (table, len) = (words.load(at + ADDRESS, Acquire), words.load(at + LEN, Acquire) as usize);
    is_unchanged()?;
    let found = Error::Range.unless(len > 0).and_then(|()| {
        let tree = Treap { words: map(table, len)?, len };
        tree.last_up_to(address).filter(|region| region.contains(&address)).ok_or(Error::Range)
    });
    is_unchanged().map(|()| found)
}

/// Runs `change` with the generation count odd. Its stores must be releases, so that an origin that sees one of them
/// also sees the odd count.
fn change<M: Memory, T>(&Head { words, at }: &Head<'_, M>, change: impl FnOnce() -> T) -> T {
    let generation = words.load(at + GENERATION, Relaxed);
    words.store(at + GENERATION, generation + 1, Relaxed);
    let outcome = change();
    words.store(at + GENERATION, generation + 2, Release);
    outcome
}

/// The owner's handle on its table, through which it attaches and detaches regions.
pub struct Attached<M> {
    /// The table's address and its tree. There is none until the first region is attached.
    table: Option<(u64, Treap<M>)>,
    unused_nodes: Vec<usize>,
    /// The number of empty regions attached at each address. No access can fall in one, so they stay out of the table,
    /// and are counted only so that `MPI_Win_detach` accepts them.
    empty: HashMap<u64, usize>,
}

impl<M> Default for Attached<M> {
    fn default() -> Self {
        Self { table: None, unused_nodes: Vec::new(), empty: HashMap::new() }
    }
}

impl<M: Memory> Attached<M> {
    fn tree(&self) -> Option<&Treap<M>> {
        self.table.as_ref().map(|(_, tree)| tree)
    }

    /// Copies the tree to a table of twice the size, points `head` at it, and frees the old table.
    fn grow<H: Heap<M>>(&mut self, heap: &H, head @ &Head { words, at }: &Head<'_, M>) -> Result {
        let used = self.tree().map_or(NODE, |tree| tree.len);
        let len = (2 * used).max(H::FIRST_NODES * NODE);
        let (address, table) = heap.allocate_table(len).ok_or(Error::Attach)?;
        let tree = Treap { words: table, len };
        tree.fill(self.tree());
        change(head, || {
            words.store(at + ADDRESS, address, Release);
            words.store(at + LEN, len as u64, Release);
        });
        // An origin may still be searching the old table. If it sees a store by that memory's next user, this fence
        // makes it see the new generation too, so it retries.
        words.fence();
        self.free(heap);
        self.table = Some((address, tree));
        self.unused_nodes.extend((used..len).step_by(NODE).rev());
        Ok(())
    }

    /// Adds `region`. It fails with `Error::Attach` if the region overlaps another, or if memory runs out.
    pub fn attach(
        &mut self,
        heap: &impl Heap<M>,
        head: &Head<'_, M>,
        region: Range<u64>,
    ) -> Result {
        if region.is_empty() {
            *self.empty.entry(region.start).or_default() += 1;
            return Ok(());
        }
        let before = self.tree().and_then(|tree| tree.last_up_to(region.end - 1));
        Error::Attach.unless(before.is_none_or(|before| before.end <= region.start))?;
        if self.unused_nodes.is_empty() {
            self.grow(heap, head)?;
        }
        let (node, tree) = self
            .unused_nodes
            .pop()
            .zip(self.tree())
            .expect("a dynamic window's table of regions has no free node after growing");
        change(head, || tree.insert(node, region));
        Ok(())
    }

    pub fn detach(&mut self, head: &Head<'_, M>, start: u64) -> Result {
        if let Some(node) = self.tree().and_then(|tree| change(head, || tree.remove(start))) {
            self.unused_nodes.push(node);
        } else {
            let count = self.empty.remove(&start).ok_or(Error::Base)?;
            self.empty.extend((count > 1).then_some((start, count - 1)));
        }
        Ok(())
    }

    /// Returns the table to `heap`.
    pub fn free(&mut self, heap: &impl Heap<M>) {
        self.table.take().inspect(|(address, _)| heap.free_table(*address));
    }
}
