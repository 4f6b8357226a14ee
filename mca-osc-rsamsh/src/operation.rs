//! The arguments of a put, a get or an accumulate: its buffers at the origin, and the elements that it names at the
//! target.

use config::Counter;
use engine::Kind;
use kernels::{Action, Op};
use opal::datatype::{Elements, Packer, Unpacker};
use opal::reduction::{Basic, Operator};
use shm::{Sink, Source};

use crate::error::{Error, Result};

/// An operation, or a part of one, whose origin buffers are contiguous. A buffer that its `kind` does not use is empty.
pub struct ContiguousOp<'a> {
    /// `Kind::Put`, `Kind::Get`, or `Kind::Vector` for any accumulate.
    pub kind: Kind,
    /// The operands, and then the compare values of a compare-and-swap. Other operations repeat the operands, as the
    /// kernels always take two inputs.
    pub input: [Source<'a>; 2],
    pub result: Sink<'a>,
}

impl<'a> ContiguousOp<'a> {
    pub fn new(kind: Kind, input: Source<'a>, result: Option<Sink<'a>>) -> Self {
        Self { kind, input: [input; 2], result: result.unwrap_or(Sink::from(&mut [][..])) }
    }

    /// Splits off and returns the first `len` bytes of each buffer that is not empty.
    #[inline(always)]
    pub fn skip(&mut self, len: usize) -> Self {
        let input = self.input.each_mut().map(|input| input.skip(len.min(input.len())));
        Self { kind: self.kind, input, result: self.result.skip(len.min(self.result.len())) }
    }
}

/// Whether the operation reads a buffer at the origin. A get and an accumulate with `MPI_NO_OP` do not.
pub fn has_input(kind: Kind) -> bool {
    !matches!(kind, Kind::Get | Kind::Vector(Action { op: Op::Read, .. }))
}

/// Whether the operation returns data to the origin.
pub fn has_result(kind: Kind) -> bool {
    matches!(kind, Kind::Get | Kind::Vector(Action { fetches: true, .. }))
}

/// The statistics counter for an operation of `kind` that is done by loads and stores.
pub fn mapped_counter(kind: Kind) -> Counter {
    match kind {
        Kind::Put => Counter::MappedPuts,
        Kind::Get => Counter::MappedGets,
        _ => Counter::MappedAtomics,
    }
}

/// An operation whose origin buffers may have gaps. `input` and `result` advance as their bytes are carried, so it can
/// be done in parts.
pub struct Operation {
    /// `Kind::Put`, `Kind::Get`, or `Kind::Vector` for any accumulate.
    pub kind: Kind,
    pub input: Packer,
    pub result: Unpacker,
    /// The compare value of a compare-and-swap. That call has only one element, so the value never advances.
    pub compare: Option<Source<'static>>,
}

impl Operation {
    pub fn put(input: Packer) -> Self {
        Self { kind: Kind::Put, input, result: Unpacker::NONE, compare: None }
    }

    pub fn get(result: Unpacker) -> Self {
        Self { kind: Kind::Get, input: Source::EMPTY.into(), result, compare: None }
    }

    pub fn has_input(&self) -> bool {
        has_input(self.kind)
    }

    pub fn has_result(&self) -> bool {
        has_result(self.kind)
    }

    /// Whether both origin buffers are contiguous, so that they need no packing.
    pub fn is_in_place(&self) -> bool {
        self.input.in_place().is_some() && self.result.is_in_place()
    }

    /// The size in bytes of the units into which the operation may be split: one element for an accumulate, and else 1.
    pub fn element_size(&self) -> usize {
        if let Kind::Vector(action) = self.kind { action.datatype.size() } else { 1 }
    }

    /// Takes the next `len` bytes of the origin buffers, which must be contiguous, as an operation of their own.
    pub fn take_contiguous(&mut self, len: usize) -> ContiguousOp<'static> {
        let input = self
            .has_input()
            .then(|| self.input.take_in_place(len))
            .flatten()
            .unwrap_or(Source::EMPTY);
        let result = self.has_result().then(|| self.result.take_in_place(len)).flatten();
        ContiguousOp {
            input: [input, self.compare.unwrap_or(input)],
            ..ContiguousOp::new(self.kind, input, result)
        }
    }
}

/// An accumulate's element type and operation as Open MPI knows them, for a type that has no kernel in rsamsh.
#[derive(Clone, Copy)]
pub struct OpenMpiOp {
    pub basic: Basic,
    pub operator: Operator,
}

/// The bytes of a target's memory from the lowest that an operation touches to the highest, gaps included.
#[derive(Clone, Copy)]
pub struct Span {
    pub offset: usize,
    pub len: usize,
}

/// The target arguments of a data call: the elements that it names in one rank's window.
#[derive(Clone, Copy)]
pub struct TargetBuffer {
    pub rank: usize,
    pub displacement: isize,
    pub elements: Elements,
}

impl TargetBuffer {
    /// The number of bytes that `operation` moves. It fails with `Error::Truncate` if this buffer or the result buffer
    /// is too short for them.
    pub fn len_of(&self, operation: &Operation) -> Result<usize> {
        let len = if operation.has_input() { operation.input.len() } else { self.elements.len() };
        Error::Truncate.unless(
            len <= self.elements.len()
                && (!operation.has_result() || len <= operation.result.remaining()),
        )?;
        Ok(len)
    }
}
