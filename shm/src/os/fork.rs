//! Keeping rsamsh's descriptors from a forked child, even one that never calls `exec`. A child that held a rank's
//! sockets open would hide the rank's death from its peers.

use std::cell::Cell;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, Once};

use super::snapshot;
use crate::lock;

const BITS: usize = u64::BITS as usize;

/// One bit for each descriptor number, set while a [`Mark`] exists for it. The array covers the kernel's usual limit of
/// 2^20 descriptors, but only its pages that are written take memory.
static MARKS: [AtomicU64; (1 << 20) / BITS] = [const { AtomicU64::new(0) }; _];

/// Held during a fork, and while a descriptor or a mapping exists that is not yet, or no longer, kept from children.
static GATE: Mutex<()> = Mutex::new(());

thread_local! {
    /// Keeps `GATE` locked from the handler before a fork to the one after it.
    static FORKING: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Registers the `fork` handlers of this file and of `snapshot`, once for the process.
fn handle_forks() {
    extern "C" fn before() {
        snapshot::take();
        let _ = FORKING.try_with(|forking| forking.set(Some(lock(&GATE))));
    }
    extern "C" fn in_parent() {
        let _ = FORKING.try_with(Cell::take);
        snapshot::drop_in_parent();
    }
    /// Runs in the child, where only async-signal-safe calls are allowed. The snapshots are installed first, since that
    /// may need descriptors which `replace_marked` replaces.
    extern "C" fn in_child() {
        let _ = FORKING.try_with(Cell::take);
        snapshot::use_in_child();
        replace_marked();
    }
    static HANDLER: Once = Once::new();
    // SAFETY: the handlers must stay loaded while they are registered, and rsamsh's code is never unloaded.
    HANDLER.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}

/// Makes other threads' forks wait until `work` has ended, since the service thread makes descriptors and mappings at
/// any time. `work` must not block, and must neither open nor drop a [`PrivateFd`].
pub(super) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    handle_forks();
    let _gate = lock(&GATE);
    work()
}

/// In a child, replaces every marked descriptor by an unused eventfd. Closing them instead would free their numbers,
/// and the child could later close an unrelated file by dropping an `OwnedFd` that it inherited.
fn replace_marked() {
    // SAFETY: only descriptors with a live `Mark` are replaced or closed. They are rsamsh's, and useless in a child.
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

/// While a `Mark` exists, forked children do not keep its descriptor. Drop the mark before closing the descriptor,
/// whose number may then be reused.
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

/// An owned descriptor that forked children do not keep. It is `None` only while it is dropped.
pub struct PrivateFd(Option<(Mark, OwnedFd)>);

impl PrivateFd {
    /// Takes the descriptor that `open` makes, with no fork in between.
    pub fn open<E>(open: impl FnOnce() -> Result<OwnedFd, E>) -> Result<Self, E> {
        without_forks(|| open().map(Self::mark))
    }

    /// Takes a descriptor that was made in the same call of [`without_forks`].
    pub(super) fn mark(file: OwnedFd) -> Self {
        Self(Some((Mark::new(file.as_fd()), file)))
    }
}

impl Drop for PrivateFd {
    fn drop(&mut self) {
        without_forks(|| self.0 = None);
    }
}

impl Deref for PrivateFd {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.0.as_ref().expect("a descriptor was used while it was dropped").1
    }
}

impl AsFd for PrivateFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        (**self).as_fd()
    }
}

#[cfg(test)]
mod tests {
    /// Forks, and asserts that the child does not find what `finds` looks for.
    ///
    /// # Safety
    /// `finds` must make only async-signal-safe calls.
    unsafe fn assert_child_lacks(finds: impl Fn() -> bool) {
        let mut status = -1;
        // SAFETY: the child calls only `finds` and `_exit`, which are async-signal-safe.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(finds().into()),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    }

    #[test]
    fn a_child_does_not_keep_a_named_file() {
        let name = format!("forked-{}", std::process::id());
        let named = crate::NamedFile::post(&name, b"text").unwrap();
        let has_it = || rustix::fs::fstat(named.file()).is_ok_and(|file| file.st_size == 4);
        // SAFETY: `has_it` calls only `fstat`.
        unsafe { assert_child_lacks(has_it) };
        assert!(has_it());
    }

    #[test]
    fn a_child_keeps_no_descriptor_that_another_thread_is_making() {
        // No other test makes a file of this length.
        const LEN: i64 = 12_345;
        let make = || crate::os::memfd::create(crate::User::Transport, LEN as usize).unwrap();
        let has_one = || {
            let mut file = std::mem::MaybeUninit::<libc::stat>::zeroed();
            // SAFETY: `fstat` accepts any number, and `file` is zeroed, which is a valid `stat`.
            (0..256).any(|number| unsafe {
                libc::fstat(number, file.as_mut_ptr()) == 0 && file.assume_init().st_size == LEN
            })
        };
        std::thread::scope(|scope| {
            let forker = scope.spawn(|| {
                for _ in 0..100 {
                    // SAFETY: `has_one` calls only `fstat`.
                    unsafe { assert_child_lacks(has_one) };
                }
            });
            while !forker.is_finished() {
                drop(make());
            }
        });
    }
}
