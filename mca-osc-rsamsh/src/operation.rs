//! A data call, as far as it concerns the origin's buffers.

use config::Counter;
use engine::Kind;
use kernels::{Action, Op};
use opal::datatype::{Packer, Unpacker};
use shm::{Sink, Source};

/// Some of an operation, whose buffers are each in one piece. Those that it has no use for are empty.
pub struct Piece<'a> {
    /// A put, a get or a vector.
    pub kind: Kind,
    /// The operands, and the compare values or else the operands again.
    pub input: [Source<'a>; 2],
    pub result: Sink<'a>,
}

impl<'a> Piece<'a> {
    #[inline(always)]
    pub fn new(kind: Kind, input: Source<'a>, result: Option<Sink<'a>>) -> Self {
        Self { kind, input: [input; 2], result: result.unwrap_or(Sink::from(&mut [][..])) }
    }
}

#[inline(always)]
pub fn has_input(kind: Kind) -> bool {
    !matches!(kind, Kind::Get | Kind::Vector(Action { op: Op::Read, .. }))
}

#[inline(always)]
pub fn has_result(kind: Kind) -> bool {
    matches!(kind, Kind::Get | Kind::Vector(Action { fetches: true, .. }))
}

/// What counts an operation that is done by loads and stores.
#[inline(always)]
pub fn mapped_counter(kind: Kind) -> Counter {
    match kind {
        Kind::Put => Counter::MappedPuts,
        Kind::Get => Counter::MappedGets,
        _ => Counter::MappedAtomics,
    }
}

/// Its buffers move on as its bytes are carried.
pub struct Operation {
    /// A put, a get or a vector.
    pub kind: Kind,
    pub input: Packer,
    pub result: Unpacker,
    /// For a compare-and-swap, which has one element.
    pub compare: Option<Source<'static>>,
}

impl Operation {
    #[inline(always)]
    pub fn put(input: Packer) -> Self {
        Self { kind: Kind::Put, input, result: Unpacker::NONE, compare: None }
    }

    #[inline(always)]
    pub fn get(result: Unpacker) -> Self {
        Self { kind: Kind::Get, input: Source::EMPTY.into(), result, compare: None }
    }

    pub fn has_input(&self) -> bool {
        has_input(self.kind)
    }

    pub fn has_result(&self) -> bool {
        has_result(self.kind)
    }

    /// Whether each of its buffers is in one piece.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.input.in_place().is_some() && self.result.is_in_place()
    }

    /// The bytes that must not be parted.
    #[inline(always)]
    pub fn element_size(&self) -> usize {
        if let Kind::Vector(action) = self.kind { action.datatype.size() } else { 1 }
    }

    /// Moves past the next `len` bytes, which must be in place.
    pub fn take_piece(&mut self, len: usize) -> Piece<'static> {
        let input = self
            .has_input()
            .then(|| self.input.take_in_place(len))
            .flatten()
            .unwrap_or(Source::EMPTY);
        let result = self.has_result().then(|| self.result.take_in_place(len)).flatten();
        Piece {
            input: [input, self.compare.unwrap_or(input)],
            ..Piece::new(self.kind, input, result)
        }
    }
}
