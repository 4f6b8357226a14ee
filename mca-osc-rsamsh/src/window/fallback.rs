//! Accumulates, and doing those on a type that has no kernel, such as the pairs of `MPI_MINLOC`, by Open MPI's own
//! arithmetic at the origin. All on such a type go that way, so one lock keeps them apart.
#![allow(unsafe_code)]

use config::Counter;
use engine::Kind;
use kernels::{Action, Datatype, Op};
use opal::datatype::{Packer, Unpacker};
use opal::reduction::{Array, Basic, Operator};
use policy::tuning;
use runtime::{COUNTS, Detail};
use shm::{Sink, Source, lock, spin_until};

use super::{Flavor, Target, Window};
use crate::error::{Error, Result};
use crate::operation::Operation;

impl Window {
    /// `basic` is what the target's type is made of, unless that is a mix, which can only be replaced or read.
    pub fn accumulate(
        &self,
        target: Target,
        (basic, operator): (Option<Basic>, Operator),
        input: Packer,
        result: Option<Unpacker>,
    ) -> Result {
        let (op, fetches) = (operator.op(), result.is_some());
        let datatype = match basic {
            Some(basic) => Error::Op.unless(basic.allows(operator)).map(|()| basic.datatype()),
            None => Error::Type
                .unless(matches!(op, Some(Op::Read | Op::Write)))
                .map(|()| Some(Datatype::U8)),
        }?;
        Error::Op.unless(fetches || op != Some(Op::Read))?;
        let action = Action {
            op: op.unwrap_or(Op::Max),
            datatype: datatype.unwrap_or(Datatype::U8),
            fetches,
        };
        let operation = Operation {
            kind: Kind::Vector(action),
            input,
            result: result.unwrap_or(Unpacker::NONE),
            compare: None,
        };
        match basic.filter(|_| datatype.is_none()) {
            None => self.issue(target, operation),
            Some(basic) => self.accumulate_at_origin(target, (basic, operator), operation),
        }
    }

    #[inline(never)]
    fn accumulate_at_origin(
        &self,
        target: Target,
        (basic, operator): (Basic, Operator),
        mut operation: Operation,
    ) -> Result {
        self.check_access(target.rank)?;
        let len = target.len_of(&operation)?;
        if len == 0 {
            return Ok(());
        }
        Error::Type.unless(len.is_multiple_of(basic.size()))?;
        let control = &self.reach(target.rank)?.control;
        // The lock is held only for the arithmetic, since every rank and thread may want it.
        let (in_place, fallback) = (
            self.find_in_place(target, (basic, operator), &operation, len),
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
            None => self.reduce_a_copy(target, (basic, operator), operation, len),
        };
        fallback.unlock();
        self.runtime.node.wake(&control.lock_waiters);
        if is_in_place {
            COUNTS.raise(Counter::MappedAtomics, self.runtime.threading.is_multiple());
        }
        outcome
    }

    /// The cells and the operands, if the cells are mapped and both lie as C's array of the type would.
    fn find_in_place(
        &self,
        target: Target,
        (basic, operator): (Basic, Operator),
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

    /// Gets the cells, combines them, and puts them back.
    #[cold]
    fn reduce_a_copy(
        &self,
        target: Target,
        (basic, operator): (Basic, Operator),
        mut operation: Operation,
        len: usize,
    ) -> Result {
        let carry = |operation| self.issue(target, operation).and(self.finish(target.rank));
        let mut cells = Array::new(basic, target.elements.len() / basic.size());
        // SAFETY: each use of the array has ended before the next, as `carry` waits even if it fails.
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
