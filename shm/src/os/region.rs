//! `Region` and `Words`: bounds-checked views of mapped memory that other processes share.

use std::ffi::c_int;
use std::io;
use std::ops::{Deref, Range};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use policy::tuning;
use rustix::mm::{self, Advice};
use rustix::thread::futex;

use super::bytes::{Sink, Source};
use super::cache::LINE;
use super::fork::PrivateFd;
use super::memfd::{self, NEVER_OVERCOMMITS, User, map_shared, reserve, sealed_len};
use super::snapshot::PrivateInChild;
use crate::memory::Memory;

const WORD: usize = size_of::<u64>();

/// Owns one mapping from `map_shared`, and unmaps it when the last `Region` on it is dropped.
struct Mapping {
    start: *mut u8,
    len: usize,
    user: User,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `start` and `len` are those of the whole mapping. Every `Region` on it holds this value through an
        // `Arc`, so none is left.
        unsafe {
            match self.user {
                User::Transport => _ = mm::munmap(self.start.cast(), self.len),
                User::Program => _ = libc::munmap(self.start.cast(), self.len),
            }
        }
    }
}

/// A range of a mapped segment. Each clone keeps the mapping alive, unless the region is [unowned](Self::unowned).
#[derive(Clone)]
pub struct Region {
    start: *mut u8,
    len: usize,
    _owner: Option<Arc<Box<dyn Send + Sync>>>,
}

// SAFETY: only `drop` uses the pointer, and any thread may unmap a mapping.
unsafe impl Send for Mapping {}
// SAFETY: `Mapping` has no method that takes `&self`, so a shared reference gives no access to the memory.
unsafe impl Sync for Mapping {}
// SAFETY: a mapping is valid in every thread, and `_owner`, which keeps it alive, is `Send` and `Sync`.
unsafe impl Send for Region {}
// SAFETY: `&Region` reaches the bytes only through atomics and raw copies, never through a slice, because other
// processes write them concurrently in any case.
unsafe impl Sync for Region {}

impl Region {
    /// Creates and maps a zeroed segment for rsamsh's own use. Also returns the descriptor by which a peer can map it.
    pub(crate) fn create(len: usize) -> io::Result<(Self, PrivateFd)> {
        let (region, file) = Self::create_for(User::Transport, len)?;
        reserve(&file, 0..len)?;
        Ok((region, file))
    }

    /// Like [`Self::create`], but for either user. The caller must call `reserve` on each range that it hands out.
    pub(crate) fn create_for(user: User, len: usize) -> io::Result<(Self, PrivateFd)> {
        let file = memfd::create(user, len)?;
        Ok((Self::map_for(user, &file)?, file))
    }

    /// Maps a whole segment for rsamsh's own use. Fails unless its file is sealed against shrinking.
    pub(crate) fn map(file: impl AsFd) -> io::Result<Self> {
        Self::map_for(User::Transport, file)
    }

    pub(crate) fn map_for(user: User, file: impl AsFd) -> io::Result<Self> {
        Self::map_front(user, &file, sealed_len(&file)?)
    }

    /// Maps the first `len` bytes of a segment. The caller must have checked that [`sealed_len`] is at least `len`.
    pub(crate) fn map_front(user: User, file: impl AsFd, len: usize) -> io::Result<Self> {
        let start = map_shared(user, file, 0, len)?;
        Ok(Self { start, len, _owner: Some(Arc::new(Box::new(Mapping { start, len, user }))) })
    }

    /// Wraps a mapping that libscif made, and keeps forked children from inheriting it.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be whole pages that stay mapped and writable until `owner` is dropped.
    pub(super) unsafe fn from_raw(
        start: *mut u8,
        len: usize,
        owner: Box<dyn Send + Sync>,
    ) -> io::Result<Self> {
        // SAFETY: the caller guarantees that these are whole mapped pages, and `MADV_DONTFORK` affects only children.
        unsafe { mm::madvise(start.cast(), len, Advice::LinuxDontFork)? };
        Ok(Self { start, len, _owner: Some(Arc::new(owner)) })
    }

    /// Wraps memory that something else keeps alive, such as a program's own buffer.
    ///
    /// # Safety
    /// The `len` bytes at `start` must meet the conditions of [`Sink::from_raw`] for as long as the result, or any
    /// clone or part of it, is used.
    pub unsafe fn unowned(start: *mut u8, len: usize) -> Self {
        Self { start, len, _owner: None }
    }

    pub(crate) fn empty() -> Self {
        Self { start: ptr::dangling_mut(), len: 0, _owner: None }
    }

    /// Gives forked children a private copy of the segment, until the result is dropped. The region must be the whole
    /// mapping of `file`. Returns `None` if no descriptor is left to duplicate `file`.
    pub(crate) fn keep_from_children(&self, file: impl AsFd) -> Option<PrivateInChild> {
        let file = Box::new(PrivateFd::open(|| file.as_fd().try_clone_to_owned()).ok()?);
        // SAFETY: the one caller, `Segment`, passes its whole region and its sealed file. The clone keeps the mapping
        // alive.
        Some(unsafe { PrivateInChild::new(self.start, self.len, file, Box::new(self.clone())) })
    }

    /// Shrinks `range` to the whole pages that lie inside it.
    fn pages(&self, range: Range<usize>) -> Range<usize> {
        let (page, start) =
            (rustix::param::page_size(), self.sink(range.start, range.len()).as_ptr());
        let first = range.start + start.align_offset(page).min(range.len());
        first..first + (range.end - first) / page * page
    }

    /// Calls `madvise` on the whole pages in `range`, and returns their range, which is empty if the call failed. The
    /// call goes through the C library, so that Open MPI's memory hooks see it.
    fn advise(&self, range: Range<usize>, advice: c_int) -> Range<usize> {
        let pages = self.pages(range);
        // SAFETY: `pages` checked that the range lies inside the region. The strongest advice given, `MADV_REMOVE`,
        // only zeroes the bytes, which no slice covers.
        let advise =
            || unsafe { libc::madvise(self.start.add(pages.start).cast(), pages.len(), advice) };
        if pages.is_empty() || advise() == 0 { pages } else { pages.start..pages.start }
    }

    /// Frees the memory of the whole pages in `range`, in every process that maps them, and returns the range that now
    /// reads as zeros. The pages must be [reserved](reserve) again before they are used.
    pub(crate) fn release(&self, range: Range<usize>) -> Range<usize> {
        self.advise(range, libc::MADV_REMOVE)
    }

    pub(crate) fn prefer_huge_pages(&self) {
        self.advise(0..self.len, libc::MADV_HUGEPAGE);
    }

    pub(crate) fn omit_from_core_dumps(&self) {
        self.advise(0..self.len, libc::MADV_DONTDUMP);
    }

    /// Fills the region with zeros. Above 64 KiB, whole pages are freed instead of written, so that they take no
    /// memory, unless the kernel never overcommits.
    pub fn clear(&self) {
        let released = if self.len > tuning::CLEARED_BY_STORES_MAX && !*NEVER_OVERCOMMITS {
            self.release(0..self.len)
        } else {
            0..0
        };
        for rest in [0..released.start, released.end..self.len] {
            // SAFETY: `released` lies within `0..self.len`, so both ranges are inside the region, which is writable.
            unsafe { self.start.add(rest.start).write_bytes(0, rest.len()) };
        }
    }

    /// The length of the region in bytes.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns the `len` bytes at offset `at` as a region of their own. Panics if they do not lie inside.
    pub fn part(&self, at: usize, len: usize) -> Self {
        Self { start: self.sink(at, len).as_ptr(), len, ..self.clone() }
    }

    /// Returns the address of offset `at`, without a bounds check, for example for a prefetch.
    pub fn address(&self, at: usize) -> *const u8 {
        self.start.wrapping_add(at)
    }

    /// Returns the `len` bytes at offset `at` for reading, or `None` if they do not lie inside.
    #[inline(always)]
    pub fn source(&self, at: usize, len: usize) -> Option<Source<'_>> {
        // SAFETY: `_owner`, or the caller of `unowned`, keeps the region's bytes mapped while `self` is borrowed.
        unsafe { Source::from_raw(self.start, self.len) }.get(at..at.checked_add(len)?)
    }

    /// Returns the `len` bytes at offset `at` for writing. Panics if they do not lie inside.
    #[inline(always)]
    pub fn sink(&self, at: usize, len: usize) -> Sink<'_> {
        let inside = self.source(at, len).expect("an access goes past the end of a shared region");
        // SAFETY: `source` checked the bounds. The region stays mapped and writable while `self` is borrowed, and the
        // only references to its bytes are atomics.
        unsafe { Sink::from_raw(inside.as_ptr().cast_mut(), len) }
    }

    /// Views the region as 64-bit words. Panics unless its start and length are multiples of 8, and it is at least a
    /// cache line long.
    #[inline]
    pub fn into_words(self) -> Words {
        assert!(self.len >= LINE && (self.start.addr() | self.len).is_multiple_of(WORD));
        Words(self)
    }
}

/// A region of aligned 64-bit words, at least a cache line long. That minimum lets the compiler drop the bounds check
/// for a constant offset in the first line.
#[derive(Clone)]
pub struct Words(Region);

impl Deref for Words {
    type Target = Region;

    fn deref(&self) -> &Region {
        &self.0
    }
}

impl Words {
    /// Returns the word at byte offset `at`. Panics if `at` is misaligned or outside the region.
    #[inline(always)]
    fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: only `into_words` makes a `Words`, and it asserts this length.
        unsafe { std::hint::assert_unchecked(self.len >= LINE) };
        assert!(at.is_multiple_of(WORD) && at < self.len);
        // SAFETY: the assertion above and those in `into_words` put the word inside the region, and aligned. The region
        // stays mapped while `self` is borrowed.
        unsafe { AtomicU64::from_ptr(self.start.add(at).cast()) }
    }

    /// Returns the byte at offset `at`, which must be inside the region. Its word must never be accessed as a whole.
    #[inline(always)]
    pub fn byte(&self, at: usize) -> &AtomicU8 {
        assert!(at < self.len);
        // SAFETY: the assertion puts the byte inside the region, which stays mapped while `self` is borrowed.
        unsafe { AtomicU8::from_ptr(self.start.add(at)) }
    }

    /// Returns the low half of the word at `at`, since a futex has 32 bits. Only the kernel may read through the
    /// result.
    fn futex(&self, at: usize) -> &AtomicU32 {
        let low = usize::from(cfg!(target_endian = "big"));
        // SAFETY: either half of a valid, aligned 64-bit word is a valid, aligned 32-bit word.
        unsafe { AtomicU32::from_ptr(self.word(at).as_ptr().cast::<u32>().add(low)) }
    }
}

impl Memory for Words {
    #[inline(always)]
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    #[inline(always)]
    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    #[inline]
    fn swap(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.word(at).swap(value, order)
    }

    #[inline(always)]
    fn fetch_add(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.word(at).fetch_add(value, order)
    }

    #[inline]
    fn fetch_or(&self, at: usize, bits: u64, order: Ordering) {
        self.word(at).fetch_or(bits, order);
    }

    #[inline]
    fn compare_exchange(&self, at: usize, old: u64, new: u64) -> Result<u64, u64> {
        self.word(at).compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire)
    }

    #[inline]
    fn fence(&self) {
        atomic::fence(Ordering::SeqCst);
    }

    #[inline]
    fn light_fence(&self) {
        atomic::compiler_fence(Ordering::SeqCst);
    }

    #[inline]
    fn drain_stores(&self) {
        super::cache::drain_stores();
    }

    fn wait(&self, at: usize, timeout: Duration) {
        // The result is ignored, since after a timeout, a signal or a changed word alike the caller checks again.
        let timeout = timeout.try_into().ok();
        let _ = futex::wait(self.futex(at), futex::Flags::empty(), 1, timeout.as_ref());
    }

    fn wake(&self, at: usize) {
        let _ = futex::wake(self.futex(at), futex::Flags::empty(), i32::MAX as u32);
    }
}
