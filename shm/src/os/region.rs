//! `Region` and `Words`: bounds-checked views of mapped memory that other processes share.

use std::ffi::c_int;
use std::io;
use std::ops::{Deref, Range};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use rustix::thread::futex;

use super::bytes::{Sink, Source};
use super::cache::LINE;
use super::fork::PrivateFd;
use super::snapshot::PrivateInChild;
use crate::memory::Memory;

const WORD: usize = size_of::<u64>();
/// The size of a huge page with 4 KiB base pages, to which the arena aligns its long blocks.
pub const HUGE_PAGE: usize = 2 << 20;

/// Whether `vm.overcommit_memory` is 2. Such a kernel raises SIGBUS for a page fault that it has no memory for, so
/// pages must be allocated when memory is handed out. In other modes they can wait until they are first used.
static NEVER_OVERCOMMITS: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
});

fn system_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

/// Returns the length of a segment's file. Fails unless the file is sealed against shrinking, since its owner could
/// otherwise cause SIGBUS in this process.
pub(crate) fn sealed_len(file: impl AsFd) -> io::Result<usize> {
    if !fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK) {
        return Err(io::Error::other("the segment is not sealed"));
    }
    Ok(fs::fstat(&file)?.st_size as usize)
}

/// Maps the `len` bytes at `offset` in `file`, shared and writable. The caller must unmap them.
pub(super) fn map_shared(
    user: User,
    file: impl AsFd,
    offset: usize,
    len: usize,
) -> io::Result<*mut u8> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks the address, so no mapping is replaced. `madvise` and `munmap` cover only the new
    // mapping, to which nothing refers yet.
    unsafe {
        let start = mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, offset as u64)?;
        if user == User::Transport {
            mm::madvise(start, len, Advice::LinuxDontFork)
                .inspect_err(|_| _ = mm::munmap(start, len))?;
        }
        Ok(start.cast())
    }
}

/// Allocates the pages of `range` in `file` at once if the kernel never overcommits, so that a lack of memory is an
/// error here and not a SIGBUS later.
pub(crate) fn reserve(file: impl AsFd, range: Range<usize>) -> io::Result<()> {
    let (offset, len) = (range.start as u64, range.len() as u64);
    if *NEVER_OVERCOMMITS && len > 0 {
        retry_on_intr(|| fs::fallocate(&file, FallocateFlags::empty(), offset, len))?;
    }
    Ok(())
}

/// Owns one mapping from `map_shared`, and unmaps it when the last `Region` on it is dropped.
struct Mapping {
    start: *mut u8,
    len: usize,
    user: User,
}

/// Who uses a mapping, which decides how it behaves in `fork` and `munmap`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// rsamsh uses the memory. A forked child does not inherit it. It is unmapped by a raw system call that Open MPI's
    /// memory hooks do not see, since the service thread must not call Open MPI.
    Transport,
    /// The program uses the memory. A forked child inherits it. It is unmapped through the C library, so that Open
    /// MPI's memory hooks can drop it from a network's registration cache.
    Program,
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
        // `ftruncate` beyond `ulimit -f` would raise SIGXFSZ, so that case is made an error here.
        if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
            return Err(Errno::FBIG.into());
        }
        // A sparse file can have any size, so a request that `malloc` would refuse must be refused here.
        if user == User::Program && len > system_memory() {
            return Err(Errno::NOMEM.into());
        }
        let file = fs::memfd_create("rsamsh", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map_for(user, &file)?, file.into()))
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
        // SAFETY: the one caller, `Segment`, passes its whole region and its sealed file. The clone keeps the mapping
        // alive.
        unsafe { PrivateInChild::new(self.start, self.len, file.as_fd(), Box::new(self.clone())) }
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
    /// reads as zeros. The pages must be [reserved](memfd::reserve) again before they are used.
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
    /// memory.
    pub fn clear(&self) {
        const WRITTEN_MAX: usize = 64 << 10;
        let released = if self.len > WRITTEN_MAX && !*NEVER_OVERCOMMITS {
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
