//! Memory that a program and its operations share.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use shm::Sink;
use zerocopy::IntoBytes;

use crate::memory::Memory;
use crate::{Element, Error};

const ALIGNMENT: usize = 64;

/// Bytes that operations read or fill, or that a [`Region`](crate::Region) lets peers reach. Clones and
/// slices share them, and keep them alive.
///
/// Each call sees or changes its bytes all at once, so it never meets half of an atomic's element.
/// Offsets and lengths count bytes.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Memory>,
    range: Range<usize>,
}

impl Buffer {
    /// Memory that the caller already has. `owner` is dropped once the library has no more use for it.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be initialised, and stay readable and writable from any thread
    /// until `owner` is dropped. They may be in no other buffer but the clones and slices of this one.
    /// Other accesses to them must keep to the rules at [`Self::as_ptr`].
    #[allow(unsafe_code)]
    pub unsafe fn from_raw_parts(
        start: *mut u8,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        // SAFETY: the caller's promise.
        let memory = Arc::new(unsafe { Memory::new(start, len, Box::new(owner)) });
        Self { memory, range: 0..len }
    }

    /// `len` bytes of zeros that start on a cache line, and so suit every [`Datatype`](crate::Datatype).
    #[allow(unsafe_code)]
    pub fn zeroed(len: usize) -> Self {
        let mut bytes = vec![0_u8; len.saturating_add(ALIGNMENT)];
        let start = bytes.as_mut_ptr();
        let start = start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT);
        // SAFETY: the vector has `len` bytes from there, which stay in place and are not used again.
        unsafe { Self::from_raw_parts(start, len, bytes) }
    }

    /// A copy of `values`, aligned like [`Self::zeroed`].
    pub fn from_slice<T: Element>(values: &[T]) -> Self {
        let buffer = Self::zeroed(size_of_val(values));
        buffer.with_sink(0..buffer.len(), |mut sink| sink.put(values.as_bytes().into()));
        buffer
    }

    /// How many bytes it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.range.end - self.range.start
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Some of the same bytes.
    ///
    /// # Errors
    /// [`Error::Bounds`] unless they lie inside. The same goes for the calls below.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        let start = match range.start_bound() {
            Bound::Included(at) => *at,
            Bound::Excluded(at) => at.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(at) => at.saturating_add(1),
            Bound::Excluded(at) => *at,
            Bound::Unbounded => self.len(),
        };
        let inside = self.inside(start, end.checked_sub(start).ok_or(Error::Bounds)?)?;
        Ok(Self { memory: Arc::clone(&self.memory), range: self.in_memory(inside) })
    }

    /// Fills `values` from `offset` on.
    #[inline]
    pub fn read<T: Element>(&self, offset: usize, values: &mut [T]) -> Result<(), Error> {
        let range = self.inside(offset, size_of_val(values))?;
        self.with_sink(range, |bytes| Sink::from(values.as_mut_bytes()).put(bytes.as_source()));
        Ok(())
    }

    /// Stores `values` from `offset` on.
    #[inline]
    pub fn write<T: Element>(&self, offset: usize, values: &[T]) -> Result<(), Error> {
        let range = self.inside(offset, size_of_val(values))?;
        self.with_sink(range, |mut sink| sink.put(values.as_bytes().into()));
        Ok(())
    }

    /// The value at `offset`.
    #[inline]
    pub fn get<T: Element>(&self, offset: usize) -> Result<T, Error> {
        let mut value = T::new_zeroed();
        self.read(offset, std::slice::from_mut(&mut value)).map(|()| value)
    }

    /// As many whole values as it holds.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        let mut values = vec![T::new_zeroed(); self.len() / size_of::<T>()];
        self.read(0, &mut values).expect("they lie inside");
        values
    }

    /// Where the bytes are, for [`Access::by_virtual_address`](crate::Access::by_virtual_address) and
    /// for unsafe code.
    ///
    /// An access through the pointer takes no lock, so it must not meet any operation or call on the
    /// same bytes. The exception is an atomic on a single element that has 4 or 8 bytes, is aligned to
    /// that, and has neither completion data nor a scattered or strided [`Remote`](crate::Remote): it uses the
    /// processor's own, as the program may.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.start().wrapping_add(self.range.start)
    }

    /// The `len` bytes from `offset`, if they lie inside.
    #[inline(always)]
    fn inside(&self, offset: usize, len: usize) -> Result<Range<usize>, Error> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len() => Ok(offset..end),
            _ => Err(Error::Bounds),
        }
    }

    #[inline(always)]
    fn in_memory(&self, range: Range<usize>) -> Range<usize> {
        assert!(range.end <= self.len(), "the range lies inside the buffer");
        self.range.start + range.start..self.range.start + range.end
    }

    #[inline(always)]
    pub(crate) fn with_sink<T>(&self, range: Range<usize>, with: impl FnOnce(Sink<'_>) -> T) -> T {
        self.memory.with_sink(self.in_memory(range), with)
    }

    pub(crate) fn wait_for_accesses(&self) {
        self.memory.wait_for_accesses();
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes at {:p})", self.len(), self.as_ptr())
    }
}
