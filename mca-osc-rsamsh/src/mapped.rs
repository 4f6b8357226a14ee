//! Carrying an operation by loads and stores.

use engine::Kind;
use opal::datatype::Runs;
use shm::{Run, Sink, Source, SpinLock, Words};

use crate::error::Result;
use crate::operation::Operation;

/// The most that is done under the accumulate lock at a time.
const LOCKED_MAX: usize = 64 * 1024;
/// Bytes that have gaps at the origin pass through a buffer of this size.
const STAGE: usize = 4096;

/// The target's bytes, from the lowest that the operation names.
pub struct Mapped<'a, W> {
    pub cells: Sink<'a>,
    pub lock: SpinLock<'a, Words>,
    /// Returns once it has got the lock.
    pub wait_for_lock: W,
}

impl<W: Fn(&SpinLock<'_, Words>) -> Result> Mapped<'_, W> {
    #[inline(always)]
    pub fn carry(&mut self, operation: &mut Operation, mut runs: Runs, len: usize) -> Result {
        if runs.is_in_place() && operation.is_in_place() && len <= LOCKED_MAX {
            return self.carry_in_place(operation, runs.next(len));
        }
        self.carry_runs(operation, runs, len)
    }

    #[inline(always)]
    fn carry_in_place(&mut self, operation: &mut Operation, run: Run) -> Result {
        let input =
            operation.has_input().then(|| operation.input.take_in_place(run.len())).flatten();
        let result =
            operation.has_result().then(|| operation.result.take_in_place(run.len())).flatten();
        let input = input.unwrap_or(Source::EMPTY);
        self.work(operation.kind, run, [input, operation.compare.unwrap_or(input)], result)
    }

    #[inline(never)]
    fn carry_runs(&mut self, operation: &mut Operation, mut runs: Runs, mut len: usize) -> Result {
        if operation.is_in_place() {
            let most = if matches!(operation.kind, Kind::Vector(_)) { LOCKED_MAX } else { len };
            while len > 0 {
                let run = runs.next(len.min(most));
                self.carry_in_place(operation, run)?;
                len -= run.len();
            }
            return Ok(());
        }
        match operation.kind {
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
        let [mut input, mut result] = [[0; STAGE]; 2];
        while len > 0 {
            let run = runs.next(len.min(STAGE));
            let (input, result) = (&mut input[..run.len()], &mut result[..run.len()]);
            if operation.has_input() {
                operation.input.pack(Sink::from(&mut *input));
            }
            self.work(
                operation.kind,
                run,
                [Source::from(&*input); 2],
                operation.has_result().then(|| Sink::from(&mut *result)),
            )?;
            operation.result.unpack(Source::from(&*result));
            len -= run.len();
        }
        Ok(())
    }

    #[inline(always)]
    fn work(
        &mut self,
        kind: Kind,
        run: Run,
        input: [Source<'_>; 2],
        result: Option<Sink<'_>>,
    ) -> Result {
        if matches!(kind, Kind::Vector(_)) && !self.lock.try_lock() {
            (self.wait_for_lock)(&self.lock)?;
        }
        if let Some(result) = result {
            self.cells.as_source().gather(run, result);
        }
        match kind {
            Kind::Put => self.cells.scatter(run, input[0]),
            Kind::Vector(action) => {
                let outcome = action.apply(self.cells.slice(0..self.cells.len()), run, input);
                self.lock.unlock();
                outcome.expect("each operation that MPI allows has its kernel");
            }
            _ => {}
        }
        Ok(())
    }
}
