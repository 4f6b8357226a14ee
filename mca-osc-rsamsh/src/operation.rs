//! A data call, as far as it concerns the origin's buffers.

use config::Counter;
use engine::{Action, Kind, Op};
use opal::datatype::{Packer, Unpacker};
use shm::Source;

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

    #[inline(always)]
    pub fn has_input(&self) -> bool {
        !matches!(self.kind, Kind::Get | Kind::Vector(Action { op: Op::Read, .. }))
    }

    #[inline(always)]
    pub fn has_result(&self) -> bool {
        matches!(self.kind, Kind::Get | Kind::Vector(Action { fetches: true, .. }))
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

    /// What counts it if it is done by loads and stores.
    #[inline(always)]
    pub fn mapped_counter(&self) -> Counter {
        match self.kind {
            Kind::Put => Counter::MappedPuts,
            Kind::Get => Counter::MappedGets,
            _ => Counter::MappedAtomics,
        }
    }
}
