//! Accumulates on a type for which rsamsh has no kernel, such as the pairs of `MPI_MINLOC`.
//!
//! The origin does them with Open MPI's own arithmetic. Every accumulate on such a type comes this way, so the target's
//! fallback lock is enough to make them atomic.
#![allow(unsafe_code)]

use config::Counter;
use kernels::Op;
use opal::reduction::Array;
use policy::tuning;
use runtime::COUNTS;
use shm::{Sink, Source, lock, spin_until};

use super::Window;
use super::waiting::Awaited;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::operation::{OpenMpiOp, Operation, TargetBuffer};

impl Window {
    /// The fast path, which accumulates where the bytes lie. The target, `operands` and `result` are C arrays of `count`
    /// elements each, padding included. It returns `None`, having done nothing, for a call that is in error, or whose
    /// target is not mapped or is a dynamic window.
    #[inline(always)]
    pub fn accumulate_arrays(
        &self,
        rank: usize,
        displacement: isize,
        OpenMpiOp { basic, operator }: OpenMpiOp,
        count: usize,
        operands: Source<'_>,
        result: Option<Sink<'_>>,
    ) -> Option<Result> {
        // The sanitizer must see each block, and not the padding, which the general path takes care of.
        let span = basic.span(count).filter(|_| !shm::is_sanitized())?;
        result.as_ref().is_none_or(|result| operands.as_ptr() != result.as_ptr()).then_some(())?;
        let open = || self.open_bytes(rank, displacement, span);
        let (view, offset) =
            open().or_else(|| self.prepare_access(rank).ok().and_then(|()| open()))?;
        let cells = view.memory.mapped(offset, span)?;
        Some(self.with_fallback_lock(
            rank,
            &view.control,
            #[inline(always)]
            || {
                if let Some(result) = result {
                    basic.copy(result, cells.as_source(), count);
                }
                match operator.op() {
                    Some(Op::Read) => {}
                    Some(Op::Write) => basic.copy(cells, operands, count),
                    _ => basic.reduce(operator, cells, operands, count),
                }
                COUNTS.raise(Counter::MappedAtomics, self.runtime.threading.is_multiple());
                Ok(())
            },
        ))
    }

    /// Waits for the post of `rank` if the epoch needs one, and maps its memory if this is the first access.
    #[cold]
    fn prepare_access(&self, rank: usize) -> Result {
        self.check_access(rank)?;
        self.view(rank).map(drop)
    }

    /// The general path, for any buffers and any target.
    #[inline(never)]
    pub(super) fn accumulate_at_origin(
        &self,
        target: TargetBuffer,
        op: OpenMpiOp,
        operation: Operation,
    ) -> Result {
        self.check_access(target.rank)?;
        let len = target.len_of(&operation)?;
        if len == 0 {
            return Ok(());
        }
        Error::Type.unless(len.is_multiple_of(op.basic.size()))?;
        self.with_fallback_lock(target.rank, &self.view(target.rank)?.control, || {
            match op.operator.op() {
                // These two only move bytes, which the target can do in one round trip.
                Some(Op::Read | Op::Write) => self.issue_and_finish(target, operation),
                _ => self.reduce_a_copy(target, op, operation, len),
            }
        })
    }

    /// Runs `work` under the fallback lock in `control`, which is the control block of `rank`.
    #[inline(always)]
    fn with_fallback_lock(
        &self,
        rank: usize,
        control: &Control,
        work: impl FnOnce() -> Result,
    ) -> Result {
        if !control.fallback_lock().try_lock() {
            self.wait_for_fallback_lock(rank, control)?;
        }
        let outcome = work();
        control.fallback_lock().unlock();
        self.runtime.node.wake(&control.lock_waiters);
        outcome
    }

    #[cold]
    fn wait_for_fallback_lock(&self, rank: usize, control: &Control) -> Result {
        let fallback = control.fallback_lock();
        let take = || !fallback.is_locked() && fallback.try_lock();
        if spin_until(tuning::ACCUMULATE_LOCK_SPINS, take) {
            return Ok(());
        }
        let _turn = lock(&self.members[rank].fallback_turn);
        self.wait("an accumulate", Awaited::Work, Some(&control.lock_waiters), take)
    }

    /// Carries out `operation`, and waits for it to complete even if it fails.
    fn issue_and_finish(&self, target: TargetBuffer, operation: Operation) -> Result {
        self.issue(target, operation).and(self.finish(target.rank))
    }

    /// Gets the target's elements, combines the operands into that copy, and puts it back. The caller holds the
    /// fallback lock.
    fn reduce_a_copy(
        &self,
        target: TargetBuffer,
        OpenMpiOp { basic, operator }: OpenMpiOp,
        mut operation: Operation,
        len: usize,
    ) -> Result {
        let carry = |operation| self.issue_and_finish(target, operation);
        let mut cells = Array::new(basic, target.elements.len() / basic.size());
        // SAFETY: `cells` outlives every packer and unpacker made from it, and no two are in use at once, since `carry`
        // waits for its operation to complete even if it fails.
        unsafe {
            carry(Operation::get(cells.unpacker()))?;
            operation.result.unpack_from(&mut cells.packer());
            cells.truncate(len / basic.size());
            cells.reduce(operator, &mut operation.input);
            carry(Operation::put(cells.packer()))
        }
    }
}
