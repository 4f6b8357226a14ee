//! Accumulates on a type for which rsamsh has no kernel, such as the pairs of `MPI_MINLOC`.
//!
//! The origin does them with Open MPI's own arithmetic. Every accumulate on such a type comes this way, so the target's
//! fallback lock is enough to make them atomic.
#![allow(unsafe_code)]

use config::Counter;
use kernels::Op;
use opal::reduction::Array;
use policy::tuning;
use runtime::{COUNTS, Detail};
use shm::{Sink, Source, lock, spin_until};

use super::{Flavor, Window};
use crate::error::{Error, Result};
use crate::operation::{OpenMpiOp, Operation, TargetBuffer};

impl Window {
    /// Does an accumulate under the target's fallback lock: directly on its memory if that is mapped and contiguous,
    /// and else on a copy.
    #[inline(never)]
    pub(super) fn accumulate_at_origin(
        &self,
        target: TargetBuffer,
        OpenMpiOp { basic, operator }: OpenMpiOp,
        mut operation: Operation,
    ) -> Result {
        self.check_access(target.rank)?;
        let len = target.len_of(&operation)?;
        if len == 0 {
            return Ok(());
        }
        Error::Type.unless(len.is_multiple_of(basic.size()))?;
        let control = &self.view(target.rank)?.control;
        // The target's bytes are located before the lock is taken, to keep the hold short, since every rank and thread
        // may want that lock.
        let (in_place, fallback) = (
            self.find_in_place(target, OpenMpiOp { basic, operator }, &operation, len),
            control.fallback_lock(),
        );
        let take = || !fallback.is_locked() && fallback.try_lock();
        if !fallback.try_lock() && !spin_until(tuning::ACCUMULATE_LOCK_SPINS, take) {
            let _turn = lock(&self.members[target.rank].fallback_turn);
            let reason = self.reason("an accumulate", Some(target.rank), Detail::None);
            self.wait(reason, Some(&control.lock_waiters), take)?;
        }
        let is_in_place = in_place.is_some();
        let outcome = match in_place {
            Some((cells, operands)) => {
                if operation.has_result() {
                    operation.result.unpack(cells.as_source());
                }
                basic.reduce(operator, cells, operands);
                Ok(())
            }
            None => self.reduce_a_copy(target, OpenMpiOp { basic, operator }, operation, len),
        };
        fallback.unlock();
        self.runtime.node.wake(&control.lock_waiters);
        if is_in_place {
            COUNTS.raise(Counter::MappedAtomics, self.runtime.threading.is_multiple());
        }
        outcome
    }

    /// The target's bytes and the operands, if Open MPI can combine them where they lie: the target must be mapped, and
    /// both must be laid out as a C array of `basic`.
    fn find_in_place(
        &self,
        target: TargetBuffer,
        OpenMpiOp { basic, operator }: OpenMpiOp,
        operation: &Operation,
        len: usize,
    ) -> Option<(Sink<'_>, Source<'static>)> {
        let is_plain = self.flavor != Flavor::Dynamic
            && basic.is_packed_in(len)
            && target.elements.is_in_place();
        let operands = operation
            .input
            .in_place()
            .filter(|_| is_plain && !matches!(operator.op(), Some(Op::Read | Op::Write)))?;
        let (lowest, span) = target.elements.bounds()?;
        let (memory, offset) = self.locate(target, lowest, span).ok()?;
        Some((memory.mapped(offset, len)?, operands))
    }

    /// Gets the target's elements, combines the operands into that copy, and puts it back. The caller holds the
    /// fallback lock.
    #[cold]
    fn reduce_a_copy(
        &self,
        target: TargetBuffer,
        OpenMpiOp { basic, operator }: OpenMpiOp,
        mut operation: Operation,
        len: usize,
    ) -> Result {
        let carry = |operation| self.issue(target, operation).and(self.finish(target.rank));
        let mut cells = Array::new(basic, target.elements.len() / basic.size());
        // SAFETY: `cells` outlives every packer and unpacker made from it, and no two are in use at once, since `carry`
        // waits for its operation to complete even if it fails.
        unsafe {
            carry(Operation::get(cells.unpacker()))?;
            operation.result.unpack_from(&mut cells.packer());
            cells.truncate(len / basic.size());
            match operator.op() {
                Some(Op::Read) => return Ok(()),
                Some(Op::Write) => cells.unpacker().unpack_from(&mut operation.input),
                _ => cells.reduce(operator, &mut operation.input),
            }
            carry(Operation::put(cells.packer()))
        }
    }
}
