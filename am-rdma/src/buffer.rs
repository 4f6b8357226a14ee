//! [`Buffer`], the memory that a program shares with its operations and its peers.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use shm::Sink;
use zerocopy::IntoBytes;

use crate::memory::Memory;
use crate::{Element, Error};

const ALIGNMENT: usize = 64;

/// Bytes that operations read or fill, or that a [`Region`](crate::Region) lets peers reach. Clones and slices share
/// the same bytes, and keep them alive.
///
/// Each call locks all the bytes that it reads or writes, so it never sees an element that an atomic has half updated.
/// Offsets and lengths are in bytes.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Memory>,
    range: Range<usize>,
}

impl Buffer {
    /// Wraps memory that the caller already has. `owner` is dropped once no buffer, region or operation uses the
    /// memory.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be initialised, and stay readable and writable from any thread until `owner` is
    /// dropped. No other buffer may contain them, except the clones and slices of this one. Any other access to them
    /// must follow the rules at [`Self::as_ptr`].
    #[allow(unsafe_code)]
    pub unsafe fn from_raw_parts(
        start: *mut u8,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        // SAFETY: the caller guarantees that the bytes stay valid until `owner` is dropped and are in no other buffer,
        // which is what `Memory::new` requires.
        let memory = Arc::new(unsafe { Memory::new(start, len, Box::new(owner)) });
        Self { memory, range: 0..len }
    }

    /// A buffer of `len` zero bytes. It starts on a cache line, and so is aligned for every
    /// [`Datatype`](crate::Datatype).
    #[allow(unsafe_code)]
    pub fn zeroed(len: usize) -> Self {
        let mut bytes = vec![0_u8; len.saturating_add(ALIGNMENT)];
        let start = bytes.as_mut_ptr();
        let start = start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT);
        // SAFETY: `bytes` has `len` initialised bytes from `start` on. It becomes the owner, so nothing else can reach
        // or move its allocation.
        unsafe { Self::from_raw_parts(start, len, bytes) }
    }

    /// A buffer with a copy of `values`, aligned like [`Self::zeroed`].
    pub fn from_slice<T: Element>(values: &[T]) -> Self {
        let buffer = Self::zeroed(size_of_val(values));
        buffer.with_sink(0..buffer.len(), |mut sink| sink.put(values.as_bytes().into()));
        buffer
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.range.end - self.range.start
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// A buffer that shares the bytes in `range` with this one.
    ///
    /// # Errors
    /// [`Error::Bounds`] if the range does not lie inside this buffer.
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

    /// Copies the bytes from `offset` on into `values`.
    ///
    /// # Errors
    /// [`Error::Bounds`] if the buffer ends before `values` is full.
    #[inline]
    pub fn read<T: Element>(&self, offset: usize, values: &mut [T]) -> Result<(), Error> {
        let range = self.inside(offset, size_of_val(values))?;
        self.with_sink(range, |bytes| Sink::from(values.as_mut_bytes()).put(bytes.as_source()));
        Ok(())
    }

    /// Copies `values` into the buffer from `offset` on.
    ///
    /// # Errors
    /// [`Error::Bounds`] if they do not fit.
    #[inline]
    pub fn write<T: Element>(&self, offset: usize, values: &[T]) -> Result<(), Error> {
        let range = self.inside(offset, size_of_val(values))?;
        self.with_sink(range, |mut sink| sink.put(values.as_bytes().into()));
        Ok(())
    }

    /// Reads one value at `offset`.
    ///
    /// # Errors
    /// [`Error::Bounds`] if the value does not lie inside the buffer.
    #[inline]
    pub fn get<T: Element>(&self, offset: usize) -> Result<T, Error> {
        let mut value = T::new_zeroed();
        self.read(offset, std::slice::from_mut(&mut value)).map(|()| value)
    }

    /// Copies the buffer into a vector of `T`. Bytes at the end that make no whole `T` are left out.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        let mut values = vec![T::new_zeroed(); self.len() / size_of::<T>()];
        self.read(0, &mut values).expect("to_vec read beyond the end of its buffer");
        values
    }

    /// The address of the first byte, for [`Access::by_virtual_address`](crate::Access::by_virtual_address) and for
    /// unsafe code.
    ///
    /// An access through this pointer takes no lock, so it must not run concurrently with any operation or call on the
    /// same bytes. There is one exception. The library uses the processor's atomic instructions for an atomic on a
    /// single aligned element of 4 or 8 bytes that has neither completion data nor a scattered or strided
    /// [`Remote`](crate::Remote), so the program may use its own atomics on that element meanwhile.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.start().wrapping_add(self.range.start)
    }

    /// The range of `len` bytes from `offset`, or [`Error::Bounds`] if it does not lie inside the buffer.
    #[inline]
    fn inside(&self, offset: usize, len: usize) -> Result<Range<usize>, Error> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len() => Ok(offset..end),
            _ => Err(Error::Bounds),
        }
    }

    /// Turns offsets in this buffer, which may be a slice, into offsets in its [`Memory`].
    #[inline]
    fn in_memory(&self, range: Range<usize>) -> Range<usize> {
        assert!(range.end <= self.len(), "an access lies outside its buffer");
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
