//! How much processor time this process may have.
//!
//! What a wait calls goes through the C library. rustix would find those calls by `dlsym` at their first use, and so wait
//! for any thread that is in `dlopen`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// What limits the calling thread.
#[derive(Clone, Copy, Debug)]
pub struct Cores {
    /// How many it may run on.
    pub count: usize,
    /// The same for processes that may run on the same ones.
    pub hash: u32,
    /// The whole cores' worth of time that its container has, if that is less than the container's cores.
    pub quota: Option<usize>,
}

impl Cores {
    /// The one that it runs on now. That takes no system call.
    pub fn current() -> usize {
        // SAFETY: it has no conditions.
        unsafe { libc::sched_getcpu() }.max(0) as usize
    }

    /// Asks the kernel. Where that does not say, nothing is a limit.
    pub fn find() -> Self {
        let Ok(own) = sched_getaffinity(None) else {
            return Self { count: usize::MAX, hash: 0, quota: None };
        };
        let mut hasher = DefaultHasher::new();
        own.hash(&mut hasher);
        Self { count: own.count() as usize, hash: hasher.finish() as u32, quota: quota(&own) }
    }
}

/// The standard library knows the quota, but tells only the least of that and the thread's cores. A rank that is bound
/// would thus hide it, so the binding is lifted for that call.
fn quota(own: &CpuSet) -> Option<usize> {
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|core| all.set(core));
    sched_setaffinity(None, &all).ok()?;
    let (cores, usable) = (sched_getaffinity(None), std::thread::available_parallelism());
    sched_setaffinity(None, own).ok()?;
    usable
        .ok()
        .map(NonZero::get)
        .filter(|usable| cores.is_ok_and(|cores| *usable < cores.count() as usize))
}

/// A number that changes with each tick of the kernel's clock, which is every 1 to 10 ms. It costs a fifth of a
/// precise time, and no system call.
#[inline]
pub fn clock_tick() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut now) };
    (now.tv_sec as u64) << 32 | now.tv_nsec as u64
}
