//! Carries out a put, a get or an accumulate by loads and stores, on target memory that this process has mapped.

use engine::Kind;
use kernels::{Action, Word};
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
    let result = piece.result.slice(0..piece.result.len());
    match piece.kind {
        Kind::Put => cells.scatter(run, piece.input[0]),
        Kind::Vector(_) if !lock.try_lock() => return false,
        Kind::Vector(action) if action.compares() => {
            compare_and_swap(
                action,
                cells.slice(run.start..run.start + run.size),
                piece.input,
                result,
            );
            lock.unlock();
        }
        Kind::Vector(action) => {
            let cells = cells.slice(0..cells.len());
            if action.fetches && piece.input[0].as_ptr() == result.as_ptr() {
                accumulate_over_input(action, cells, run, piece.input, result);
            } else {
                accumulate(action, cells, run, piece.input, result);
            }
            lock.unlock();
        }
        _ => cells.as_source().gather(run, result),
    }
    true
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
    pub fn carry(&mut self, operation: &mut Operation, mut runs: Runs, mut len: usize) -> Result {
        match operation.kind {
            _ if operation.is_in_place() => {
                let max_len = if matches!(operation.kind, Kind::Vector(_)) {
                    tuning::ACCUMULATE_LOCKED_MAX
                } else {
                    len
                };
                while len > 0 {
                    let run = runs.next(len.min(max_len));
                    self.apply(run, operation.take_contiguous(run.len()))?;
                    len -= run.len();
                }
            }
            Kind::Put if runs.is_in_place() => operation.input.pack(self.cells.slice(0..len)),
            Kind::Get if runs.is_in_place() => {
                operation.result.unpack(self.cells.as_source().slice(0..len))
            }
            _ => return self.carry_staged(operation, runs, len),
        }
        Ok(())
    }

    /// Passes the data through buffers on the stack, for a put or a get with gaps at both ends, or an accumulate with
    /// gaps at the origin.
    #[inline(never)]
    fn carry_staged(
        &mut self,
        operation: &mut Operation,
        mut runs: Runs,
        mut len: usize,
    ) -> Result {
        let [mut input, mut result] = [[0; tuning::MAPPED_STAGE]; 2];
        while len > 0 {
            let run = runs.next(len.min(tuning::MAPPED_STAGE));
            let (input, result) = (&mut input[..run.len()], &mut result[..run.len()]);
            if operation.has_input() {
                operation.input.pack(Sink::from(&mut *input));
            }
            self.apply(
                run,
                ContiguousOp::new(
                    operation.kind,
                    Source::from(&*input),
                    Some(Sink::from(&mut *result)),
                ),
            )?;
            operation.result.unpack(Source::from(&*result));
            len -= run.len();
        }
        Ok(())
    }

    fn apply(&mut self, run: Run, mut piece: ContiguousOp<'_>) -> Result {
        while !try_apply(&mut self.cells, run, &mut piece, &self.lock) {
            (self.wait_for_lock)()?;
        }
        Ok(())
    }
}
