//! Starting threads that take none of the program's signals, and reading what the calling thread has used.

use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::mpsc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

/// How long `spawn_masked` waits for the new thread to run. Starting a Rust thread takes the dynamic loader's lock,
/// which the program may later hold while it waits for a message. The wait is bounded because the caller may be a
/// library's constructor, which holds that lock itself.
const LONGEST_START: Duration = Duration::from_secs(2);

/// The signals that a thread's own faults raise, which stay unblocked. If one were blocked, the kernel would kill the
/// process instead of running its handler, and a program may handle faults on memory that the service thread accesses.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Runs `work` on a new thread that blocks every signal except faults from its first instruction, so that the program's
/// signal handlers run only in the program's own threads.
pub fn spawn_masked(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // The new thread inherits the caller's mask, so the caller blocks the signals until the thread exists.
    // SAFETY: `sigfillset` initialises `all` before it is read, and `pthread_sigmask` only writes `before`.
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
    // SAFETY: the first call of `pthread_sigmask` initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    let _ = start.recv_timeout(LONGEST_START);
    thread
}

/// Returns how often the scheduler has preempted this thread. Some kernels always report 0.
pub fn involuntary_switches() -> i64 {
    usage().ru_nivcsw
}

/// Returns how long this thread has run.
pub fn processor_time() -> Duration {
    let libc::rusage { ru_utime, ru_stime, .. } = usage();
    let micros = |time: libc::timeval| time.tv_sec * 1_000_000 + time.tv_usec;
    Duration::from_micros((micros(ru_utime) + micros(ru_stime)) as u64)
}

fn usage() -> libc::rusage {
    // SAFETY: `rusage` has only integers, so all zeros are valid, and `getrusage` writes only to `usage`.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    }
}
