//! The cores and the CPU quota of this process, and a cheap clock.
//!
//! `Cores::current` and `clock_tick` are called while a rank waits, so they go through the C library. rustix would look
//! them up with `dlsym` on first use, and so block behind any thread that is in `dlopen`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The calling thread's affinity and its container's quota, from which ranks tell whether they outnumber their cores.
#[derive(Clone, Copy, Debug)]
pub struct Cores {
    /// The number of cores in the affinity mask.
    pub count: usize,
    /// A hash of the affinity mask, by which two processes can tell that they run on the same cores.
    pub hash: u32,
    /// The container's CPU quota in whole cores, if that is less than the number of cores that the container may use.
    pub quota: Option<usize>,
}

impl Cores {
    /// Returns the number of the core that the thread runs on, without a system call.
    pub fn current() -> usize {
        // SAFETY: `sched_getcpu` takes no arguments and has no preconditions.
        unsafe { libc::sched_getcpu() }.max(0) as usize
    }

    /// Binds the calling thread to `core`, if the kernel allows that.
    pub fn move_to(core: usize) {
        let is_there = Self::current() == core;
        if core < CpuSet::MAX_CPU
            && !(is_there && sched_getaffinity(None).is_ok_and(|cores| cores.count() == 1))
        {
            let mut cores = CpuSet::new();
            cores.set(core);
            let _ = sched_setaffinity(None, &cores);
        }
    }

    /// Reads the calling thread's limits from the kernel. If the affinity cannot be read, no limit is reported.
    pub fn find() -> Self {
        let Ok(own) = sched_getaffinity(None) else {
            return Self { count: usize::MAX, hash: 0, quota: None };
        };
        let mut hasher = DefaultHasher::new();
        own.hash(&mut hasher);
        Self { count: own.count() as usize, hash: hasher.finish() as u32, quota: quota(&own) }
    }
}

/// Returns the value for [`Cores::quota`]. `available_parallelism` gives the smaller of the quota and the affinity, so
/// a bound rank would hide the quota. The affinity is therefore widened for that call, and then set back to `own`.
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

/// Returns a number that changes with each tick of the kernel's clock, every 1 to 10 ms. Reading it takes no system
/// call, and a fifth of the time of a precise clock.
#[inline]
pub fn clock_tick() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `clock_gettime` writes only `now`, which is a valid `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut now) };
    (now.tv_sec as u64) << 32 | now.tv_nsec as u64
}

/// Returns the time of the last [tick](clock_tick). All processes of a host count it from the same moment.
pub fn coarse_time() -> Duration {
    let tick = clock_tick();
    Duration::new(tick >> 32, tick as u32)
}
