//! Bytes that someone else may write at any time. They are copied in and out, never borrowed.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64};

use policy::Direction;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Bytes that can be read for `'a`.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    start: *const u8,
    len: usize,
    life: PhantomData<&'a [u8]>,
}

/// Bytes that can be written for `'a`.
pub struct Sink<'a> {
    start: *mut u8,
    len: usize,
    life: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for a `&[u8]`, or for memory whose maker vouched for it in any thread.
unsafe impl Send for Source<'_> {}
// SAFETY: it stands for a `&mut [u8]`, or for memory whose maker vouched for it in any thread.
unsafe impl Send for Sink<'_> {}

impl<'a> Source<'a> {
    /// No bytes.
    pub const EMPTY: Self = Self { start: ptr::dangling(), len: 0, life: PhantomData };

    /// # Safety
    /// The `len` bytes at `start` must stay readable, from any thread, for as long as this is used.
    #[inline(always)]
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, life: PhantomData }
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *const u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The bytes in `range`, if it lies inside.
    #[inline(always)]
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len).then(|| Self {
            start: self.start.wrapping_add(range.start),
            len: range.end - range.start,
            ..self
        })
    }

    /// Like [`Self::get`], for a range that is known to lie inside.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.get(range).expect("the range lies inside the source")
    }

    /// Moves past the first `len` bytes, which must exist, and returns them.
    #[inline(always)]
    pub fn skip(&mut self, len: usize) -> Self {
        let front = self.slice(0..len);
        (self.start, self.len) = (self.start.wrapping_add(len), self.len - len);
        front
    }

    /// Copies a `T` from the front and moves past it. The loads are volatile, so a value that has been
    /// checked is never fetched again.
    #[inline(always)]
    pub fn take<T: FromBytes>(&mut self) -> Option<T> {
        #[repr(C, packed)]
        struct Unaligned(MaybeUninit<u64>);
        let (from, mut value) = (self.start, MaybeUninit::<T>::uninit());
        *self = self.get(size_of::<T>()..self.len)?;
        let (to, words) =
            (value.as_mut_ptr().cast::<u8>(), size_of::<T>() / size_of::<Unaligned>());
        // SAFETY: `get` showed that a whole `T` is readable, the loops fill all of one, and any bytes are valid.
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

    /// Copies the bytes to the end of `vec`.
    pub fn append_to(self, vec: &mut Vec<u8>) {
        vec.reserve(self.len);
        // SAFETY: there is room for the bytes, and the copy initialises them.
        unsafe {
            copy(self.start, vec.as_mut_ptr().add(vec.len()), self.len);
            vec.set_len(vec.len() + self.len);
        }
    }
}

impl<'a> From<&'a [u8]> for Source<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), life: PhantomData }
    }
}

impl<'a> Sink<'a> {
    /// # Safety
    /// The `len` bytes at `start` must stay readable and writable, from any thread, for as long as
    /// this is used, and no Rust reference may cover them meanwhile, atomics aside.
    #[inline(always)]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start, len, life: PhantomData }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes in `range`, if it lies inside.
    #[inline(always)]
    pub fn get(&mut self, range: Range<usize>) -> Option<Sink<'_>> {
        let part = self.as_source().get(range)?;
        Some(Sink { start: part.start.cast_mut(), len: part.len, life: PhantomData })
    }

    /// Like [`Self::get`], for a range that is known to lie inside.
    #[inline(always)]
    pub fn slice(&mut self, range: Range<usize>) -> Sink<'_> {
        self.get(range).expect("the range lies inside the sink")
    }

    /// The same bytes, to be read.
    #[inline(always)]
    pub fn as_source(&self) -> Source<'_> {
        Source { start: self.start, len: self.len, life: PhantomData }
    }

    /// Its bytes both to write and to read, for a kernel that works in place.
    #[inline(always)]
    pub fn with_source(&mut self) -> (Sink<'_>, Source<'_>) {
        let (start, len) = (self.start, self.len);
        (Sink { start, len, life: PhantomData }, Source { start, len, life: PhantomData })
    }

    /// Copies `source`, which must fit, to the front and moves past it.
    #[inline(always)]
    pub fn put(&mut self, source: Source<'_>) {
        let front = self.skip(source.len);
        // SAFETY: both sides are valid for `source.len` bytes.
        unsafe { copy(source.start, front.start, source.len) };
    }

    /// Moves past the first `len` bytes, which must exist, and returns them.
    #[inline(always)]
    pub fn skip(&mut self, len: usize) -> Self {
        assert!(len <= self.len, "the bytes fit the sink");
        let front = Self { start: self.start, len, life: PhantomData };
        (self.start, self.len) = (self.start.wrapping_add(len), self.len - len);
        front
    }

    /// Like [`Self::put`], for the bytes of a value.
    #[inline(always)]
    pub fn put_value<T: IntoBytes + Immutable>(&mut self, value: &T) {
        self.put(value.as_bytes().into());
    }

    /// The bytes as an atomic, if they are four and aligned.
    #[inline]
    pub fn as_atomic_u32(&mut self) -> Option<&AtomicU32> {
        // SAFETY: `exactly` checked size and alignment, and the borrow keeps the sink alive.
        self.exactly::<AtomicU32>().map(|word| unsafe { &*word })
    }

    /// The bytes as an atomic, if they are eight and aligned.
    #[inline]
    pub fn as_atomic_u64(&mut self) -> Option<&AtomicU64> {
        // SAFETY: `exactly` checked size and alignment, and the borrow keeps the sink alive.
        self.exactly::<AtomicU64>().map(|word| unsafe { &*word })
    }

    fn exactly<T>(&self) -> Option<*mut T> {
        Some(self.start.cast::<T>()).filter(|at| self.len == size_of::<T>() && at.is_aligned())
    }
}

impl<'a> From<&'a mut [u8]> for Sink<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), life: PhantomData }
    }
}

/// Bytes that a device or a peer may use on its own, for as long as a transfer lasts.
pub enum Exposed {
    /// They are sent.
    Outgoing(Source<'static>),
    /// They are filled.
    Incoming(Sink<'static>),
}

impl Exposed {
    /// The way in which this process would copy them.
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

/// `memmove`, without the call for what fits a slot. A reader polls the slot's cache line, and takes
/// it away from a writer that pauses between its stores.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Moves between one and two times the size of `T` as a first and a last `T`.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both words lie within the first `len` bytes.
        unsafe {
            let words = [from, from.add(last)].map(|at| at.cast::<T>().read_unaligned());
            let [head, tail] = words;
            to.cast::<T>().write_unaligned(head);
            // A second store of one word could undo what another rank has stored there since the first.
            if last > 0 {
                to.add(last).cast::<T>().write_unaligned(tail);
            }
        }
    }
    type Raw<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: each arm stays within `len` bytes, which the caller vouches for.
    unsafe {
        if (8..=16).contains(&len) {
            return ends::<Raw<8>>(from, to, len);
        }
        match len {
            17..=32 => ends::<Raw<16>>(from, to, len),
            33..=64 => ends::<Raw<32>>(from, to, len),
            4..=7 => ends::<Raw<4>>(from, to, len),
            2..=3 => ends::<Raw<2>>(from, to, len),
            1 => ends::<Raw<1>>(from, to, len),
            0 => {}
            _ => super::cache::copy(from, to, len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_length_is_copied_exactly() {
        let from: Vec<u8> = (1..=130).collect();
        for len in 0..=128 {
            let mut to = [0; 130];
            Sink::from(&mut to[1..]).put(from[1..=len].into());
            assert_eq!(to[1..=len], from[1..=len]);
            assert!(to[0] == 0 && to[len + 1..].iter().all(|byte| *byte == 0), "{len}");
        }
    }

    #[test]
    fn reading_past_the_end_yields_nothing() {
        let mut source = Source::from(&[1, 0, 0, 0, 2, 0][..]);
        assert_eq!(source.take::<[u8; 4]>(), Some([1, 0, 0, 0]));
        assert_eq!(source.take::<u32>(), None);
        assert!(source.get(1..3).is_none());
    }
}
