//! An atomic as a request names it, and applying one to a run of elements.

use shm::{Run, Sink, Source};

use crate::datatype::Datatype;
use crate::error::Error;
use crate::matrix::Old;
use crate::op::Op;

/// An operation on a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    /// What to do.
    pub op: Op,
    /// To what.
    pub datatype: Datatype,
    /// Whether the old values go back to the origin.
    pub fetches: bool,
}

impl Action {
    #[inline(always)]
    pub fn code(self) -> u64 {
        self.op as u64 | (self.datatype as u64) << 8 | u64::from(self.fetches) << 16
    }

    #[inline(always)]
    pub fn from_code(code: u64) -> Option<Self> {
        let [op, datatype, fetches, ..] = code.to_le_bytes().map(usize::from);
        let (op, datatype) = (*Op::ALL.get(op)?, *Datatype::ALL.get(datatype)?);
        Some(Self { op, datatype, fetches: fetches != 0 })
    }

    /// Whether the operation goes with the type.
    pub fn exists(self) -> bool {
        self.datatype.kernel(self.op).is_some()
    }

    /// Whether it takes compare values.
    #[inline(always)]
    pub fn compares(self) -> bool {
        self.op.compares()
    }

    /// How many values a request carries for each element.
    pub fn inputs(self) -> usize {
        usize::from(self.op != Op::Read) + usize::from(self.op.compares())
    }

    /// Parts what a request carries, which is all operands and then all compare values, in those two. Where there
    /// are none, it gives any bytes of that length.
    #[inline(always)]
    pub fn split(self, input: Source<'_>) -> [Source<'_>; 2] {
        [input, input.slice(if self.compares() { input.len() / 2 } else { 0 }..input.len())]
    }

    /// Updates the elements of `run` among `cells`. `input` has their operands, and their compare values or else
    /// as many bytes. It fetches nothing.
    #[inline(always)]
    pub fn apply(self, cells: Sink<'_>, run: Run, input: [Source<'_>; 2]) -> Result<(), Error> {
        self.datatype.kernel(self.op).ok_or(Error::Unsupported)?(cells, &run, &input, Old::InCells);
        Ok(())
    }

    /// Fills `cells` with what [`Self::apply`] would make of `old` and `operands`, in one pass. It is for the operations
    /// that neither compare nor only read. Either input may be the cells themselves.
    #[inline(always)]
    pub fn combine(
        self,
        cells: Sink<'_>,
        old: Source<'_>,
        operands: Source<'_>,
    ) -> Result<(), Error> {
        let kernel = self.datatype.kernel(self.op).filter(|_| self.inputs() == 1);
        let run = (0..cells.len()).into();
        kernel.ok_or(Error::Unsupported)?(cells, &run, &[operands, old], Old::InInput);
        Ok(())
    }
}
