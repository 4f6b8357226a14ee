//! The send and receive buffers that the program passes to a collective.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;

use opal::collectives::message::Payload;
use opal::datatype::{self, Elements};
use opal::retained::Retained;
use opal_sys::{ompi_datatype_t as Datatype, rsamsh_byte};
use schedules::{Block, Pack, Unpack};
use shm::{Access, Sink, Source};

/// Open MPI's value of `MPI_IN_PLACE`.
pub const IN_PLACE: *const c_void = std::ptr::without_provenance(1);

/// The address, count and datatype of a buffer, as an MPI call names them. The methods are safe because [`Self::new`]
/// demands a valid buffer.
#[derive(Clone, Copy)]
pub struct Buffer(Payload);

// SAFETY: a buffer points only to the program's data and datatype, which MPI lets any thread that runs progress use.
unsafe impl Send for Buffer {}

impl Buffer {
    /// # Safety
    /// While the result is used, `datatype` must be committed and alive, and `address` must be valid for every block
    /// that is packed or unpacked. An argument that is `MPI_IN_PLACE`, or that MPI ignores on this rank, may be wrapped
    /// but must not be accessed.
    #[inline(always)]
    pub unsafe fn new(address: *const c_void, count: usize, datatype: *mut Datatype) -> Self {
        Self(Payload { address: address.cast_mut(), count, datatype })
    }

    pub fn payload(self) -> Payload {
        self.0
    }

    pub fn unless_in_place(self) -> Option<Self> {
        (self.0.address.cast_const() != IN_PLACE).then_some(self)
    }

    #[inline(always)]
    fn elements(self) -> Elements {
        // SAFETY: the caller of `new` keeps `datatype` committed and alive while this buffer is used.
        unsafe { Elements::new(self.0.count, self.0.datatype.cast()) }
    }

    /// The `count` elements that start `index` extents into this buffer.
    #[inline(always)]
    pub fn block(self, index: isize, count: usize) -> Self {
        let address = self.0.address.wrapping_byte_offset(index * self.elements().extent());
        Self(Payload { address, count, ..self.0 })
    }

    pub fn retain(self, retained: &mut Retained) {
        // SAFETY: the caller of `new` keeps `datatype` alive while this buffer is used.
        unsafe { retained.add_datatype(self.0.datatype) };
    }
}

impl Block for Buffer {
    type Packer = Packer;
    type Unpacker = Unpacker;

    unsafe fn of_bytes(bytes: Source<'_>) -> Self {
        // SAFETY: the caller keeps the bytes valid, and `MPI_BYTE` is never freed.
        unsafe { Self::new(bytes.as_ptr().cast(), bytes.len(), rsamsh_byte()) }
    }

    #[inline(always)]
    fn packed_len(self) -> usize {
        self.elements().len()
    }

    #[inline(always)]
    fn part(self, range: Range<usize>) -> Self {
        let size = self.block(0, 1).packed_len();
        self.block((range.start / size) as isize, range.len() / size)
    }

    #[inline(always)]
    fn packer(self) -> Packer {
        let Payload { address, count, datatype } = self.0;
        // SAFETY: the caller of `new` keeps these elements readable, and their datatype alive, during the collective.
        Packer(unsafe { datatype::Packer::new(address, count, datatype.cast()) })
    }

    #[inline(always)]
    fn unpacker(self) -> Unpacker {
        let Payload { address, count, datatype } = self.0;
        // SAFETY: the caller of `new` keeps these elements writable, and their datatype alive, during the collective.
        Unpacker(unsafe { datatype::Unpacker::new(address, count, datatype.cast()) })
    }

    #[inline(always)]
    fn source(self) -> Option<Source<'static>> {
        let (start, len) = self.elements().contiguous()?;
        let start = self.0.address.cast::<u8>().wrapping_offset(start);
        Access::Load.check(start, len);
        // SAFETY: these are the elements' bytes, which the caller of `new` keeps readable during the collective.
        Some(unsafe { Source::from_raw(start, len) })
    }

    #[inline(always)]
    fn sink(self) -> Option<Sink<'static>> {
        let (start, len) = self.elements().contiguous()?;
        let start = self.0.address.cast::<u8>().wrapping_offset(start);
        Access::Store.check(start, len);
        // SAFETY: these are the elements' bytes, which the caller of `new` keeps writable during the collective.
        Some(unsafe { Sink::from_raw(start, len) })
    }

    #[inline(always)]
    fn copy_from(self, data: Self) {
        self.unpacker().0.unpack_from(&mut data.packer().0);
    }
}

pub struct Packer(datatype::Packer);

impl Pack for Packer {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn in_place(&self) -> Option<Source<'_>> {
        self.0.in_place()
    }

    fn take_in_place(&mut self, len: usize) -> Option<Source<'_>> {
        self.0.take_in_place(len)
    }

    #[inline(always)]
    fn pack(&mut self, sink: Sink<'_>) {
        self.0.pack(sink);
    }
}

pub struct Unpacker(datatype::Unpacker);

impl Unpack for Unpacker {
    fn remaining(&self) -> usize {
        self.0.remaining()
    }

    #[inline(always)]
    fn unpack(&mut self, bytes: Source<'_>) {
        self.0.unpack(bytes);
    }
}
