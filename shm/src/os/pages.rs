//! What the kernel tells of a process's pages, and the call that turns small pages into a huge one.

use std::alloc::{Layout, alloc, dealloc};
use std::fmt::Display;
use std::fs::{File, read_to_string};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use linux_raw_sys::general::{MADV_COLLAPSE, PAGE_IS_HUGE, page_region, pm_scan_arg};
use rustix::ioctl::opcode;
use rustix::param::page_size;
use zerocopy::IntoBytes;

/// The size of a huge page with 4 KiB base pages.
pub const HUGE_PAGE: usize = 2 << 20;

/// The starts of the aligned stretches of [`HUGE_PAGE`] bytes that lie wholly inside `bytes`.
pub fn huge_ranges(bytes: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
    (bytes.start.div_ceil(HUGE_PAGE)..bytes.end / HUGE_PAGE).map(|number| number * HUGE_PAGE)
}

/// Whether the system and the program allow huge pages. `MADV_COLLAPSE` does not ask, though it does heed a
/// `MADV_NOHUGEPAGE` on the range. A `defrag` of `never` counts as a no too, since that call would compact memory.
pub fn allows_huge_pages() -> bool {
    static SYSTEM_ALLOWS: LazyLock<bool> = LazyLock::new(|| {
        let read = |name| read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
        let says_never = |name| read(name).is_ok_and(|choices| choices.contains("[never]"));
        read("hpage_pmd_size").is_ok_and(|size| size.trim().parse() == Ok(HUGE_PAGE))
            && !["enabled", "hugepages-2048kB/enabled", "defrag"].into_iter().any(says_never)
    });
    // SAFETY: this request takes no pointer, and only returns a setting.
    *SYSTEM_ALLOWS && unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0, 0, 0, 0) } == 0
}

/// Whether a long block of `malloc`'s gets a huge page when it is first touched. That depends on the system, on the
/// allocator and on its settings, so it is tried out once.
pub fn malloc_gets_huge_pages() -> bool {
    static GETS: LazyLock<bool> = LazyLock::new(|| {
        // glibc takes a block of this length fresh from the kernel, however it is tuned.
        let layout = Layout::new::<[u8; 20 * HUGE_PAGE]>();
        // SAFETY: the layout is not empty. The store goes to the second whole range of the block, which is then freed.
        unsafe {
            let block = alloc(layout);
            !block.is_null() && {
                let range = block.add(block.align_offset(HUGE_PAGE) + HUGE_PAGE);
                let was_backed = is_private_and_resident(range.addr());
                range.write_volatile(1);
                let is_backed = is_private_and_resident(range.addr());
                dealloc(block, layout);
                is_backed && !was_backed
            }
        }
    });
    allows_huge_pages() && *GETS
}

/// Whether each page of the range at `start` is in memory and is this process's alone, so that a huge page in their
/// place takes no more memory. A page that has only been read, or that a forked child shares, is not.
pub fn is_private_and_resident(start: usize) -> bool {
    // These are bits of an entry in `pagemap`.
    const PRESENT: u64 = 1 << 63;
    const OF_FILE: u64 = 1 << 61;
    const EXCLUSIVE: u64 = 1 << 56;
    let mut entries = vec![0u64; HUGE_PAGE / page_size()];
    let at = (start / page_size() * size_of::<u64>()) as u64;
    File::open("/proc/self/pagemap")
        .and_then(|pagemap| pagemap.read_exact_at(entries.as_mut_bytes(), at))
        .is_ok()
        && entries
            .iter()
            .all(|entry| entry & (PRESENT | OF_FILE | EXCLUSIVE) == PRESENT | EXCLUSIVE)
}

/// Moves the range at `start` to a huge page, which takes Linux 6.1. Pages that it lacks are filled with zeros.
pub fn collapse(start: usize) -> io::Result<()> {
    // SAFETY: this advice changes no byte and no protection, and the kernel checks the range. It is a raw system call,
    // so that Open MPI's memory hooks are not run on the service thread.
    match unsafe { libc::syscall(libc::SYS_madvise, start, HUGE_PAGE, MADV_COLLAPSE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether a [`collapse`] has failed only because a page was in use, so that it may succeed later.
pub fn is_busy(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// The first stretch of `bytes` that lies on huge pages, in the `process` that `/proc` names so. Asking takes Linux 6.7, and about as long
/// as copying 100 KiB.
pub fn first_huge_stretch(
    process: impl Display,
    bytes: Range<u64>,
) -> io::Result<Option<Range<u64>>> {
    const PAGEMAP_SCAN: rustix::ioctl::Opcode = opcode::read_write::<pm_scan_arg>(b'f', 16);
    let (pagemap, page) = (File::open(format!("/proc/{process}/pagemap"))?, page_size() as u64);
    let mut found = page_region { start: 0, end: 0, categories: 0 };
    let mut scan = pm_scan_arg {
        size: size_of::<pm_scan_arg>() as u64,
        flags: 0,
        start: bytes.start / page * page,
        end: bytes.end,
        walk_end: 0,
        vec: (&raw mut found).expose_provenance() as u64,
        vec_len: 1,
        max_pages: 0,
        category_inverted: 0,
        category_mask: PAGE_IS_HUGE.into(),
        category_anyof_mask: 0,
        return_mask: PAGE_IS_HUGE.into(),
    };
    // SAFETY: the request matches `scan`, and the kernel writes only that and the one `page_region` that it names.
    match unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &raw mut scan) } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        _ => Ok(Some(found.start.max(bytes.start)..found.end.min(bytes.end))),
    }
}
