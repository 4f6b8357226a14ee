//! What a forked child does not share, even if it never calls `exec`: descriptors, since one that held a rank's
//! sockets open would hide the rank's death from its peers; and memory that the program takes for its own.

use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rustix::mm::{self, MapFlags, ProtFlags};

const BITS: usize = u64::BITS as usize;

/// A bit for each descriptor, up to the kernel's usual limit. Only pages in use take memory.
static MARKS: [AtomicU64; (1 << 20) / BITS] = [const { AtomicU64::new(0) }; _];

/// The start, length and descriptor of each mapping that is to be private. One that is being filled has no length.
static PRIVATE: [[AtomicUsize; 3]; 1024] = [const { [const { AtomicUsize::new(0) }; _] }; _];

fn handle_forks() {
    /// Only async-signal-safe calls may be made here.
    extern "C" fn in_child() {
        remap_private();
        replace_marked();
    }
    static HANDLER: Once = Once::new();
    // SAFETY: the handler's code is never unloaded.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

fn remap_private() {
    for [start, len, file] in PRIVATE.iter().filter(|[_, len, _]| len.load(SeqCst) != 0) {
        let (start, len) =
            (std::ptr::with_exposed_provenance_mut(start.load(SeqCst)), len.swap(0, SeqCst));
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the promise to `PrivateInChild::new`. If it fails, a crash is better than a write to the parent.
        unsafe {
            let file = BorrowedFd::borrow_raw(file.load(SeqCst) as i32);
            if mm::mmap(start, len, ProtFlags::READ | ProtFlags::WRITE, flags, file, 0).is_err() {
                let _ = mm::munmap(start, len);
            }
        }
    }
}

/// Keeps a child's stores to a shared mapping from its parent.
pub struct PrivateInChild {
    entry: &'static [AtomicUsize; 3],
    _held: (PrivateFd, Box<dyn Send + Sync>),
}

impl PrivateInChild {
    /// # Safety
    /// The `len` bytes at `start` must be all of `file`, and stay mapped until `owner` is dropped.
    pub unsafe fn new(
        start: *mut u8,
        len: usize,
        file: BorrowedFd<'_>,
        owner: Box<dyn Send + Sync>,
    ) -> Option<Self> {
        let file = PrivateFd::from(file.try_clone_to_owned().ok()?);
        let take = |entry: &&[AtomicUsize; 3]| {
            entry[0].compare_exchange(0, start.expose_provenance(), SeqCst, SeqCst).is_ok()
        };
        let entry = PRIVATE.iter().find(take)?;
        entry[2].store(file.as_raw_fd() as usize, SeqCst);
        entry[1].store(len, SeqCst);
        Some(Self { entry, _held: (file, owner) })
    }
}

impl Drop for PrivateInChild {
    fn drop(&mut self) {
        self.entry[1].store(0, SeqCst);
        self.entry[0].store(0, SeqCst);
    }
}

/// The numbers stay taken, by something harmless, in case the child drops their owners.
fn replace_marked() {
    // SAFETY: each descriptor that is replaced is rsamsh's own, and of no use in this process.
    unsafe {
        let blank = libc::eventfd(0, libc::EFD_CLOEXEC);
        for (word, marks) in MARKS.iter().enumerate().filter(|(_, marks)| marks.load(SeqCst) != 0) {
            let marks = marks.swap(0, SeqCst);
            for bit in (0..BITS).filter(|bit| marks >> bit & 1 != 0) {
                let file = (word * BITS + bit) as i32;
                if libc::dup3(blank, file, libc::O_CLOEXEC) < 0 {
                    libc::close(file);
                }
            }
        }
        libc::close(blank);
    }
}

/// Keeps a descriptor from children. It must be dropped before that is closed.
pub struct Mark(usize);

impl Mark {
    pub fn new(file: BorrowedFd<'_>) -> Self {
        handle_forks();
        let number = file.as_raw_fd() as usize;
        MARKS.get(number / BITS).map(|marks| marks.fetch_or(1 << (number % BITS), SeqCst));
        Self(number)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        MARKS.get(self.0 / BITS).map(|marks| marks.fetch_and(!(1 << (self.0 % BITS)), SeqCst));
    }
}

/// A descriptor with its mark.
pub struct PrivateFd {
    _mark: Mark,
    file: OwnedFd,
}

impl From<OwnedFd> for PrivateFd {
    fn from(file: OwnedFd) -> Self {
        Self { _mark: Mark::new(file.as_fd()), file }
    }
}

impl Deref for PrivateFd {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.file
    }
}

impl AsFd for PrivateFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_child_does_not_keep_a_named_file() {
        let name = format!("forked-{}", std::process::id());
        let named = crate::NamedFile::post(&name, b"text").unwrap();
        let has_it = || rustix::fs::fstat(named.file()).is_ok_and(|file| file.st_size == 4);
        let mut status = -1;
        // SAFETY: the child makes only system calls.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(has_it().into()),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert!(status == 0 && has_it());
    }
}
