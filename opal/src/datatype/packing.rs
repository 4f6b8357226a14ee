//! Packs a send buffer and unpacks into a receive buffer, in pieces that may end at any byte.

use std::ffi::c_void;

use opal_sys::opal_datatype_t;
use policy::tuning;
use shm::{Access, Scattered, Sink, Source};

use super::elements::{Elements, Runs};
use super::walk::{self, Walk};

/// What is left of a buffer.
struct Cursor {
    /// Where it lies, or if it takes a walk, where the lowest byte of the whole buffer does.
    next: *mut u8,
    len: usize,
    walk: Option<Box<Walk>>,
}

// SAFETY: MPI lets any thread move a message on.
unsafe impl Send for Cursor {}

impl Cursor {
    /// # Safety
    /// `datatype` must be committed, and live for as long as this is used.
    #[inline(always)]
    unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller's promise.
        let elements = unsafe { Elements::new(count, datatype) };
        let (lowest, walk) = elements.walk();
        Self { next: buffer.cast::<u8>().wrapping_offset(lowest), len: elements.len(), walk }
    }

    /// Moves past `len` bytes, and returns what `next` was.
    #[inline(always)]
    fn skip(&mut self, len: usize) -> *mut u8 {
        self.len = self.len.checked_sub(len).expect("the bytes are there");
        let next = self.next.wrapping_add(if self.walk.is_none() { len } else { 0 });
        std::mem::replace(&mut self.next, next)
    }
}

/// Data to send.
pub struct Packer(Cursor);

impl Packer {
    /// # Safety
    /// The three must be as MPI demands of a send, for as long as this or anything from it is used.
    #[inline(always)]
    pub unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller's promise.
        let cursor = unsafe { Cursor::new(buffer, count, datatype) };
        if cursor.walk.is_none() {
            Access::Load.check(cursor.next, cursor.len);
        }
        Self(cursor)
    }

    /// How many bytes are left.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Those bytes, if they lie in one piece.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'static>> {
        // SAFETY: the promise to `new`.
        self.0.walk.is_none().then(|| unsafe { Source::from_raw(self.0.next, self.0.len) })
    }

    /// Moves past the next `len` bytes, if they lie in one piece, and returns them.
    #[inline(always)]
    pub fn take_in_place(&mut self, len: usize) -> Option<Source<'static>> {
        // SAFETY: the promise to `new`.
        self.0.walk.is_none().then(|| unsafe { Source::from_raw(self.0.skip(len), len) })
    }

    /// Fills `sink` with the next bytes.
    #[inline]
    pub fn pack(&mut self, mut sink: Sink<'_>) {
        let next = self.0.skip(sink.len());
        // SAFETY: the promise to `new`, and that many bytes were left.
        unsafe {
            match &mut self.0.walk {
                None => sink.put(Source::from_raw(next, sink.len())),
                Some(walk) => walk.copy::<true>(next, sink.as_ptr(), sink.len()),
            }
        }
    }
}

impl From<Source<'static>> for Packer {
    #[inline(always)]
    fn from(bytes: Source<'static>) -> Self {
        Self(Cursor { next: bytes.as_ptr().cast_mut(), len: bytes.len(), walk: None })
    }
}

/// Room for data that is received.
pub struct Unpacker(Cursor);

impl Unpacker {
    /// One with no room.
    pub const NONE: Self = Self(Cursor { next: std::ptr::dangling_mut(), len: 0, walk: None });

    /// # Safety
    /// The three must be as MPI demands of a receive, for as long as this or anything from it is used.
    #[inline(always)]
    pub unsafe fn new(buffer: *mut c_void, count: usize, datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Cursor::new(buffer, count, datatype) })
    }

    /// How many more bytes it takes.
    #[inline(always)]
    pub fn remaining(&self) -> usize {
        self.0.len
    }

    /// Moves past the place of the next `len` bytes, if that is in one piece, and returns it.
    #[inline(always)]
    pub fn take_in_place(&mut self, len: usize) -> Option<Sink<'static>> {
        self.0.walk.is_none().then(|| {
            Access::Store.check(self.0.next, len);
            // SAFETY: the promise to `new`.
            unsafe { Sink::from_raw(self.0.skip(len), len) }
        })
    }

    /// Whether its room is in one piece.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.0.walk.is_none()
    }

    /// Moves past the places of the next `len` bytes, and returns them.
    pub fn take(&mut self, len: usize) -> Scattered {
        let (base, mut runs) = (self.0.skip(len), Runs { passed: 0, walk: self.0.walk.take() });
        let layout = runs.take(len, |run| walk::check(Access::Store, base, run));
        self.0.walk = runs.walk;
        // SAFETY: the promise to `new`.
        unsafe { Scattered::new(base, layout) }
    }

    /// Stores as many of `bytes` as there is room for.
    #[inline(always)]
    pub fn unpack(&mut self, bytes: Source<'_>) {
        let len = bytes.len().min(self.remaining());
        let next = self.0.skip(len);
        // SAFETY: the promise to `new`, and there was room for that many.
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

    /// Stores as much of `data` as there is room for.
    pub fn unpack_from(&mut self, data: &mut Packer) {
        let len = data.len().min(self.remaining());
        if let Some(bytes) = data.take_in_place(len) {
            self.unpack(bytes);
        } else if let Some(sink) = self.take_in_place(len) {
            data.pack(sink);
        } else {
            let mut piece = [0; tuning::DATATYPE_STAGE];
            for done in (0..len).step_by(tuning::DATATYPE_STAGE) {
                let piece = &mut piece[..tuning::DATATYPE_STAGE.min(len - done)];
                data.pack(Sink::from(&mut *piece));
                self.unpack(Source::from(&*piece));
            }
        }
    }
}

impl From<Sink<'static>> for Unpacker {
    fn from(sink: Sink<'static>) -> Self {
        Self(Cursor { next: sink.as_ptr(), len: sink.len(), walk: None })
    }
}
