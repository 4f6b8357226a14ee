//! Stand-ins for the program's buffers and operations.

use std::ops::Range;

use shm::{Sink, Source};

use super::calls::Arithmetic;
use crate::{Block, Combine, Pack, Unpack};

/// Packed bytes in memory that has a gap of `gap` bytes after every `unit`.
#[derive(Clone, Copy)]
pub struct Strided {
    pub start: *mut u8,
    /// The packed bytes that are meant.
    pub from: usize,
    pub to: usize,
    pub unit: usize,
    pub gap: usize,
}

impl Strided {
    /// Moves past the next bytes that lie together, at most `most`, and returns them.
    fn next_run(&mut self, most: usize) -> Sink<'static> {
        assert!(most <= self.packed_len());
        let len = if self.gap == 0 { most } else { most.min(self.unit - self.from % self.unit) };
        let offset = self.from + self.from / self.unit * self.gap;
        self.from += len;
        // SAFETY: the test keeps the memory of every block until all ranks have ended.
        unsafe { Sink::from_raw(self.start.wrapping_add(offset), len) }
    }

    pub fn to_vec(mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.packed_len()];
        self.pack(bytes.as_mut_slice().into());
        bytes
    }
}

impl Pack for Strided {
    fn remaining(&self) -> usize {
        self.packed_len()
    }

    fn in_place(&self) -> Option<Source<'_>> {
        self.source()
    }

    fn take_in_place(&mut self, len: usize) -> Option<Source<'_>> {
        let bytes = self.source()?.slice(0..len);
        self.from += len;
        Some(bytes)
    }

    fn pack(&mut self, mut sink: Sink<'_>) {
        while !sink.is_empty() {
            sink.put(self.next_run(sink.len()).as_source());
        }
    }
}

impl Unpack for Strided {
    fn remaining(&self) -> usize {
        self.packed_len()
    }

    fn unpack(&mut self, mut bytes: Source<'_>) {
        while !bytes.is_empty() {
            let mut run = self.next_run(bytes.len());
            run.put(bytes.skip(run.len()));
        }
    }
}

impl Block for Strided {
    type Packer = Self;
    type Unpacker = Self;

    unsafe fn of_bytes(bytes: Source<'_>) -> Self {
        Self { start: bytes.as_ptr().cast_mut(), from: 0, to: bytes.len(), unit: 1, gap: 0 }
    }

    fn packed_len(self) -> usize {
        self.to - self.from
    }

    fn part(self, range: Range<usize>) -> Self {
        assert!(
            range.start.is_multiple_of(self.unit) && range.end.is_multiple_of(self.unit),
            "an element was cut"
        );
        Self { from: self.from + range.start, to: self.from + range.end, ..self }
    }

    fn packer(self) -> Self {
        self
    }

    fn unpacker(self) -> Self {
        self
    }

    fn source(self) -> Option<Source<'static>> {
        // SAFETY: the test keeps the memory of every block until all ranks have ended.
        self.sink().map(|sink| unsafe { Source::from_raw(sink.as_ptr(), sink.len()) })
    }

    fn sink(mut self) -> Option<Sink<'static>> {
        (self.gap == 0).then(|| self.next_run(self.packed_len()))
    }

    fn copy_from(mut self, data: Self) {
        self.unpack(data.to_vec().as_slice().into());
    }
}

/// An operation on elements of `unit` bytes, each a row of 64-bit words.
#[derive(Clone, Copy)]
pub struct Operation {
    pub arithmetic: Arithmetic,
    pub unit: usize,
    pub is_plain: bool,
}

impl Combine for Operation {
    fn unit(&self) -> usize {
        self.unit
    }

    fn is_commutative(&self) -> bool {
        self.arithmetic != Arithmetic::Composition
    }

    fn is_plain(&self) -> bool {
        self.is_plain
    }

    fn combine(&self, mut cells: Sink<'_>, left: Source<'_>, right: Source<'_>) {
        assert!(cells.len().is_multiple_of(self.unit), "an element was cut");
        assert_eq!([left.len(), right.len()], [cells.len(); 2]);
        let [left, right] = [left, right].map(|bytes| {
            let mut copy = Vec::new();
            bytes.append_to(&mut copy);
            copy
        });
        cells.put(self.arithmetic.apply(left, &right).as_slice().into());
    }
}
