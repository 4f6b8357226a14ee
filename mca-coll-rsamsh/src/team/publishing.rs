//! Publishes this rank's steps on its board, and tracks which members may still be reading each slot.

use std::cell::Cell;
use std::task::{Context, Poll, ready};

use schedules::{Cut, Delivery, Parts, Scratch};
use shm::{Migrant, Source};

use super::{Member, Team};
use crate::board::{self, Published, Room, SLOTS, Stamp, StepHeader};

const BITS: usize = u64::BITS as usize;

/// The step in each slot of this rank's board, and its readers, who must finish before the slot is reused.
pub struct Slots {
    stamps: [Cell<Stamp>; SLOTS],
    /// For each 64 members, a word for each slot, with a bit for each member that may still be reading it.
    readers: Box<[[Cell<u64>; SLOTS]]>,
}

impl Slots {
    pub fn new(members: usize) -> Self {
        let readers = (0..members.div_ceil(BITS)).map(|_| Default::default()).collect();
        Self { stamps: Default::default(), readers }
    }

    /// Records the step `stamp`, whose slot has no readers left.
    #[inline(always)]
    fn fill(&self, stamp: Stamp, readers: impl Iterator<Item = usize>) {
        self.stamps[stamp.slot()].set(stamp);
        for reader in readers {
            self.readers[reader / BITS][stamp.slot()].update(|bits| bits | 1 << (reader % BITS));
        }
    }
}

/// Moves each part on by `piece` bytes without publishing them, so that a schedule ends after a mismatch.
#[cold]
fn discard(parts: &mut (impl Parts + ?Sized), piece: usize) {
    let mut scratch = Scratch::default();
    (0..parts.count())
        .for_each(|part| parts.pack(part, scratch.sink(parts.remaining(part).min(piece))));
}

impl Team {
    /// Whether the member `rank` has finished reading the step `stamp`. Its board is read only if the cached answer is
    /// no, since that load is usually a cache miss.
    #[inline(always)]
    pub(super) fn has_finished(&self, rank: usize, stamp: Stamp) -> bool {
        let Member { board, unfinished, .. } = &self.members[rank];
        unfinished.get().is_after(stamp)
            || board
                .unfinished()
                .inspect(|now| unfinished.set(*now))
                .is_none_or(|now| now.is_after(stamp))
    }

    /// A member that may still be reading `slot` of this rank's board, and the step in that slot. `None` means that the
    /// slot can be reused. Readers that have finished are struck off.
    #[inline(always)]
    pub(super) fn reader_of(&self, slot: usize) -> Option<(usize, Stamp)> {
        let stamp = self.slots.stamps[slot].get();
        for (at, words) in self.slots.readers.iter().enumerate() {
            while let bits @ 1.. = words[slot].get() {
                let reader = at * BITS + bits.trailing_zeros() as usize;
                if !self.has_finished(reader, stamp) {
                    return Some((reader, stamp));
                }
                words[slot].set(bits & (bits - 1));
            }
        }
        None
    }

    /// Whether the first reader of `slot` was last seen beyond it. Only then is it prefetched for writing, which would else
    /// take its lines from a reader that is about to use them.
    #[inline(always)]
    pub(super) fn is_known_free(&self, slot: usize) -> bool {
        let Some(words) = self.slots.readers.first().filter(|_| self.entry.kind.is_one_way())
        else {
            return true;
        };
        let first = self.members.get(words[slot].get().trailing_zeros() as usize);
        words[slot].get() == 0
            || first.is_none_or(|reader| {
                reader.unfinished.get().is_after(self.slots.stamps[slot].get())
            })
    }

    /// The last step on this rank's board. The other members may still be reading it after the team is dropped.
    pub fn last_published(&self) -> Published {
        let stamps =
            self.slots.stamps.iter().map(Cell::get).filter(|stamp| *stamp != Stamp::default());
        let stamp = stamps.reduce(|last, stamp| if stamp.is_after(last) { stamp } else { last });
        Published { roster: self.roster.clone(), stamp: stamp.unwrap_or_default() }
    }

    /// Whether `readers` share no cache with this rank, judged by the one whose index differs most. If a sample of that
    /// link's distance is due, this times a load from the reader's board.
    #[inline(never)]
    fn are_far(&self, readers: impl Iterator<Item = usize>) -> bool {
        let farthest = readers.max_by_key(|reader| reader.abs_diff(self.rank));
        let Member { board, unfinished, link, .. } = &self.members[farthest.unwrap_or(self.rank)];
        link.as_ref().is_some_and(|link| {
            let load =
                || board.unfinished().is_some_and(|now| now.is_after(unfinished.replace(now)));
            link.distance.sample_if_due(load);
            link.distance.is_far()
        })
    }

    /// A migratory buffer for a step of `len` bytes, if it has only one reader. Several would share the lines, and the
    /// next writer would have to take those from their caches all the same.
    #[inline(always)]
    fn migrant_for(
        &self,
        mut readers: impl Iterator<Item = usize>,
        len: usize,
    ) -> Option<Migrant<'_>> {
        let reader = readers.next().filter(|_| readers.next().is_none())?;
        self.members[reader].link.as_ref()?.take_migrant(0, len)
    }

    /// Whether readers could fetch `blocks` by a single copy that is as fast as `memcpy`, judging by the longest.
    #[inline(never)]
    pub(super) fn suit_single_copy<'a>(
        &self,
        mut blocks: impl Iterator<Item = Option<Source<'a>>>,
    ) -> bool {
        let can_copy = |member: &Member| {
            member.link.as_ref().is_none_or(|link| link.reading_copier().is_some())
        };
        let longest = blocks.try_fold(Source::EMPTY, |longest, block| {
            Some(std::cmp::max_by_key(longest, block?, |block| block.len()))
        });
        self.members.iter().all(can_copy)
            && longest.is_some_and(|block| self.coll.runtime.node.is_on_huge_pages(block))
    }

    /// Publishes the next piece of each part as the current step, once the slot's previous step has been read.
    #[inline(always)]
    pub(super) fn publish(
        &self,
        task: &Context<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        parts: &mut (impl Parts + ?Sized),
        cut: Cut,
    ) -> Poll<()> {
        let (stamp, count, is_zero_copy) =
            (self.step, parts.count(), cut.delivery == Delivery::ZeroCopy);
        let remaining = (0..count).map(|part| parts.remaining(part)).max().unwrap_or(0);
        let is_uneven = (0..count).any(|part| parts.remaining(part) != remaining);
        let (piece, check) = (remaining.min(cut.max_piece), self.entry.record.check());
        let header = StepHeader { remaining, piece, is_uneven, is_zero_copy, check };
        if self.has_stopped.get() {
            discard(parts, piece);
            return Poll::Ready(());
        }
        if self.reader_of(stamp.slot()).is_some() {
            ready!(self.poll_readers(task, stamp.slot()));
        }
        let (len, mut desk) = (header.offset(count, count), self.desk.borrow_mut());
        let is_inline = board::is_inline(header, len);
        let migrant = if is_inline {
            None
        } else {
            self.needs_cleanup.set(true);
            self.migrant_for(readers.clone(), len)
        };
        let mut desk = if is_inline || migrant.is_some() {
            None
        } else {
            if desk.is_none() {
                *desk = self.coll.desks.take(&self.coll.runtime, &self.roster);
            }
            if desk.is_none() {
                ready!(self.poll_desk(task, &mut desk));
            }
            desk.as_mut()
        };
        let is_uncached = desk.is_some()
            && !is_zero_copy
            && policy::is_uncached(piece, || self.are_far(readers.clone()));
        let on_desk = desk.as_mut().map(|desk| Room::Desk(desk.reserve(stamp, len)));
        self.board().publish(
            stamp,
            header,
            len,
            on_desk.or(migrant.map(Room::Migratory)).unwrap_or(Room::Slot),
            #[inline(always)]
            |mut sink| {
                for part in 0..count {
                    let (remaining, start) = (parts.remaining(part), header.offset(part, count));
                    if is_uneven {
                        sink.slice(part * size_of::<usize>()..start).put_value(&remaining);
                    }
                    if is_zero_copy {
                        sink.slice(start..sink.len()).put_value(&parts.address(part));
                        parts.skip(part, remaining.min(piece));
                    } else if is_uncached {
                        parts.pack_uncached(part, sink.slice(start..start + remaining.min(piece)));
                    } else {
                        parts.pack(part, sink.slice(start..start + remaining.min(piece)));
                    }
                }
            },
        );
        self.slots.fill(stamp, readers);
        // Programs repeat their calls, so a later collective probably needs as many bytes. The one after next is
        // prepared, since the next may start before the prefetch has finished.
        let later = stamp.next_collective().next_collective();
        if let Some(desk) = desk
            && self.is_known_free(later.slot())
        {
            desk.prepare(later, len);
        }
        if is_zero_copy {
            self.has_zero_copy.set(true);
            self.needs_cleanup.set(true);
        }
        self.coll.runtime.node.wake(&self.own.step_waiters);
        Poll::Ready(())
    }
}
