//! The regions that a rank has attached to a dynamic window: a table in its arena, which origins search alone.
//!
//! A generation count is odd while the table changes. What is read under one even value of it holds.

#[cfg(test)]
mod tests;
mod tree;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shm::{Arena, Memory, User, Words};

use crate::error::{Error, Result};
use tree::{NODE, Tree};

const WORD: usize = size_of::<u64>();
const GENERATION: usize = 0;
const ADDRESS: usize = WORD;
const LEN: usize = 2 * WORD;

/// The words that describe a table, at an offset.
pub type Head<'a, M> = (&'a M, usize);

/// Where tables come from.
pub trait Heap<M> {
    /// How many nodes the first table has room for.
    const FIRST_NODES: usize = 16;
    /// The address and the words of a block, which may hold anything.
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

/// The region that has `address`, if any does. The outer `None` means that the table is changing.
/// `map` gives the table that has so many bytes at an address of its owner's.
pub fn find<M: Memory>(
    (words, at): Head<'_, M>,
    address: u64,
    map: impl FnOnce(u64, usize) -> Result<M>,
) -> Option<Result<Range<u64>>> {
    let generation =
        Some(words.load(at + GENERATION, Acquire)).filter(|count| count.is_multiple_of(2))?;
    let is_unchanged = || (words.load(at + GENERATION, Relaxed) == generation).then_some(());
    let (table, len) = (words.load(at + ADDRESS, Acquire), words.load(at + LEN, Acquire) as usize);
    is_unchanged()?;
    let found = Error::Range.unless(len > 0).and_then(|()| {
        let tree = Tree { words: map(table, len)?, len };
        tree.last_up_to(address).filter(|region| region.contains(&address)).ok_or(Error::Range)
    });
    is_unchanged().map(|()| found)
}

/// Runs `change`, whose stores must release, with the generation odd.
fn change<M: Memory, T>((words, at): Head<'_, M>, change: impl FnOnce() -> T) -> T {
    let generation = words.load(at + GENERATION, Relaxed);
    words.store(at + GENERATION, generation + 1, Relaxed);
    let outcome = change();
    words.store(at + GENERATION, generation + 2, Release);
    outcome
}

/// The owner's side.
pub struct Attached<M> {
    /// With its address.
    table: Option<(u64, Tree<M>)>,
    unused_nodes: Vec<usize>,
    /// How many regions without bytes are at each address. No origin needs to know them.
    empty: HashMap<u64, usize>,
}

impl<M> Default for Attached<M> {
    fn default() -> Self {
        Self { table: None, unused_nodes: Vec::new(), empty: HashMap::new() }
    }
}

impl<M: Memory> Attached<M> {
    fn tree(&self) -> Option<&Tree<M>> {
        self.table.as_ref().map(|(_, tree)| tree)
    }

    /// Moves to a table of twice the size.
    fn grow<H: Heap<M>>(&mut self, heap: &H, head @ (words, at): Head<'_, M>) -> Result {
        let used = self.tree().map_or(NODE, |tree| tree.len);
        let len = (2 * used).max(H::FIRST_NODES * NODE);
        let (address, table) = heap.allocate_table(len).ok_or(Error::Attach)?;
        let tree = Tree { words: table, len };
        tree.fill(self.tree());
        change(head, || {
            words.store(at + ADDRESS, address, Release);
            words.store(at + LEN, len as u64, Release);
        });
        // An origin may still search the old table. If it sees what the next user writes there, it also sees the count.
        words.fence();
        self.free(heap);
        self.table = Some((address, tree));
        self.unused_nodes.extend((used..len).step_by(NODE).rev());
        Ok(())
    }

    pub fn attach(&mut self, heap: &impl Heap<M>, head: Head<'_, M>, region: Range<u64>) -> Result {
        if region.is_empty() {
            *self.empty.entry(region.start).or_default() += 1;
            return Ok(());
        }
        let before = self.tree().and_then(|tree| tree.last_up_to(region.end - 1));
        Error::Attach.unless(before.is_none_or(|before| before.end <= region.start))?;
        if self.unused_nodes.is_empty() {
            self.grow(heap, head)?;
        }
        let (node, tree) = self.unused_nodes.pop().zip(self.tree()).expect("the table has room");
        change(head, || tree.insert(node, region));
        Ok(())
    }

    pub fn detach(&mut self, head: Head<'_, M>, start: u64) -> Result {
        if let Some(node) = self.tree().and_then(|tree| change(head, || tree.remove(start))) {
            self.unused_nodes.push(node);
        } else {
            let count = self.empty.remove(&start).ok_or(Error::Base)?;
            self.empty.extend((count > 1).then_some((start, count - 1)));
        }
        Ok(())
    }

    /// Gives its table back.
    pub fn free(&mut self, heap: &impl Heap<M>) {
        self.table.take().inspect(|(address, _)| heap.free_table(*address));
    }
}
