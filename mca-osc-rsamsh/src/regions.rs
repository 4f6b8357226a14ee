//! The regions that a rank has attached to a dynamic window: a sorted table in its arena, which origins search alone.
//!
//! A generation count is odd while the table changes. What is read under one even value of it holds.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use shm::{Arena, Memory, User, Words};

use crate::error::{Error, Result};

const WORD: usize = size_of::<u64>();
const ENTRY: usize = 2 * WORD;
const SMALLEST_TABLE: usize = 16 * ENTRY;

const GENERATION: usize = 0;
const ADDRESS: usize = WORD;
const COUNT: usize = 2 * WORD;

/// The words that describe a table, at an offset.
pub type Head<'a> = (&'a Words, usize);

fn entry(table: &Words, index: usize) -> Range<u64> {
    table.load(index * ENTRY, Relaxed)..table.load(index * ENTRY + WORD, Relaxed)
}

fn set_entry(table: &Words, index: usize, region: Range<u64>) {
    table.store(index * ENTRY, region.start, Relaxed);
    table.store(index * ENTRY + WORD, region.end, Relaxed);
}

/// How many regions start at or below `address`.
fn count_up_to(table: &Words, count: usize, address: u64) -> usize {
    let mut range = 0..count;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if entry(table, middle).start <= address {
            middle + 1..range.end
        } else {
            range.start..middle
        };
    }
    range.start
}

/// The region that has `address`, if any does. The outer `None` means that the table is changing.
/// `map` gives the table that has so many bytes at an address of its owner's.
pub fn find(
    (words, at): Head<'_>,
    address: u64,
    map: impl FnOnce(u64, usize) -> Result<Words>,
) -> Option<Result<Range<u64>>> {
    let generation =
        Some(words.load(at + GENERATION, Acquire)).filter(|count| count.is_multiple_of(2))?;
    let is_unchanged = || {
        fence(Acquire);
        (words.load(at + GENERATION, Relaxed) == generation).then_some(())
    };
    let (table, count) =
        (words.load(at + ADDRESS, Relaxed), words.load(at + COUNT, Relaxed) as usize);
    is_unchanged()?;
    let found = Error::Range.unless(count > 0).and_then(|()| {
        let table = map(table, count.saturating_mul(ENTRY).max(SMALLEST_TABLE))?;
        let last = count_up_to(&table, count, address).checked_sub(1);
        last.map(|index| entry(&table, index))
            .filter(|region| region.contains(&address))
            .ok_or(Error::Range)
    });
    is_unchanged().map(|()| found)
}

/// The owner's side.
#[derive(Default)]
pub struct Attached {
    table: Option<Words>,
    count: usize,
    /// The addresses of regions that have no bytes, which no origin needs to know.
    empty: Vec<u64>,
}

impl Attached {
    fn change(&mut self, (words, at): Head<'_>, change: impl FnOnce(&mut Self)) {
        let generation = words.load(at + GENERATION, Relaxed);
        words.store(at + GENERATION, generation + 1, Relaxed);
        fence(Release);
        change(self);
        words.store(
            at + ADDRESS,
            self.table.as_ref().map_or(0, |table| table.address(0) as u64),
            Relaxed,
        );
        words.store(at + COUNT, self.count as u64, Relaxed);
        words.store(at + GENERATION, generation + 2, Release);
    }

    pub fn attach(&mut self, arena: &Arena, head: Head<'_>, region: Range<u64>) -> Result {
        if region.is_empty() {
            self.empty.push(region.start);
            return Ok(());
        }
        let (old, count) = (self.table.clone(), self.count);
        let table = match &old {
            Some(table) if count * ENTRY < table.len() => table.clone(),
            _ => {
                let block =
                    arena.allocate(User::Transport, (2 * count * ENTRY).max(SMALLEST_TABLE), 1);
                let table = block.map_err(|_| Error::Attach)?.into_words();
                old.inspect(|old| {
                    (0..count).for_each(|index| set_entry(&table, index, entry(old, index)))
                });
                self.change(head, |own| own.replace_table(arena, Some(table.clone())));
                table
            }
        };
        let place = count_up_to(&table, count, region.end - 1);
        Error::Attach.unless(place == 0 || entry(&table, place - 1).end <= region.start)?;
        self.change(head, |own| {
            (place..count)
                .rev()
                .for_each(|index| set_entry(&table, index + 1, entry(&table, index)));
            set_entry(&table, place, region);
            own.count += 1;
        });
        Ok(())
    }

    pub fn detach(&mut self, head: Head<'_>, start: u64) -> Result {
        let found = self.table.clone().and_then(|table| {
            let place = count_up_to(&table, self.count, start).checked_sub(1)?;
            (entry(&table, place).start == start).then_some((table, place))
        });
        if let Some((table, place)) = found {
            self.change(head, |own| {
                (place + 1..own.count)
                    .for_each(|index| set_entry(&table, index - 1, entry(&table, index)));
                own.count -= 1;
            });
        } else {
            self.empty.swap_remove(
                self.empty.iter().position(|empty| *empty == start).ok_or(Error::Base)?,
            );
        }
        Ok(())
    }

    /// Frees the one that it had.
    pub fn replace_table(&mut self, arena: &Arena, table: Option<Words>) {
        std::mem::replace(&mut self.table, table).inspect(|old| arena.free(old.address(0)));
    }
}
