//! Data calls: checking them, and choosing how they are carried.

use std::sync::atomic::Ordering::Relaxed;

use engine::Kind;
use opal::datatype::{Elements, Runs};
use opal::window::Win;
use opal_sys::ompi_request_t;
use policy::tuning;
use runtime::{COUNTS, Detail};
use shm::spin_until;

use super::{Flavor, Reach, Window};
use crate::epochs::Access;
use crate::error::{Error, Result};
use crate::mapped::{self, Mapped};
use crate::memory::Memory;
use crate::operation::{Operation, Piece, mapped_counter};

/// The bytes that a data call names in the window.
#[derive(Clone, Copy)]
pub struct Target {
    pub rank: usize,
    pub displacement: isize,
    pub elements: Elements,
}

impl Target {
    /// How many of them an operation works on.
    #[inline(always)]
    pub fn len_of(&self, operation: &Operation) -> Result<usize> {
        let len = if operation.has_input() { operation.input.len() } else { self.elements.len() };
        Error::Truncate.unless(
            len <= self.elements.len()
                && (!operation.has_result() || len <= operation.result.remaining()),
        )?;
        Ok(len)
    }
}

impl Window {
    #[inline(always)]
    pub(super) fn check_access(&self, rank: usize) -> Result {
        if self.epochs.access(rank)? == Access::AfterPost {
            self.wait_for_post(rank)
        } else {
            Ok(())
        }
    }

    /// The fast path of every data call, for `len` bytes that have no gaps at either end. Unless it `SHIPS`, it only
    /// takes mapped memory, and no long put. Whatever is wrong, would wait or is new, it leaves to [`Self::issue`].
    #[inline(always)]
    pub fn issue_piece<const SHIPS: bool>(
        &self,
        rank: usize,
        displacement: isize,
        mut piece: Piece<'static>,
        len: usize,
    ) -> Option<()> {
        let member = self.members.get(rank).filter(|_| self.epochs.is_open(rank))?;
        let reach @ Reach { memory, control, .. } = member.reach.get()?;
        let offset = displacement.checked_mul(member.info.unit)? as usize;
        (len > 0 && offset.checked_add(len)? <= memory.len()).then_some(())?;
        let Some(mut cells) = memory.mapped(offset, len) else {
            SHIPS.then_some(())?;
            let remote = self.remote(rank, memory, offset, len);
            self.shipping.carry_piece(self.runtime, remote, piece, len);
            return Some(());
        };
        let is_done = match piece.kind {
            Kind::Vector(_) if len > tuning::ACCUMULATE_LOCKED_MAX => false,
            Kind::Put if policy::is_uncached(len, || !SHIPS) => false,
            // The target is about to read it, and gets it sooner from memory than from a distant cache.
            Kind::Put
                if policy::is_uncached(len, || self.epochs.is_active(rank) && reach.is_far()) =>
            {
                cells.put_uncached(piece.input[0]);
                true
            }
            _ => mapped::try_work(
                &mut cells,
                (0..len).into(),
                &mut piece,
                &control.accumulate_lock(memory.lock),
            ),
        };
        is_done.then(|| {
            COUNTS.raise(mapped_counter(piece.kind), opal::progress::uses_threads().load(Relaxed))
        })
    }

    #[inline(never)]
    pub fn issue(&self, target: Target, mut operation: Operation) -> Result {
        self.check_access(target.rank)?;
        let len = target.len_of(&operation)?;
        if len == 0 {
            return Ok(());
        }
        Error::Type.unless(len & (operation.element_size() - 1) == 0)?;
        let (lowest, span) = target.elements.bounds().ok_or(Error::Range)?;
        if self.flavor == Flavor::Dynamic {
            let address = target.displacement.wrapping_add(lowest) as u64;
            return self.issue_dynamic(target, operation, (address, span), len);
        }
        let (memory, offset) = self.locate(target, lowest, span)?;
        self.carry(
            (target.rank, memory),
            (offset, span),
            &mut operation,
            target.elements.runs(),
            len,
        )
    }

    /// The memory of a target that is not dynamic, and the offset of its `span` bytes from `lowest` on.
    #[inline(always)]
    pub(super) fn locate(
        &self,
        target: Target,
        lowest: isize,
        span: usize,
    ) -> Result<(&Memory, usize)> {
        let offset = target.displacement.checked_mul(self.members[target.rank].info.unit);
        let offset = offset
            .and_then(|offset| usize::try_from(offset.checked_add(lowest)?).ok())
            .ok_or(Error::Range)?;
        let memory = &self.reach(target.rank)?.memory;
        Error::Range
            .unless(offset <= memory.len() && span <= memory.len() - offset)
            .map(|()| (memory, offset))
    }

    /// Carries the next `len` bytes of `operation`, which lie at `runs` within a span of `memory`.
    pub(super) fn carry(
        &self,
        (rank, memory): (usize, &Memory),
        (offset, span): (usize, usize),
        operation: &mut Operation,
        runs: Runs,
        len: usize,
    ) -> Result {
        let Some(cells) = memory.mapped(offset, span) else {
            return self.shipping.carry(
                self.runtime,
                self.remote(rank, memory, offset, span),
                operation,
                runs,
                len,
            );
        };
        COUNTS.raise(mapped_counter(operation.kind), self.runtime.threading.is_multiple());
        let control = &self.reach(rank)?.control;
        let reason = self.reason("an accumulate", Some(rank), Detail::None);
        let is_free = || !control.accumulate_lock(memory.lock).is_locked();
        let wait_for_lock = &|| {
            if spin_until(tuning::ACCUMULATE_LOCK_SPINS, is_free) {
                Ok(())
            } else {
                self.wait(reason, None, is_free)
            }
        };
        Mapped { cells, lock: control.accumulate_lock(memory.lock), wait_for_lock }
            .carry(operation, runs, len)
    }

    /// A request that completes with the operations on `rank` so far, unless they have.
    #[inline(always)]
    pub fn request(&self, win: Win, rank: usize) -> Result<Option<*mut ompi_request_t>> {
        let member = &self.members[rank];
        if member.is_shipped_to.load(Relaxed) {
            return self.shipping.request(win, member.peer);
        }
        self.runtime.keep_serving();
        Ok(None)
    }
}
