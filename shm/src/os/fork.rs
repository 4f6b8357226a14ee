//! Keeping rsamsh's descriptors from a forked child, even one that never calls `exec`. A child that held a rank's
//! sockets open would hide the rank's death from its peers.

use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::snapshot;

const BITS: usize = u64::BITS as usize;

/// One bit for each descriptor number, set while a [`Mark`] exists for it. The array covers the kernel's usual limit of
/// 2^20 descriptors, but only its pages that are written take memory.
static MARKS: [AtomicU64; (1 << 20) / BITS] = [const { AtomicU64::new(0) }; _];

/// Registers the `fork` handlers of this file and of `snapshot`, once for the process.
fn handle_forks() {
    /// Runs in the child, where only async-signal-safe calls are allowed. The snapshots are installed first, since that
    /// may need descriptors which `replace_marked` replaces.
    extern "C" fn in_child() {
        snapshot::use_in_child();
        replace_marked();
    }
    static HANDLER: Once = Once::new();
    // SAFETY: the handlers must stay loaded while they are registered, and rsamsh's code is never unloaded.
    HANDLER.call_once(|| unsafe {
        libc::pthread_atfork(Some(snapshot::take), Some(snapshot::drop_in_parent), Some(in_child));
    });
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

/// An owned descriptor that forked children do not keep. `_mark` comes first, so that it is dropped before `file`.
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
        // SAFETY: the child makes only async-signal-safe calls, `fstat` and `_exit`.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(has_it().into()),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert!(status == 0 && has_it());
    }
}
