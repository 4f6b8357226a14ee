//! Packs a send buffer and unpacks into a receive buffer, in pieces that may end at any byte.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use opal_sys::opal_datatype_t;
use policy::tuning;
use shm::{Access, Scattered, Sink, Source};

use super::elements::{Elements, Runs};
use super::walk::{self, Walk};

/// The part of a buffer that has yet to be packed or unpacked.
struct Cursor {
    /// Without a walk, the address of the next byte. With a walk, the fixed address of the buffer's lowest byte, from
    /// which the walk's offsets count.
    next: *mut u8,
    /// How many packed bytes remain.
    len: usize,
    walk: Option<Box<Walk>>,
}

// SAFETY: the cursor points only to the program's buffer and datatype, which MPI lets any thread that runs progress
// use.
unsafe impl Send for Cursor {}

impl Cursor {
    /// # Safety
    /// `datatype` must be committed, and stay alive while the cursor is used.
    #[inline(always)]
    unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller keeps the committed datatype alive for as long as the cursor, which owns the walk.
        let elements = unsafe { Elements::new(count, datatype) };
        let (lowest, walk) = elements.walk();
        Self { next: buffer.cast::<u8>().wrapping_offset(lowest), len: elements.len(), walk }
    }

    /// Returns a cursor over the next `len` bytes of `runs` in `buffer`, which starts at their lowest byte. Panics if
    /// they do not fit. The caller must drop the cursor before the borrow of `buffer` ends.
    #[inline(always)]
    fn within(buffer: Source<'_>, mut runs: Runs, len: usize) -> Self {
        let bytes = match &runs.walk {
            Some(walk) => {
                walk.assert_fits(buffer.len(), len);
                buffer
            }
            None => {
                let start = runs.next(len).start;
                buffer.slice(start..start + len)
            }
        };
        Self { next: bytes.as_ptr().cast_mut(), len, walk: runs.walk }
    }

    /// Counts `len` bytes as done, and returns the value that `next` had. The caller advances the walk, if there is
    /// one.
    #[inline(always)]
    fn skip(&mut self, len: usize) -> *mut u8 {
        self.len = self.len.checked_sub(len).expect("tried to copy past the end of an MPI buffer");
        let next = self.next.wrapping_add(if self.walk.is_none() { len } else { 0 });
        std::mem::replace(&mut self.next, next)
    }
}

/// Reads a send buffer as a sequence of packed bytes.
pub struct Packer(Cursor);

impl Packer {
    /// # Safety
    /// `buffer` must hold `count` readable elements of the committed `datatype`. Both must stay valid while the packer,
    /// or any `Source` from it, is used.
    #[inline(always)]
    pub unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller keeps the committed datatype alive while the packer is used.
        let cursor = unsafe { Cursor::new(buffer, count, datatype) };
        if cursor.walk.is_none() {
            Access::Load.check(cursor.next, cursor.len);
        }
        Self(cursor)
    }

    /// Returns how many bytes remain to be packed.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Returns the remaining bytes where they lie, if they are contiguous. The packer does not advance.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'static>> {
        // SAFETY: without a walk the `len` remaining bytes start at `next`, and the packer's maker keeps them readable.
        self.0.walk.is_none().then(|| unsafe { Source::from_raw(self.0.next, self.0.len) })
    }

    /// Returns the next `len` bytes where they lie and advances past them, if the buffer is contiguous.
    #[inline(always)]
    pub fn take_in_place(&mut self, len: usize) -> Option<Source<'static>> {
        // SAFETY: `skip` panics unless `len` bytes remain, and the packer's maker keeps them readable.
        self.0.walk.is_none().then(|| unsafe { Source::from_raw(self.0.skip(len), len) })
    }

    /// Fills all of `sink` with the next bytes. Panics if fewer remain.
    #[inline]
    pub fn pack(&mut self, mut sink: Sink<'_>) {
        let next = self.0.skip(sink.len());
        // SAFETY: `skip` has checked that `sink.len()` bytes remained, and the packer's maker keeps them readable.
        unsafe {
            match &mut self.0.walk {
                None => sink.put(Source::from_raw(next, sink.len())),
                Some(walk) => walk.copy::<true>(next, sink.as_ptr(), sink.len()),
            }
        }
    }

    /// Copies the next `len` bytes to the places that `runs` names in `buffer`. Panics if they do not fit.
    #[inline]
    pub fn pack_into(&mut self, buffer: Sink<'_>, runs: Runs, len: usize) {
        Unpacker(Cursor::within(buffer.as_source(), runs, len)).unpack_from(self);
    }
}

impl From<Source<'static>> for Packer {
    fn from(bytes: Source<'static>) -> Self {
        Self(Cursor { next: bytes.as_ptr().cast_mut(), len: bytes.len(), walk: None })
    }
}

/// Writes a sequence of packed bytes into a receive buffer.
pub struct Unpacker(Cursor);

impl Unpacker {
    /// An unpacker for an empty buffer, which drops all that it is given.
    pub const NONE: Self = Self(Cursor { next: std::ptr::dangling_mut(), len: 0, walk: None });

    /// # Safety
    /// `buffer` must have space for `count` elements of the committed `datatype`. Both must stay valid, and the program
    /// must leave the buffer alone, while the unpacker or anything taken from it is used.
    #[inline(always)]
    pub unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller keeps the committed datatype alive while the unpacker is used.
        Self(unsafe { Cursor::new(buffer, count, datatype) })
    }

    /// Returns how many more bytes fit in the buffer.
    pub fn remaining(&self) -> usize {
        self.0.len
    }

    /// Returns the destination of the next `len` bytes and advances past it, if the buffer is contiguous.
    #[inline(always)]
    pub fn take_in_place(&mut self, len: usize) -> Option<Sink<'static>> {
        self.0.walk.is_none().then(|| {
            Access::Store.check(self.0.next, len);
            // SAFETY: `skip` panics unless `len` bytes remain, and the unpacker's maker keeps them writable.
            unsafe { Sink::from_raw(self.0.skip(len), len) }
        })
    }

    /// Whether the buffer is contiguous.
    pub fn is_in_place(&self) -> bool {
        self.0.walk.is_none()
    }

    /// Returns the destination of the next `len` bytes, gaps or not, and advances past it, so that the caller can fill
    /// it later.
    pub fn take(&mut self, len: usize) -> Scattered {
        let (base, mut runs) = (self.0.skip(len), Runs::from(self.0.walk.take()));
        let layout = runs.take(len, |run| walk::check(Access::Store, base, run));
        self.0.walk = runs.walk;
        // SAFETY: `skip` has checked that `len` bytes remained, so `layout` names only bytes of the buffer, which the
        // unpacker's maker keeps writable.
        unsafe { Scattered::new(base, layout) }
    }

    /// Stores `bytes`, and drops those that do not fit. Reporting `MPI_ERR_TRUNCATE` is up to the caller.
    #[inline(always)]
    pub fn unpack(&mut self, bytes: Source<'_>) {
        let len = bytes.len().min(self.remaining());
        let next = self.0.skip(len);
        // SAFETY: `len` exceeds neither `bytes` nor the rest of the buffer, which the unpacker's maker keeps writable.
        unsafe {
            match &mut self.0.walk {
                None => {
                    Access::Store.check(next, len);
                    Sink::from_raw(next, len).put(bytes.slice(0..len))
                }
                Some(walk) => walk.copy::<false>(next, bytes.as_ptr().cast_mut(), len),
            }
        }
    }

    /// Copies as much of `data` as fits.
    pub fn unpack_from(&mut self, data: &mut Packer) {
        let len = data.len().min(self.remaining());
        if let Some(bytes) = data.take_in_place(len) {
            self.unpack(bytes);
        } else if let Some(sink) = self.take_in_place(len) {
            data.pack(sink);
        } else {
            self.unpack_between_gaps(data, len);
        }
    }

    /// Stores the `len` bytes that `runs` names in `buffer`. Panics if they do not lie inside it.
    #[inline]
    pub fn unpack_out_of(&mut self, buffer: Source<'_>, runs: Runs, len: usize) {
        self.unpack_from(&mut Packer(Cursor::within(buffer, runs, len)));
    }

    /// Copies `len` bytes of `data` where both sides have gaps. Long blocks of this side are filled one by one, and the
    /// bytes of short ones pass through a buffer on the stack.
    #[inline(never)]
    fn unpack_between_gaps(&mut self, data: &mut Packer, len: usize) {
        let mut stage = MaybeUninit::<[u8; tuning::DATATYPE_STAGE]>::uninit();
        let (base, end) = (self.0.next, self.remaining() - len);
        while let left @ 1.. = self.remaining() - end
            && let Some(walk) = &mut self.0.walk
        {
            if walk.is_at_long_block() {
                let run = walk.next(left);
                self.0.skip(run.len());
                walk::check(Access::Store, base, run);
                for block in (0..run.count).map(|index| base.wrapping_add(run.block(index))) {
                    // SAFETY: the walk names only bytes of the buffer, which the unpacker's maker keeps writable.
                    data.pack(unsafe { Sink::from_raw(block, run.size) });
                }
            } else {
                let len = left.min(tuning::DATATYPE_STAGE);
                // SAFETY: `stage` has `len` bytes and outlives `piece`, which `pack` fills before it is read.
                let mut piece = unsafe { Sink::from_raw(stage.as_mut_ptr().cast(), len) };
                data.pack(piece.slice(0..len));
                self.unpack(piece.as_source());
            }
        }
    }
}

impl From<Sink<'static>> for Unpacker {
    fn from(sink: Sink<'static>) -> Self {
        Self(Cursor { next: sink.as_ptr(), len: sink.len(), walk: None })
    }
}
