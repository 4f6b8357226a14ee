//! Checks a put, a get or an accumulate, and chooses whether it is done by loads and stores or shipped to its target.

use std::sync::atomic::Ordering::Relaxed;

use engine::Kind;
use opal::datatype::Runs;
use opal::window::Win;
use opal_sys::ompi_request_t;
use policy::tuning;
use runtime::COUNTS;
use shm::spin_until;

use super::waiting::Awaited;
use super::{Flavor, Window};
use crate::epochs::Permission;
use crate::error::{Error, Result};
use crate::mapped::{self, Mapped};
use crate::memory::WindowMemory;
use crate::operation::{ContiguousOp, Operation, Span, TargetBuffer, mapped_counter};
use crate::view::MemberView;

impl Window {
    /// Checks that an epoch allows access to `rank`. After an `MPI_Win_start`, it first waits for that rank's post.
    #[inline(always)]
    pub(super) fn check_access(&self, rank: usize) -> Result {
        if self.epochs.access(rank)? == Permission::AfterPost {
            self.wait_for_post(rank)
        } else {
            Ok(())
        }
    }

    /// The view of `rank`, and the offset in its memory of the `len` bytes at `displacement`. It is `None` unless the
    /// epoch is open, the view exists, and the bytes are at least one and lie inside the window.
    #[inline(always)]
    pub(super) fn open_bytes(
        &self,
        rank: usize,
        displacement: isize,
        len: usize,
    ) -> Option<(&MemberView, usize)> {
        let member = self.members.get(rank).filter(|_| self.epochs.is_open(rank))?;
        let view = member.view.get()?;
        let offset = displacement.checked_mul(member.info.unit)? as usize;
        (len > 0 && offset.checked_add(len)? <= view.memory.len()).then_some((view, offset))
    }

    /// The fast path of every data call, for `len` bytes that are contiguous at both ends.
    ///
    /// Without `SHIPS` it handles only mapped memory, and no put of `UNCACHED_MIN` bytes or more. It returns `None`,
    /// having done nothing, for a call that is in error, must wait, or is the first to its target. [`Self::issue`]
    /// handles those.
    #[inline(always)]
    pub fn issue_contiguous<const SHIPS: bool>(
        &self,
        rank: usize,
        displacement: isize,
        mut piece: ContiguousOp<'static>,
        len: usize,
    ) -> Option<()> {
        if shm::is_sanitized() {
            // Leaving these calls to the path that `SHIPS` spares the fastest one from saving registers.
            SHIPS.then_some(())?;
            shm::Access::Load.check(piece.input[0].as_ptr(), piece.input[0].len());
            shm::Access::Store.check(piece.result.as_ptr(), piece.result.len());
        }
        let (view @ MemberView { memory, control, .. }, offset) =
            self.open_bytes(rank, displacement, len)?;
        let Some(mut cells) = memory.mapped(offset, len) else {
            SHIPS.then_some(())?;
            let remote = self.remote(rank, memory, offset, len);
            self.shipping.ship_contiguous(self.runtime, remote, piece, len);
            return Some(());
        };
        let is_done = match piece.kind {
            Kind::Vector(_) if len > tuning::ACCUMULATE_LOCKED_MAX => false,
            Kind::Put if policy::is_uncached(len, || !SHIPS) => false,
            // An active target is about to read the data, and gets it sooner from memory than from a distant cache.
            Kind::Put
                if policy::is_uncached(len, || self.epochs.is_active(rank) && view.is_far()) =>
            {
                cells.put_uncached(piece.input[0]);
                true
            }
            _ => mapped::try_apply(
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

    /// The general path of a data call, which handles gaps, waits and errors.
    #[inline(never)]
    pub fn issue(&self, target: TargetBuffer, mut operation: Operation) -> Result {
        self.check_access(target.rank)?;
        let len = target.len_of(&operation)?;
        if len == 0 {
            return Ok(());
        }
        Error::Type.unless(len & (operation.element_size() - 1) == 0)?;
        let (lowest, span) = target.elements.bounds().ok_or(Error::Range)?;
        if self.flavor == Flavor::Dynamic {
            let address = target.displacement.wrapping_add(lowest) as u64;
            return self.issue_dynamic(target, operation, address, span, len);
        }
        let (memory, offset) = self.locate(target, lowest, span)?;
        self.carry(
            target.rank,
            memory,
            Span { offset, len: span },
            &mut operation,
            target.elements.runs(),
            len,
        )
    }

    /// The memory of `target` in a window that is not dynamic, and the offset in it of the lowest byte accessed.
    /// `lowest` and `span` are the bounds of the target's elements. It fails with `Error::Range` if they leave the
    /// window.
    fn locate(
        &self,
        target: TargetBuffer,
        lowest: isize,
        span: usize,
    ) -> Result<(&WindowMemory, usize)> {
        let offset = target.displacement.checked_mul(self.members[target.rank].info.unit);
        let offset = offset
            .and_then(|offset| usize::try_from(offset.checked_add(lowest)?).ok())
            .ok_or(Error::Range)?;
        let memory = &self.view(target.rank)?.memory;
        Error::Range
            .unless(offset <= memory.len() && span <= memory.len() - offset)
            .map(|()| (memory, offset))
    }

    /// Carries out the next `len` bytes of `operation` on `memory`, which belongs to `rank`: by loads and stores if it
    /// is mapped, and else by shipping. `runs` describes the blocks within `span`.
    pub(super) fn carry(
        &self,
        rank: usize,
        memory: &WindowMemory,
        span: Span,
        operation: &mut Operation,
        runs: Runs,
        len: usize,
    ) -> Result {
        let Some(cells) = memory.mapped(span.offset, span.len) else {
            return self.shipping.carry(
                self.runtime,
                self.remote(rank, memory, span.offset, span.len),
                operation,
                runs,
                len,
            );
        };
        COUNTS.raise(mapped_counter(operation.kind), self.runtime.threading.is_multiple());
        let control = &self.view(rank)?.control;
        let is_free = || !control.accumulate_lock(memory.lock).is_locked();
        let wait_for_lock = &|| {
            if spin_until(tuning::ACCUMULATE_LOCK_SPINS, is_free) {
                Ok(())
            } else {
                self.wait("an accumulate", Awaited::Work, None, is_free)
            }
        };
        Mapped { cells, lock: control.accumulate_lock(memory.lock), wait_for_lock }
            .carry(operation, runs, len)
    }

    /// The request for `MPI_Rput` and its kin, which completes with all operations on `rank` so far. `None` means that
    /// they are already complete.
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
