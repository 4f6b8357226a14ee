//! Publishes this rank's steps on its board, and tracks which members may still be reading each slot.

use std::cell::RefMut;

use super::{Delivery, Member, Readers, Team};
use crate::board::{self, Published, Stamp, StepHeader};
use crate::desks::Desk;
use crate::parts::Parts;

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
    /// slot can be reused.
    #[inline(always)]
    pub(super) fn reader_of(&self, slot: usize) -> Option<(usize, Stamp)> {
        let (stamp, readers) = self.slots[slot].get()?;
        let is_behind = |rank: &usize| !self.has_finished(*rank, stamp);
        let rank = match readers {
            Readers::One(rank) => Some(rank).filter(|rank| *rank != self.rank && is_behind(rank)),
            Readers::Neighbours => self.neighbours.iter().copied().find(is_behind),
            Readers::All => self.others().find(is_behind),
        };
        Some((rank?, stamp))
    }

    /// The last step on this rank's board. The other members may still be reading it after the team is dropped.
    pub fn last_published(&self) -> Published {
        let stamps = self.slots.iter().filter_map(|slot| Some(slot.get()?.0));
        let stamp = stamps.reduce(|last, stamp| if stamp.is_after(last) { stamp } else { last });
        Published { roster: self.roster.clone(), stamp: stamp.unwrap_or_default() }
    }

    /// Chooses zero-copy if some part is long enough to gain by it, and all parts lie in the arena, where readers can
    /// map them.
    #[inline(always)]
    pub fn delivery_for(&self, parts: &(impl Parts + ?Sized)) -> Delivery {
        let is_mappable = |part| {
            parts.remaining(part) == 0
                || self.runtime.node.arena().holds(parts.address(part), parts.remaining(part))
        };
        let is_long = (0..parts.count()).any(|part| policy::is_zero_copy(parts.remaining(part)));
        if is_long && (0..parts.count()).all(is_mappable) {
            Delivery::ZeroCopy
        } else {
            Delivery::Copy
        }
    }

    /// Whether `readers` share no cache with this rank, judged by the one that is likely to be farthest. If a sample of
    /// that link's distance is due, this times a load from the reader's board.
    #[inline(never)]
    fn are_far(&self, readers: Readers) -> bool {
        let ranks = self.members.len();
        let reader = match readers {
            Readers::One(rank) => Some(rank),
            Readers::Neighbours => self.neighbours.last().copied(),
            Readers::All => Some((self.rank + ranks / 2) % ranks),
        };
        let Member { board, unfinished, link, .. } = &self.members[reader.unwrap_or(self.rank)];
        link.as_ref().is_some_and(|link| {
            let load =
                || board.unfinished().is_some_and(|now| now.is_after(unfinished.replace(now)));
            link.distance.sample_if_due(load);
            link.distance.is_far()
        })
    }

    /// Publishes the next piece of each part, of at most `max_piece` bytes, as the current step. It first waits for the
    /// readers of the slot's previous step. Zero-copy data must not change until [`Self::end`] has returned.
    #[inline(always)]
    pub fn publish(
        &self,
        readers: Readers,
        parts: &mut (impl Parts + ?Sized),
        max_piece: usize,
        delivery: Delivery,
    ) {
        let is_zero_copy = delivery == Delivery::ZeroCopy;
        let (stamp, count) = (self.step.get(), parts.count());
        let remaining = (0..count).map(|part| parts.remaining(part)).max().unwrap_or(0);
        let is_uneven = (0..count).any(|part| parts.remaining(part) != remaining);
        let header = StepHeader {
            remaining,
            piece: remaining.min(max_piece),
            is_uneven,
            is_zero_copy,
            check: self.history.get().check,
        };
        let is_uncached =
            !is_zero_copy && policy::is_uncached(header.piece, || self.are_far(readers));
        if self.reader_of(stamp.slot()).is_some() {
            self.wait_for_readers(stamp.slot());
        }
        let len = header.offset(count, count);
        let mut desk = (!board::is_inline(header, len)).then(|| self.desk());
        self.board().publish(
            stamp,
            header,
            len,
            desk.as_mut().map(|desk| desk.reserve(stamp, len)),
            #[inline(always)]
            |mut sink| {
                for part in 0..count {
                    let (remaining, start) = (parts.remaining(part), header.offset(part, count));
                    if is_uneven {
                        sink.slice(part * size_of::<usize>()..start).put_value(&remaining);
                    }
                    if is_zero_copy {
                        sink.slice(start..sink.len()).put_value(&parts.address(part));
                        parts.skip(part, remaining.min(header.piece));
                    } else if is_uncached {
                        parts.pack_uncached(
                            part,
                            sink.slice(start..start + remaining.min(header.piece)),
                        );
                    } else {
                        parts.pack(part, sink.slice(start..start + remaining.min(header.piece)));
                    }
                }
            },
        );
        self.slots[stamp.slot()].set(Some((stamp, readers)));
        // Programs repeat their calls, so a later collective probably needs as many bytes. The one after next is
        // prepared, since the next may start before the prefetch has finished.
        desk.inspect(|desk| desk.prepare(stamp.next_collective().next_collective(), len));
        if is_zero_copy {
            self.has_zero_copy.set(true);
            self.needs_cleanup.set(true);
        }
        self.runtime.node.wake(&self.members[self.rank].step_waiters);
    }

    /// The desk of the current collective, which is taken from the pool on first use.
    #[inline(always)]
    fn desk(&self) -> RefMut<'_, Desk> {
        self.needs_cleanup.set(true);
        let take = || self.desks.take(self.runtime, &self.roster, || self.reason(None));
        RefMut::map(self.desk.borrow_mut(), |desk| &mut **desk.get_or_insert_with(take))
    }
}
