//! Data calls: checking them, and choosing how they are carried.

use std::sync::atomic::Ordering::Relaxed;

use opal::datatype::{Elements, Runs};
use opal::window::Win;
use opal_sys::ompi_request_t;
use runtime::COUNTS;
use shm::{SpinLock, Words};

use super::{Flavor, Window};
use crate::epochs::Access;
use crate::error::{Error, Result};
use crate::mapped::Mapped;
use crate::memory::Memory;
use crate::operation::Operation;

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
                && (!operation.has_result() || len <= operation.result.room()),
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

    #[inline(always)]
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
        let offset = target.displacement.checked_mul(self.members[target.rank].card.unit);
        let offset = offset
            .and_then(|offset| usize::try_from(offset.checked_add(lowest)?).ok())
            .ok_or(Error::Range)?;
        let memory = &self.reach(target.rank)?.memory;
        Error::Range.unless(offset <= memory.len() && span <= memory.len() - offset)?;
        self.carry(
            (target.rank, memory),
            (offset, span),
            &mut operation,
            target.elements.runs(),
            len,
        )
    }

    /// Carries the next `len` bytes of `operation`, which lie at `runs` within a span of `memory`.
    #[inline(always)]
    pub(super) fn carry(
        &self,
        (rank, memory): (usize, &Memory),
        (offset, span): (usize, usize),
        operation: &mut Operation,
        runs: Runs,
        len: usize,
    ) -> Result {
        let Some(cells) = memory.mapped(offset, span) else {
            self.members[rank].is_shipped_to.store(true, Relaxed);
            return self.shipping.carry(
                self.runtime,
                self.remote(rank, memory, offset, span),
                operation,
                runs,
                len,
            );
        };
        COUNTS.raise(operation.mapped_counter(), self.runtime.threading.is_contended());
        let lock = self.reach(rank)?.control.accumulate_lock(memory.lock);
        let wait_for_lock =
            |lock: &SpinLock<'_, Words>| self.poll_until(|| !lock.is_locked() && lock.try_lock());
        Mapped { cells, lock, wait_for_lock }.carry(operation, runs, len)
    }

    /// A request that completes with the operations on `rank` so far, unless they have.
    #[inline(always)]
    pub fn request(&self, win: Win, rank: usize) -> Result<Option<*mut ompi_request_t>> {
        let member = &self.members[rank];
        if member.is_shipped_to.load(Relaxed) {
            return self.shipping.request(win, member.peer);
        }
        self.poll_now_and_then();
        Ok(None)
    }
}
