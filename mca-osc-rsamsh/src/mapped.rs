//! Carries out a put, a get or an accumulate by loads and stores, on target memory that this process has mapped.

use engine::Kind;
use kernels::{Action, Op, Word};
use opal::datatype::Runs;
use policy::tuning;
use shm::{Run, Sink, Source, SpinLock, Words};

use crate::error::Result;
use crate::operation::{ContiguousOp, Operation};

/// Applies `piece` to the blocks of `cells` that `run` describes. Returns false, having done nothing, if `piece` is an
/// accumulate and another origin holds `lock`.
#[inline(always)]
pub fn try_apply(
    cells: &mut Sink<'_>,
    run: Run,
    piece: &mut ContiguousOp<'_>,
    lock: &SpinLock<'_, Words>,
) -> bool {
    match piece.kind {
        Kind::Put => cells.scatter(run, piece.input[0]),
        Kind::Vector(_) if !lock.try_lock() => return false,
        Kind::Vector(action) => {
            update(action, cells.slice(0..cells.len()), run, piece);
            lock.unlock();
        }
        _ => cells.as_source().gather(run, piece.result.slice(0..piece.result.len())),
    }
    true
}

/// Applies the accumulate `piece` to the blocks of `cells` that `run` describes. The caller holds the accumulate lock.
#[inline(always)]
fn update(action: Action, mut cells: Sink<'_>, run: Run, piece: &mut ContiguousOp<'_>) {
    let result = piece.result.slice(0..piece.result.len());
    if action.compares() {
        compare_and_swap(action, cells.slice(run.start..run.start + run.size), piece.input, result);
    } else if action.fetches && piece.input[0].as_ptr() == result.as_ptr() {
        accumulate_over_input(action, cells, run, piece.input, result);
    } else {
        accumulate(action, cells, run, piece.input, result);
    }
}

/// Does a compare-and-swap under the accumulate lock. It loads `cell` once and stores only if it swaps, so it cannot
/// undo a put by which a program releases a lock of its own. `result` is written last, since it may be the buffer of
/// the compare value.
#[inline(always)]
fn compare_and_swap(
    action: Action,
    mut cell: Sink<'_>,
    input: [Source<'_>; 2],
    mut result: Sink<'_>,
) {
    let [operand, compare] = input.map(Word::bits);
    let (word, old) = (Word { action, operand, compare }, Word::bits(cell.as_source()));
    if old == compare {
        word.with_bytes(operand, |operand| cell.put(operand));
    }
    word.with_bytes(old, |old| result.put(old));
}

/// Fetches the old values if `action` asks for them, and then applies it. The caller holds the accumulate lock.
#[inline(always)]
fn accumulate(action: Action, cells: Sink<'_>, run: Run, input: [Source<'_>; 2], result: Sink<'_>) {
    if action.fetches {
        cells.as_source().gather(run, result);
    }
    assert!(
        action.apply(cells, run, input).is_ok(),
        "rsamsh took an accumulate for whose operation and datatype it has no kernel"
    );
}

/// Does a fetching accumulate whose result buffer is also its origin buffer. The old values go to a temporary first, so
/// that they do not overwrite operands that are still needed.
#[inline(never)]
fn accumulate_over_input(
    action: Action,
    cells: Sink<'_>,
    run: Run,
    input: [Source<'_>; 2],
    mut result: Sink<'_>,
) {
    let mut old = vec![0; run.len()];
    accumulate(action, cells, run, input, old.as_mut_slice().into());
    result.put(old.as_slice().into());
}

/// The mapped target of one operation, which may be long or have gaps.
pub struct Mapped<'a> {
    /// The target's bytes, starting with the lowest that the operation touches.
    pub cells: Sink<'a>,
    pub lock: SpinLock<'a, Words>,
    /// Waits until `lock` has been seen free, without taking it. It fails if a member of the window dies.
    pub wait_for_lock: &'a dyn Fn() -> Result,
}

impl Mapped<'_> {
    /// Carries out the next `len` bytes of `operation` on the blocks of `cells` that `runs` describes. An accumulate
    /// holds the lock for at most `ACCUMULATE_LOCKED_MAX` bytes at a time, so that other origins get their turn.
    #[inline]
    pub fn carry(mut self, operation: &mut Operation, mut runs: Runs, len: usize) -> Result {
        match operation.kind {
            Kind::Put => operation.input.pack_into(self.cells, runs, len),
            Kind::Vector(action) if operation.is_in_place() => {
                for done in (0..len).step_by(tuning::ACCUMULATE_LOCKED_MAX) {
                    let len = tuning::ACCUMULATE_LOCKED_MAX.min(len - done);
                    self.accumulate(action, operation.take_contiguous(len), &mut runs, len)?;
                }
            }
            Kind::Vector(action) => self.accumulate_staged(action, operation, runs, len)?,
            _ => operation.result.unpack_out_of(self.cells.as_source(), runs, len),
        }
        Ok(())
    }

    /// Passes an accumulate with gaps at the origin through buffers on the stack.
    #[inline(never)]
    fn accumulate_staged(
        &mut self,
        action: Action,
        operation: &mut Operation,
        mut runs: Runs,
        len: usize,
    ) -> Result {
        let [mut input, mut result] = [[0; tuning::MAPPED_STAGE]; 2];
        for done in (0..len).step_by(tuning::MAPPED_STAGE) {
            let len = tuning::MAPPED_STAGE.min(len - done);
            let (input, result) = (&mut input[..len], &mut result[..len]);
            if operation.has_input() {
                operation.input.pack(Sink::from(&mut *input));
            }
            let sink = Sink::from(&mut *result);
            let piece = ContiguousOp::new(operation.kind, Source::from(&*input), Some(sink));
            self.accumulate(action, piece, &mut runs, len)?;
            operation.result.unpack(Source::from(&*result));
        }
        Ok(())
    }

    /// Applies `piece` to the next `len` bytes of `runs`, under one hold of the lock.
    fn accumulate(
        &mut self,
        action: Action,
        mut piece: ContiguousOp<'_>,
        runs: &mut Runs,
        mut len: usize,
    ) -> Result {
        while !self.lock.try_lock() {
            (self.wait_for_lock)()?;
        }
        while len > 0 {
            let cells = self.cells.slice(0..self.cells.len());
            let short = runs.short_disjoint_len().min(len).min(tuning::MAPPED_STAGE);
            if short > 0 {
                update_a_copy(action, cells, runs, short, piece.skip(short));
                len -= short;
            } else {
                let run = runs.next(len);
                update(action, cells, run, &mut piece.skip(run.len()));
                len -= run.len();
            }
        }
        self.lock.unlock();
        Ok(())
    }
}

/// Gathers the next `len` bytes of `runs` from `cells`, applies `piece` to that copy, and scatters it back. The blocks
/// must not overlap, or some updates would be lost. The caller holds the accumulate lock.
#[inline(never)]
fn update_a_copy(
    action: Action,
    mut cells: Sink<'_>,
    runs: &mut Runs,
    len: usize,
    mut piece: ContiguousOp<'_>,
) {
    let mut copy = [0; tuning::MAPPED_STAGE];
    let (copy, way_back) = (&mut copy[..len], (action.op != Op::Read).then(|| runs.clone()));
    runs.gather(cells.as_source(), Sink::from(&mut *copy));
    update(action, Sink::from(&mut *copy), (0..len).into(), &mut piece);
    if let Some(mut runs) = way_back {
        runs.scatter(&mut cells, Source::from(&*copy));
    }
}
