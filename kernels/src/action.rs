//! [`Action`] pairs an operation with an element type. This file encodes one for a message, and applies one to
//! elements.

use policy::tuning;
use shm::{Run, Sink, Source};

use crate::datatype::Datatype;
use crate::error::Error;
use crate::loops::{self, Kernel, Old};
use crate::op::Op;

/// An operation on elements of one type, such as a sum of `f64`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    /// The operation to apply to each element.
    pub op: Op,
    /// The type of the elements.
    pub datatype: Datatype,
    /// Whether the origin gets back the values that the elements held before.
    pub fetches: bool,
}

impl Action {
    /// Encodes the action for a request: the operation in byte 0, the type in byte 1 and `fetches` in byte 2.
    #[inline]
    pub fn code(self) -> u64 {
        self.op as u64 | (self.datatype as u64) << 8 | u64::from(self.fetches) << 16
    }

    /// Decodes [`Self::code`], ignoring the upper five bytes. Returns `None` for an unknown operation or type.
    #[inline(always)]
    pub fn from_code(code: u64) -> Option<Self> {
        let [op, datatype, fetches, ..] = code.to_le_bytes().map(usize::from);
        let (op, datatype) = (*Op::ALL.get(op)?, *Datatype::ALL.get(datatype)?);
        Some(Self { op, datatype, fetches: fetches != 0 })
    }

    /// Whether the operation is defined for the type. A bitwise operation on floats, for example, is not.
    pub fn exists(self) -> bool {
        self.datatype.kernel(self.op).is_some()
    }

    /// Whether the operation needs a compare value or a mask for each element, besides the operand.
    #[inline]
    pub fn compares(self) -> bool {
        self.op.compares()
    }

    /// How many values a request carries for each element: 0 for a read, 2 if the operation compares, and else 1.
    pub fn inputs(self) -> usize {
        usize::from(self.op != Op::Read) + usize::from(self.op.compares())
    }

    /// Splits a request's data, which is all operands and then all compare values, into the `input` of [`Self::apply`].
    /// An action that compares nothing gets its operands twice, since kernels always load both inputs.
    #[inline(always)]
    pub fn split(self, input: Source<'_>) -> [Source<'_>; 2] {
        [input, input.slice(if self.compares() { input.len() / 2 } else { 0 }..input.len())]
    }

    /// Updates the elements that `run` selects in `cells`, in place. `input[0]` has the packed operands, and `input[1]`
    /// the compare values, or any bytes of that length if there are none. A caller that fetches must copy the old
    /// values out first.
    #[inline(always)]
    pub fn apply(self, mut cells: Sink<'_>, run: Run, input: [Source<'_>; 2]) -> Result<(), Error> {
        let kernel = self.datatype.kernel(self.op).ok_or(Error::Unsupported)?;
        if self.op == Op::Read {
            return Ok(());
        }
        if run.count == 1 {
            let cells = cells.slice(run.start..run.start.wrapping_add(run.size));
            loops::run(kernel, cells, input, Old::InCells);
        } else {
            self.apply_to_blocks(kernel, cells, run, input);
        }
        Ok(())
    }

    /// Runs `kernel` on each block of `run`. Short blocks are gathered, updated together and scattered again, unless they
    /// overlap or the operation must not store the values that it leaves unchanged.
    #[inline(never)]
    fn apply_to_blocks(
        self,
        kernel: Kernel,
        mut cells: Sink<'_>,
        run: Run,
        mut input: [Source<'_>; 2],
    ) {
        let is_short = (1..=tuning::ACCUMULATE_GATHERED_MAX).contains(&run.size);
        if run.len() == 0 {
            return;
        }
        if self.op == Op::Write {
            cells.scatter(run, input[0]);
        } else if is_short
            && run.count > tuning::DATATYPE_FIELDS_MAX
            && run.stride.unsigned_abs() >= run.size
            && !self.compares()
        {
            let (mut copy, mut done) = ([0; tuning::MAPPED_STAGE], 0);
            while done < run.len() {
                let part = run.after(done, tuning::MAPPED_STAGE);
                let (copy, operands) = (&mut copy[..part.len()], input[0].skip(part.len()));
                cells.as_source().gather(part, Sink::from(&mut *copy));
                loops::run(kernel, Sink::from(&mut *copy), [operands; 2], Old::InCells);
                cells.scatter(part, Source::from(&*copy));
                done += part.len();
            }
        } else {
            loops::run_strided(kernel, cells, run, input);
        }
    }

    /// Stores `old op operands` in `cells` in one pass, which saves a reduction from copying `old` there first. Either
    /// input may be `cells` itself. An operation that compares or only reads gives [`Error::Unsupported`].
    #[inline(always)]
    pub fn combine(
        self,
        cells: Sink<'_>,
        old: Source<'_>,
        operands: Source<'_>,
    ) -> Result<(), Error> {
        let kernel = self.datatype.kernel(self.op).filter(|_| self.inputs() == 1);
        loops::run(kernel.ok_or(Error::Unsupported)?, cells, [operands, old], Old::InInput);
        Ok(())
    }
}
