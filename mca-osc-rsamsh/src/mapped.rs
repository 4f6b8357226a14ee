//! Carrying an operation by loads and stores.

use engine::Kind;
use kernels::{Action, Word};
use opal::datatype::Runs;
use policy::tuning;
use shm::{Run, Sink, Source, SpinLock, Words};

use crate::error::Result;
use crate::operation::{Operation, Piece};

/// Does `piece` to `run` among `cells`, unless it is an accumulate and `lock` is taken. Returns whether it did.
#[inline(always)]
pub fn try_work(
    cells: &mut Sink<'_>,
    run: Run,
    piece: &mut Piece<'_>,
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

/// It loads the cell once and stores only if it swaps, so a program may give a lock back by a put. The result comes
/// last, as it may replace the compare value.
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

#[inline(always)]
fn accumulate(action: Action, cells: Sink<'_>, run: Run, input: [Source<'_>; 2], result: Sink<'_>) {
    if action.fetches {
        cells.as_source().gather(run, result);
    }
    assert!(
        action.apply(cells, run, input).is_ok(),
        "each operation that MPI allows has its kernel"
    );
}

/// For a result that replaces the operands, and so must be stored only after those are read.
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

/// The target's bytes, from the lowest that the operation names.
pub struct Mapped<'a> {
    pub cells: Sink<'a>,
    pub lock: SpinLock<'a, Words>,
    /// Returns once the lock has been seen free.
    pub wait_for_lock: &'a dyn Fn() -> Result,
}

impl Mapped<'_> {
    pub fn carry(&mut self, operation: &mut Operation, mut runs: Runs, mut len: usize) -> Result {
        match operation.kind {
            _ if operation.is_in_place() => {
                let most = if matches!(operation.kind, Kind::Vector(_)) {
                    tuning::ACCUMULATE_LOCKED_MAX
                } else {
                    len
                };
                while len > 0 {
                    let run = runs.next(len.min(most));
                    self.work(run, operation.take_piece(run.len()))?;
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
            self.work(
                run,
                Piece::new(operation.kind, Source::from(&*input), Some(Sink::from(&mut *result))),
            )?;
            operation.result.unpack(Source::from(&*result));
            len -= run.len();
        }
        Ok(())
    }

    fn work(&mut self, run: Run, mut piece: Piece<'_>) -> Result {
        while !try_work(&mut self.cells, run, &mut piece, &self.lock) {
            (self.wait_for_lock)()?;
        }
        Ok(())
    }
}
