//! The buffer of a transfer, addressed by the offsets that its bytes have when packed.
#![allow(unsafe_code)]

use std::ops::Range;

use opal::collectives::message::Payload;
use opal::datatype::{Elements, Packer, Unpacker};
use shm::{Sink, Source};

use crate::route::{Route, Underway, bytes_at};
use crate::wire::Shape;

/// A range that a method takes must start and end where the buffer [can be cut](Self::can_be_cut_at).
pub struct Buffer {
    pub shape: Shape,
    /// The start of the buffer, and the type of its elements. A contiguous buffer is taken as bytes.
    start: Payload,
    element_len: usize,
    extent: isize,
    /// The memory, if that is not the program's.
    _owned: Vec<u8>,
}

// SAFETY: it points to the program's buffer and datatype, which MPI lets any thread that runs progress use.
unsafe impl Send for Buffer {}

impl Buffer {
    /// # Safety
    /// `part` must be the first of `parts` partitions that are valid for MPI. Their datatype must outlive the result.
    /// The result may be read or written only as the partitioned operation allows, and must outlive its messages.
    pub unsafe fn new(part: Payload, parts: usize) -> Self {
        // SAFETY: the caller keeps the committed datatype alive.
        let elements = |count| unsafe { Elements::new(count, part.datatype.cast()) };
        let shape = Shape { parts, part_len: elements(part.count).len() };
        if let Some((offset, _)) = elements(parts * part.count).contiguous() {
            return Self::of_bytes(part.address.wrapping_byte_offset(offset).cast(), shape, vec![]);
        }
        let (element_len, extent) = (elements(1).len(), elements(1).extent());
        Self { shape, start: part, element_len, extent, _owned: Vec::new() }
    }

    /// A contiguous buffer of rsamsh's own, which must outlive its messages.
    pub fn packed(shape: Shape) -> Self {
        let mut owned = vec![0; shape.len()];
        Self::of_bytes(owned.as_mut_ptr(), shape, owned)
    }

    fn of_bytes(address: *mut u8, shape: Shape, _owned: Vec<u8>) -> Self {
        Self { shape, start: bytes_at(address, 0), element_len: 1, extent: 1, _owned }
    }

    /// Whether a range may start or end at `offset`, which rules out the middle of an element in data with gaps.
    pub fn can_be_cut_at(&self, offset: usize) -> bool {
        offset.is_multiple_of(self.element_len)
    }

    /// The elements that hold `bytes`, including one that the range ends in.
    fn elements(&self, bytes: Range<usize>) -> Payload {
        assert!(bytes.end <= self.shape.len(), "a partition lies outside its buffer");
        // The two divisions would be a tenth of the time for a short partition.
        let (first, count) = match self.element_len {
            0 | 1 => (bytes.start, bytes.len()),
            len => (bytes.start / len, bytes.len().div_ceil(len)),
        };
        let address = self.start.address.wrapping_byte_offset(first as isize * self.extent);
        Payload { address, count, ..self.start }
    }

    fn packer(&self, bytes: Range<usize>) -> Packer {
        let Payload { address, count, datatype } = self.elements(bytes);
        // SAFETY: the elements lie in the buffer, which its maker keeps valid, and no caller keeps the packer.
        unsafe { Packer::new(address, count, datatype.cast()) }
    }

    fn unpacker(&self, bytes: Range<usize>) -> Unpacker {
        let Payload { address, count, datatype } = self.elements(bytes);
        // SAFETY: the elements lie in the buffer, which its maker keeps valid, and no caller keeps the unpacker.
        unsafe { Unpacker::new(address, count, datatype.cast()) }
    }

    /// Appends `bytes` of the buffer to `packed`.
    pub fn pack(&self, bytes: Range<usize>, packed: &mut Vec<u8>) {
        if !bytes.is_empty() {
            let start = packed.len();
            packed.resize(start + bytes.len(), 0);
            self.packer(bytes).pack(Sink::from(&mut packed[start..]));
        }
    }

    /// Stores `packed` at `offset`.
    pub fn unpack(&self, offset: usize, packed: &[u8]) {
        if !packed.is_empty() {
            self.unpacker(offset..offset + packed.len()).unpack(Source::from(packed));
        }
    }

    /// Fills `bytes` from the same range of `other`. The range may end anywhere.
    pub fn copy_from(&self, other: &Self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            self.unpacker(bytes.clone()).unpack_from(&mut other.packer(bytes));
        }
    }

    pub fn send(&self, route: Route, tag: u32, bytes: Range<usize>) -> Underway {
        // SAFETY: the elements lie in the buffer, which its maker keeps valid until the message is complete.
        unsafe { route.send(tag, self.elements(bytes)) }
    }

    pub fn receive(&self, route: Route, tag: u32, bytes: Range<usize>) -> Underway {
        // SAFETY: the elements lie in the buffer, which its maker keeps valid until the message is complete.
        unsafe { route.receive(tag, self.elements(bytes)) }
    }
}
