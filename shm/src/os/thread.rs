//! Starting a thread that the host program does not notice, and what the kernel knows of the calling one.

use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::mpsc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

/// Rust's start of a thread takes the loader's lock, which the program may go on to hold while it waits for a message.
/// So the start is awaited, but not for ever: the caller may be a library's constructor, and hold that lock itself.
const LONGEST_START: Duration = Duration::from_secs(2);

/// What a thread's own faults raise. If one of these is blocked, the kernel skips its handler and ends the
/// process, although the program may handle faults on memory that the thread serves.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Starts `work` with every other signal blocked from its first instruction, so that their handlers keep
/// running in the program's own threads.
pub fn spawn_masked(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the first call fills `all` and the last `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        FAULTS.into_iter().for_each(|signal| _ = libc::sigdelset(all.as_mut_ptr(), signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let (starting, start) = mpsc::channel::<()>();
    let thread = Builder::new().name(name.to_owned()).spawn(|| {
        drop(starting);
        work();
    });
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    let _ = start.recv_timeout(LONGEST_START);
    thread
}

/// How often this thread has lost its core while it could have run on. Some kernels always say 0.
pub fn involuntary_switches() -> i64 {
    // SAFETY: it is a struct of numbers, which the call fills or leaves alone.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}
