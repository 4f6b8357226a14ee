//! `Source` and `Sink`: byte ranges that another process may write at any time. A Rust slice must not cover such
//! memory, so these types hold raw pointers, and their bytes are only ever copied in and out, mostly by `copy.rs`.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64};

use policy::Direction;
use zerocopy::FromBytes;

/// A range of bytes that can be read for `'a`. Unlike those of a `&[u8]`, the bytes may change meanwhile.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    start: *const u8,
    len: usize,
    life: PhantomData<&'a [u8]>,
}

/// A range of bytes that can be written for `'a`. Unlike a `&mut [u8]`, it does not promise exclusive access.
pub struct Sink<'a> {
    start: *mut u8,
    len: usize,
    life: PhantomData<&'a mut [u8]>,
}

// SAFETY: a `Source` comes from a `&[u8]`, which is `Send`, or from `from_raw`, whose caller guarantees that any thread
// may read the bytes.
unsafe impl Send for Source<'_> {}
// SAFETY: a `Sink` comes from a `&mut [u8]`, which is `Send`, or from `from_raw`, whose caller guarantees that any
// thread may write the bytes.
unsafe impl Send for Sink<'_> {}

impl<'a> Source<'a> {
    /// A source of length 0, for a message that has no payload.
    pub const EMPTY: Self = Self { start: ptr::dangling(), len: 0, life: PhantomData };

    /// Wraps memory that Rust does not own, such as a program's buffer or a shared mapping.
    ///
    /// # Safety
    /// The `len` bytes at `start` must stay readable, from any thread, for as long as the result is used.
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, life: PhantomData }
    }

    pub fn as_ptr(self) -> *const u8 {
        self.start
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Returns the bytes in `range`, or `None` if `range` does not lie inside the source.
    #[inline(always)]
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len).then(|| Self {
            start: self.start.wrapping_add(range.start),
            len: range.end - range.start,
            ..self
        })
    }

    /// Like [`Self::get`], but panics if `range` does not lie inside the source.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.get(range).expect("a read goes past the end of its buffer")
    }

    /// Splits off and returns the first `len` bytes. Panics if the source is shorter.
    #[inline(always)]
    pub fn skip(&mut self, len: usize) -> Self {
        let front = self.slice(0..len);
        (self.start, self.len) = (self.start.wrapping_add(len), self.len - len);
        front
    }

    /// Copies a `T` from the front and moves past it, or returns `None` if too few bytes remain. The loads are
    /// volatile, so the compiler cannot read a value again after the caller has checked it, when a peer may have
    /// changed it.
    #[inline(always)]
    pub fn take<T: FromBytes>(&mut self) -> Option<T> {
        #[repr(C, packed)]
        struct Unaligned(MaybeUninit<u64>);
        let (from, mut value) = (self.start, MaybeUninit::<T>::uninit());
        *self = self.get(size_of::<T>()..self.len)?;
        let (to, words) =
            (value.as_mut_ptr().cast::<u8>(), size_of::<T>() / size_of::<Unaligned>());
        // SAFETY: `get` above showed that `size_of::<T>()` bytes are readable at `from`. The two loops fill all of
        // `value`, and `FromBytes` makes any bit pattern a valid `T`.
        unsafe {
            for at in 0..words {
                to.cast::<Unaligned>()
                    .add(at)
                    .write(from.cast::<Unaligned>().add(at).read_volatile());
            }
            for at in words * size_of::<Unaligned>()..size_of::<T>() {
                to.add(at).write(from.add(at).read_volatile());
            }
            Some(value.assume_init())
        }
    }
}

impl<'a> From<&'a [u8]> for Source<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), life: PhantomData }
    }
}

impl<'a> Sink<'a> {
    /// Wraps writable memory that Rust does not own, such as a program's buffer or a shared mapping.
    ///
    /// # Safety
    /// The `len` bytes at `start` must stay readable and writable, from any thread, for as long as the result is used.
    /// No Rust reference may cover them meanwhile, except one to an atomic.
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start, len, life: PhantomData }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the bytes in `range`, or `None` if `range` does not lie inside the sink.
    #[inline(always)]
    pub fn get(&mut self, range: Range<usize>) -> Option<Sink<'_>> {
        let part = self.as_source().get(range)?;
        Some(Sink { start: part.start.cast_mut(), len: part.len, life: PhantomData })
    }

    /// Like [`Self::get`], but panics if `range` does not lie inside the sink.
    #[inline(always)]
    pub fn slice(&mut self, range: Range<usize>) -> Sink<'_> {
        self.get(range).expect("a write goes past the end of its buffer")
    }

    /// Returns a read-only view of the sink's bytes.
    pub fn as_source(&self) -> Source<'_> {
        Source { start: self.start, len: self.len, life: PhantomData }
    }

    /// Returns the sink's bytes both as a `Sink` and as a `Source`, for a reduction kernel that works in place.
    pub fn with_source(&mut self) -> (Sink<'_>, Source<'_>) {
        let (start, len) = (self.start, self.len);
        (Sink { start, len, life: PhantomData }, Source { start, len, life: PhantomData })
    }

    /// Splits off and returns the first `len` bytes. Panics if the sink is shorter.
    #[inline(always)]
    pub fn skip(&mut self, len: usize) -> Self {
        assert!(len <= self.len, "a write goes past the end of its buffer");
        let front = Self { start: self.start, len, life: PhantomData };
        (self.start, self.len) = (self.start.wrapping_add(len), self.len - len);
        front
    }

    /// Returns the sink as an `AtomicU32`, or `None` unless it is exactly 4 bytes long and aligned.
    #[inline]
    pub fn as_atomic_u32(&mut self) -> Option<&AtomicU32> {
        // SAFETY: `exactly` checked the size and alignment, and the sink's bytes stay valid while `self` is borrowed.
        self.exactly::<AtomicU32>().map(|word| unsafe { &*word })
    }

    /// Returns the sink as an `AtomicU64`, or `None` unless it is exactly 8 bytes long and aligned.
    #[inline]
    pub fn as_atomic_u64(&mut self) -> Option<&AtomicU64> {
        // SAFETY: `exactly` checked the size and alignment, and the sink's bytes stay valid while `self` is borrowed.
        self.exactly::<AtomicU64>().map(|word| unsafe { &*word })
    }

    fn exactly<T>(&self) -> Option<*mut T> {
        Some(self.start.cast::<T>()).filter(|at| self.len == size_of::<T>() && at.is_aligned())
    }
}

impl<'a> From<&'a mut [u8]> for Sink<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), life: PhantomData }
    }
}

/// The local buffer of a transfer, which a DMA engine or a peer may access directly until the transfer ends.
pub enum Exposed {
    /// The transfer reads these bytes and delivers them to the peer.
    Outgoing(Source<'static>),
    /// The transfer fills these bytes with the peer's data.
    Incoming(Sink<'static>),
}

impl Exposed {
    /// The direction of the copy if this process makes it: a write to the peer for outgoing bytes, else a read.
    pub fn direction(&self) -> Direction {
        if matches!(self, Self::Outgoing(_)) { Direction::Write } else { Direction::Read }
    }

    pub(crate) fn as_source(&self) -> Source<'_> {
        match self {
            Self::Outgoing(source) => *source,
            Self::Incoming(sink) => sink.as_source(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_past_the_end_yields_nothing() {
        let mut source = Source::from(&[1, 0, 0, 0, 2, 0][..]);
        assert_eq!(source.take::<[u8; 4]>(), Some([1, 0, 0, 0]));
        assert_eq!(source.take::<u32>(), None);
        assert!(source.get(1..3).is_none());
    }
}
