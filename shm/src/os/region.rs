//! Nameless shared memory, and bounds-checked windows on it.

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
/// The usual size of a huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Such a kernel answers a page fault that it has no memory for with SIGBUS, so there memory gets all its
/// pages when it is handed out. Any other kills some process instead, and pages can wait until they are used.
static NEVER_OVERCOMMITS: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
});

fn system_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

/// The length of a segment, unless its maker could shrink it under us.
pub(crate) fn sealed_len(file: impl AsFd) -> io::Result<usize> {
    if !fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK) {
        return Err(io::Error::other("the segment is not sealed"));
    }
    Ok(fs::fstat(&file)?.st_size as usize)
}

/// Maps `len` bytes of `file`. The caller must unmap them.
pub(super) fn map_shared(
    user: User,
    file: impl AsFd,
    offset: usize,
    len: usize,
) -> io::Result<*mut u8> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks the address, so nothing is replaced, and the advice changes nothing in this process.
    unsafe {
        let start = mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, offset as u64)?;
        if user == User::Transport {
            mm::madvise(start, len, Advice::LinuxDontFork)
                .inspect_err(|_| _ = mm::munmap(start, len))?;
        }
        Ok(start.cast())
    }
}

/// Gives some bytes of a segment their pages now, where a page fault could fail later.
pub(crate) fn reserve(file: impl AsFd, range: Range<usize>) -> io::Result<()> {
    let (offset, len) = (range.start as u64, range.len() as u64);
    if *NEVER_OVERCOMMITS && len > 0 {
        retry_on_intr(|| fs::fallocate(&file, FallocateFlags::empty(), offset, len))?;
    }
    Ok(())
}

/// Pages that this file mapped.
struct Mapping {
    start: *mut u8,
    len: usize,
    user: User,
}

/// Whose memory a mapping is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// rsamsh's. A forked child does not get it, and no hook in the C library sees it go, since the service
    /// thread must not call Open MPI.
    Transport,
    /// The program's. A forked child keeps it, and it goes through the C library, so that a network's cache
    /// of registered pages learns of that.
    Program,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is a whole mapping, and the last `Region` on it has gone.
        unsafe {
            match self.user {
                User::Transport => _ = mm::munmap(self.start.cast(), self.len),
                User::Program => _ = libc::munmap(self.start.cast(), self.len),
            }
        }
    }
}

/// A part of a mapped segment. It keeps the mapping alive.
#[derive(Clone)]
pub struct Region {
    start: *mut u8,
    len: usize,
    _owner: Option<Arc<Box<dyn Send + Sync>>>,
}

// SAFETY: a mapping belongs to no thread, and only `Drop` uses the pointer.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}
// SAFETY: the bytes are shared with other processes anyway, and are reached only by atomics and
// raw copies.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// Makes a segment of zeros, and the descriptor by which a peer can map it.
    pub(crate) fn create(len: usize) -> io::Result<(Self, PrivateFd)> {
        let (region, file) = Self::create_for(User::Transport, len)?;
        reserve(&file, 0..len)?;
        Ok((region, file))
    }

    /// The same for any user. The caller must [`reserve`] what it hands out.
    pub(crate) fn create_for(user: User, len: usize) -> io::Result<(Self, PrivateFd)> {
        // Growing a file past the limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
            return Err(Errno::FBIG.into());
        }
        // A sparse file of any size can be made, where `malloc` would fail.
        if user == User::Program && len > system_memory() {
            return Err(Errno::NOMEM.into());
        }
        let file = fs::memfd_create("rsamsh", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map_for(user, &file)?, file.into()))
    }

    /// Maps a whole segment, unless its maker could shrink it under us.
    pub(crate) fn map(file: impl AsFd) -> io::Result<Self> {
        Self::map_for(User::Transport, file)
    }

    pub(crate) fn map_for(user: User, file: impl AsFd) -> io::Result<Self> {
        Self::map_front(user, &file, sealed_len(&file)?)
    }

    /// Maps the first `len` bytes of a segment, whose [`sealed_len`] must be no less.
    pub(crate) fn map_front(user: User, file: impl AsFd, len: usize) -> io::Result<Self> {
        let start = map_shared(user, file, 0, len)?;
        Ok(Self { start, len, _owner: Some(Arc::new(Box::new(Mapping { start, len, user }))) })
    }

    /// # Safety
    /// The `len` bytes at `start` must be whole pages that stay mapped writable until `owner` is dropped.
    pub(super) unsafe fn from_raw(
        start: *mut u8,
        len: usize,
        owner: Box<dyn Send + Sync>,
    ) -> io::Result<Self> {
        // SAFETY: the advice covers the pages, and changes nothing in this process.
        unsafe { mm::madvise(start.cast(), len, Advice::LinuxDontFork)? };
        Ok(Self { start, len, _owner: Some(Arc::new(owner)) })
    }

    /// # Safety
    /// The bytes must be as [`Sink::from_raw`] demands, for as long as this or any part of it is used.
    #[inline(always)]
    pub unsafe fn unowned(start: *mut u8, len: usize) -> Self {
        Self { start, len, _owner: None }
    }

    pub(crate) fn empty() -> Self {
        Self { start: ptr::dangling_mut(), len: 0, _owner: None }
    }

    /// Has a forked child get a copy of this whole segment, and not share it, until the result is dropped.
    pub(crate) fn keep_from_children(&self, file: impl AsFd) -> Option<PrivateInChild> {
        // SAFETY: the clone keeps the mapping, and a private one of the same file has the same bytes.
        unsafe { PrivateInChild::new(self.start, self.len, file.as_fd(), Box::new(self.clone())) }
    }

    /// The whole pages in `range`.
    fn pages(&self, range: Range<usize>) -> Range<usize> {
        let (page, start) =
            (rustix::param::page_size(), self.sink(range.start, range.len()).as_ptr());
        let first = range.start + start.align_offset(page).min(range.len());
        first..first + (range.end - first) / page * page
    }

    /// Gives advice on the whole pages in `range`. It goes through the C library, where memory hooks see it.
    fn advise(&self, range: Range<usize>, advice: c_int) -> Range<usize> {
        let pages = self.pages(range);
        // SAFETY: the pages are inside, and the most that this file advises is to make them zeros.
        let advise =
            || unsafe { libc::madvise(self.start.add(pages.start).cast(), pages.len(), advice) };
        if pages.is_empty() || advise() == 0 { pages } else { pages.start..pages.start }
    }

    /// Gives the memory of the whole pages in `range` back, in every process. Returns those, which are now zeros.
    /// They must be [reserved](reserve) again before they are used.
    pub(crate) fn release(&self, range: Range<usize>) -> Range<usize> {
        self.advise(range, libc::MADV_REMOVE)
    }

    pub(crate) fn prefer_huge_pages(&self) {
        self.advise(0..self.len, libc::MADV_HUGEPAGE);
    }

    pub(crate) fn omit_from_core_dumps(&self) {
        self.advise(0..self.len, libc::MADV_DONTDUMP);
    }

    /// Fills it with zeros, and touches no more pages than that takes.
    pub fn clear(&self) {
        const WRITTEN_MAX: usize = 64 << 10;
        let released = if self.len > WRITTEN_MAX && !*NEVER_OVERCOMMITS {
            self.release(0..self.len)
        } else {
            0..0
        };
        for rest in [0..released.start, released.end..self.len] {
            // SAFETY: the bytes are inside.
            unsafe { self.start.add(rest.start).write_bytes(0, rest.len()) };
        }
    }

    /// How many bytes it has.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The `len` bytes from `at`, which must lie inside.
    pub fn part(&self, at: usize, len: usize) -> Self {
        Self { start: self.sink(at, len).as_ptr(), len, ..self.clone() }
    }

    /// The address of a byte, for a hint to the cache.
    #[inline(always)]
    pub fn address(&self, at: usize) -> *const u8 {
        self.start.wrapping_add(at)
    }

    /// The `len` bytes from `at`, if they lie inside.
    #[inline(always)]
    pub fn source(&self, at: usize, len: usize) -> Option<Source<'_>> {
        // SAFETY: the region is mapped for as long as it is borrowed.
        unsafe { Source::from_raw(self.start, self.len) }.get(at..at.checked_add(len)?)
    }

    /// The `len` bytes from `at`, which must lie inside.
    #[inline(always)]
    pub fn sink(&self, at: usize, len: usize) -> Sink<'_> {
        let inside = self.source(at, len).expect("the bytes lie inside the region");
        // SAFETY: the bytes are mapped writable while borrowed, and only atomics refer to them.
        unsafe { Sink::from_raw(inside.as_ptr().cast_mut(), len) }
    }

    /// The region as words. It must start on one, and have at least a cache line of them.
    #[inline(always)]
    pub fn into_words(self) -> Words {
        assert!(self.len >= LINE && (self.start.addr() | self.len).is_multiple_of(WORD));
        Words(self)
    }
}

/// A region that is a whole number of words and at least a cache line long. A word in the first line
/// then costs no bounds check.
#[derive(Clone)]
pub struct Words(Region);

impl Deref for Words {
    type Target = Region;

    #[inline(always)]
    fn deref(&self) -> &Region {
        &self.0
    }
}

impl Words {
    #[inline(always)]
    fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: `into_words` checked it.
        unsafe { std::hint::assert_unchecked(self.len >= LINE) };
        assert!(at.is_multiple_of(WORD) && at < self.len);
        // SAFETY: the word is inside, aligned as the region is, and mapped while borrowed.
        unsafe { AtomicU64::from_ptr(self.start.add(at).cast()) }
    }

    /// The low half of a word, for the kernel alone to read.
    fn futex(&self, at: usize) -> &AtomicU32 {
        let low = usize::from(cfg!(target_endian = "big"));
        // SAFETY: either half of a valid word is valid and aligned.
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

    #[inline(always)]
    fn light_fence(&self) {
        atomic::compiler_fence(Ordering::SeqCst);
    }

    #[inline(always)]
    fn drain_stores(&self) {
        super::cache::drain_stores();
    }

    fn wait(&self, at: usize, timeout: Duration) {
        // A timeout, a signal and a changed word all mean "look again".
        let timeout = timeout.try_into().ok();
        let _ = futex::wait(self.futex(at), futex::Flags::empty(), 1, timeout.as_ref());
    }

    fn wake(&self, at: usize) {
        let _ = futex::wake(self.futex(at), futex::Flags::empty(), i32::MAX as u32);
    }
}
