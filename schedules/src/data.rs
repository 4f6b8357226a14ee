//! What a schedule needs to know about the program's buffers and operations. Only packed bytes cross between ranks, so
//! a sender and its receiver may lay their data out differently.
#![allow(unsafe_code)]

use std::ops::Range;

use shm::{Sink, Source};

/// Reads a buffer as a sequence of packed bytes, in pieces that may end at any byte.
pub trait Pack {
    fn remaining(&self) -> usize;

    /// The remaining bytes where they lie, if they are contiguous.
    fn in_place(&self) -> Option<Source<'_>>;

    /// Like [`Self::in_place`] for the next `len` bytes, past which it then moves.
    fn take_in_place(&mut self, len: usize) -> Option<Source<'_>>;

    /// Fills `sink` with the next bytes.
    fn pack(&mut self, sink: Sink<'_>);
}

/// Writes a sequence of packed bytes into a buffer.
pub trait Unpack {
    fn remaining(&self) -> usize;

    /// Stores `bytes`, and drops those that do not fit.
    fn unpack(&mut self, bytes: Source<'_>);
}

/// A number of elements in the program's memory, which stay valid until the collective has ended.
pub trait Block: Copy {
    type Packer: Pack;
    type Unpacker: Unpack;

    /// # Safety
    /// `bytes` must stay valid while the block is used, and must be writable if the block is written to.
    unsafe fn of_bytes(bytes: Source<'_>) -> Self;

    /// How many bytes the elements take when packed.
    fn packed_len(self) -> usize;

    /// The elements whose packed bytes are `range`, which must not cut an element.
    fn part(self, range: Range<usize>) -> Self;

    fn packer(self) -> Self::Packer;

    fn unpacker(self) -> Self::Unpacker;

    /// The bytes to read, if they are contiguous and in packed order.
    fn source(self) -> Option<Source<'static>>;

    /// The bytes to write, if they are contiguous and in packed order.
    fn sink(self) -> Option<Sink<'static>>;

    /// Stores as much of `data` as fits.
    fn copy_from(self, data: Self);
}

/// The operation of a reduction, on packed elements.
pub trait Combine: Copy {
    /// The packed length of one element. Data is cut only between elements.
    fn unit(&self) -> usize;

    fn is_commutative(&self) -> bool;

    /// Whether the elements are numbers of a predefined type, which all ranks lay out alike.
    fn is_plain(&self) -> bool;

    /// Stores `left op right` in `cells`. All three have one length, and either input may be `cells` itself.
    fn combine(&self, cells: Sink<'_>, left: Source<'_>, right: Source<'_>);
}

impl Pack for Source<'_> {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn in_place(&self) -> Option<Source<'_>> {
        Some(*self)
    }

    fn take_in_place(&mut self, len: usize) -> Option<Source<'_>> {
        Some(self.skip(len))
    }

    fn pack(&mut self, mut sink: Sink<'_>) {
        sink.put(self.skip(sink.len()));
    }
}

impl Unpack for Sink<'_> {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn unpack(&mut self, bytes: Source<'_>) {
        self.put(bytes.slice(0..bytes.len().min(self.len())));
    }
}
